"""The network, its loss and scores, its file, and the kernels that make it fast on a CPU."""
