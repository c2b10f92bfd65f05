"""The same networks in PyTorch, ONNX Runtime and OpenVINO, each at its fastest settings."""

import multiprocessing
import pathlib
import tempfile
from typing import Any

from benchmarks.jobs import Job, Network, Work

PAPERS = "PyTorch eager"  # as the paper ran it: NCHW, no autocast, and CDC as two convolutions
COMPILED = "PyTorch compiled"
AUTOTUNED = "PyTorch max-autotune"  # on a GPU, with CUDA graphs
CHANNELS_LAST = "PyTorch channels-last"
ONNX_RUNTIME, LATENCY, THROUGHPUT = "ONNX Runtime", "OpenVINO", "OpenVINO, throughput"


def entrants(job: Job, training: bool, on_cpu: bool) -> list[str]:
    if not on_cpu:
        return [PAPERS, CHANNELS_LAST, COMPILED, AUTOTUNED]
    names = [CHANNELS_LAST, COMPILED]
    if not training:  # ONNX Runtime has no bfloat16 on x86.
        names += [ONNX_RUNTIME] * (job.precision == "float32")
        names += [LATENCY] + [THROUGHPUT] * (job.batch > 1)
    return names


def infer(name: str, job: Job) -> Work:
    if name.startswith("PyTorch"):
        return pytorch(name, job, training=False)
    with tempfile.TemporaryDirectory() as folder:
        # In another process, so that JAX does not count towards this one's memory.
        file = f"{folder}/model.onnx"
        exporter = multiprocessing.Process(target=_export, args=(job.network, file))
        exporter.start()
        exporter.join()
        return _onnx_runtime(file, job) if name == ONNX_RUNTIME else _openvino(name, file, job)


def _export(network: Network, file: str) -> None:
    from benchmarks import samples
    from maskpad_jax.interop import onnx_export

    pathlib.Path(file).write_bytes(onnx_export.build(samples.model(network)).SerializeToString())


def _onnx_runtime(file: str, job: Job) -> Work:
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    crops, _ = job.rows()
    return lambda: session.run(["score"], {"crops": crops})


def _openvino(name: str, file: str, job: Job) -> Work:
    """For throughput, each core takes a request of its own, of about 224x224 pixels in all."""
    import openvino

    core, (crops, _) = openvino.Core(), job.rows()
    each = (
        job.batch if name == LATENCY else min(job.batch // 2, (224 // job.network.size) ** 2 or 1)
    )
    requests = crops.reshape(-1, each, *crops.shape[1:])
    model = core.read_model(file)
    model.reshape(requests.shape[1:])
    compiled = core.compile_model(model, "CPU", {
        "PERFORMANCE_HINT": "LATENCY" if name == LATENCY else "THROUGHPUT",
        "INFERENCE_PRECISION_HINT": "bf16" if job.precision == "bfloat16" else "f32",
        **({} if name == LATENCY else {"NUM_STREAMS": str(multiprocessing.cpu_count())}),
    })  # fmt: skip
    if name == LATENCY:
        request = compiled.create_infer_request()
        return lambda: request.infer(crops, share_inputs=True)
    queue = openvino.AsyncInferQueue(compiled)

    def work() -> None:
        for rows in requests:
            queue.start_async(rows, share_inputs=True)
        queue.wait_all()

    return work


def pytorch(name: str, job: Job, training: bool) -> Work:
    import torch

    from maskpad_jax.interop import reference

    on_gpu, is_tuned = torch.cuda.is_available(), name != PAPERS
    device = "cuda" if on_gpu else "cpu"
    layout = torch.channels_last if is_tuned else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    if is_tuned:
        reference.CDConv2d.forward = _as_one_convolution  # type: ignore[method-assign]
    model = _module(job.network).train(training).to(device, memory_format=layout)
    adam, _ = reference.optimiser(model, fused=is_tuned)
    is_narrow = is_tuned and job.precision != "float32"
    if is_narrow and not training:  # It is quicker than autocast, which converts at every call.
        model = model.bfloat16()
    pixels, targets = map(torch.from_numpy, job.rows())
    pixels, targets = pixels.pin_memory() if on_gpu else pixels, targets.long().to(device)
    dtype = next(model.parameters()).dtype

    def forward(pixels: Any) -> Any:
        x = ((pixels.to(dtype) - 127.5) / 127.5).permute(0, 3, 1, 2)
        with torch.autocast(device, torch.bfloat16, is_narrow and training):
            logits = model(x.contiguous(memory_format=layout))
            return reference.loss(logits, targets) if training else logits["concat"].softmax(1)

    if name in (COMPILED, AUTOTUNED):
        tuning = ["max_autotune", "triton.cudagraphs"] * (name == AUTOTUNED)
        forward = torch.compile(
            forward, options={"freezing": not training} | dict.fromkeys(tuning, True)
        )

    def step() -> Any:
        result = forward(pixels.to(device, non_blocking=True))
        if not training:
            return result.to("cpu", non_blocking=True)
        result.backward()
        adam.step()
        adam.zero_grad()
        return result

    def work() -> Any:
        with torch.set_grad_enabled(training):
            results = [step() for _ in range(job.steps)]
        if on_gpu:
            torch.cuda.synchronize()
        return results[-1]

    return work


def _as_one_convolution(self: Any, x: Any) -> Any:
    """CDC as we compute it, with the difference folded into the kernel."""
    import torch.nn.functional as F

    total = F.pad(self.weight.sum((2, 3), keepdim=True), (1, 1, 1, 1))
    return F.conv2d(x, self.weight - self.theta * total if self.theta else self.weight, padding=1)


def _module(network: Network) -> Any:
    import torch

    from maskpad_jax.interop import reference, twins

    class Lone(reference.DualStream):
        def forward(self, x: Any) -> dict[str, torch.Tensor]:
            return {"concat": super().forward(x)[network.streams[0]]}

    if len(network.streams) > 1:
        return reference.DualStream(width=network.width)
    (name,) = network.streams
    backbone = (twins.ResNet((2, 2, 2, 2)), 512) if name == "resnet18" else (dinov2(), 768)
    return Lone(streams=network.streams, backbones={name: backbone})


def dinov2(published: bool = False) -> Any:
    """`pretrained.py`'s features, from `transformers`."""
    import torch
    import transformers

    class Pooled(torch.nn.Module):
        def __init__(self, model: Any) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: Any) -> Any:
            x, pooled = self.model.embeddings(x), []
            for number, layer in enumerate(self.model.encoder.layer, 1):
                x = layer(x)
                if number >= 11:
                    pooled.append(self.model.layernorm(x[:, 1:]).float().mean(1))
            return torch.cat(pooled, 1).to(x.dtype)

    if published:
        return Pooled(transformers.Dinov2Model.from_pretrained("facebook/dinov2-small"))
    settings = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=224)
    return Pooled(transformers.Dinov2Model(settings))
