"""PyTorch and ONNX: the reference, the cross-check, and conversion."""
