"""The trace of the PyTorch reference."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import torch

from maskpad_jax.interop import reference, tensors
from maskpad_jax.interop.traces import (
    GRADIENT,
    INFERENCE,
    LEARNING_RATE,
    LOSS,
    OUTPUT,
    STATISTIC,
    TRAINED,
    Batches,
    Trace,
    by_layer,
    without_idle_taps,
)
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.network import Weights
from maskpad_jax.model.scores import SCORES


def torch_trace(
    architecture: Architecture, weights: Weights, precision: str, batches: Batches, steps: int
) -> Trace:
    """Traces the first batch, then takes `steps` steps. Its bfloat16 is autocast's."""
    arch = dataclasses.replace(architecture, dropout=0)
    dtype = torch.float64 if precision == "float64" else torch.float32
    inputs = [
        (tensors.reference_input(arch, crops, dtype), torch.tensor(labels).long())
        for crops, labels in batches
    ]
    module, (x, labels) = tensors.to_reference(arch, weights, dtype), inputs[0]
    with torch.autocast("cpu", enabled=precision == "bfloat16"):
        with torch.no_grad():
            inferred = {head: z.to(dtype) for head, z in module.eval()(x).items()}
        with _block_outputs(module.train()) as trace:
            logits = module(x)
        loss = reference.loss(logits, labels)
    loss.backward()
    trace |= {(OUTPUT, f"head.{head}"): z for head, z in logits.items()} | {(LOSS, "loss"): loss}
    trace |= by_layer(arch, STATISTIC, tensors.from_reference(arch, dict(module.named_buffers())))
    gradients: Any = {name: parameter.grad for name, parameter in module.named_parameters()}
    trace |= by_layer(arch, GRADIENT, tensors.from_reference(arch, gradients))
    trace |= {(INFERENCE, f"head.{head}"): z for head, z in inferred.items()}
    trace |= {
        (INFERENCE, f"score.{kind}"): getattr(reference, kind)(inferred[arch.deciding_head])
        for kind in SCORES
    }
    if steps:
        module = tensors.to_reference(arch, weights, dtype)
        adam, _ = reference.optimiser(module, LEARNING_RATE)
        for x, labels in inputs[:steps]:
            adam.zero_grad()
            reference.loss(module(x), labels).backward()
            adam.step()
        trace |= by_layer(
            arch,
            TRAINED,
            without_idle_taps(arch, tensors.from_reference(arch, module.state_dict())),
        )
    return {
        key: v.detach().to(dtype).numpy() if torch.is_tensor(v) else v for key, v in trace.items()
    }


@contextlib.contextmanager
def _block_outputs(module: Any) -> Iterator[dict]:
    outputs: dict = {}

    def record(name: str, _block: Any, _inputs: Any, y: torch.Tensor) -> None:
        outputs[OUTPUT, name] = y.permute(0, 2, 3, 1) if y.ndim == 4 else y

    with contextlib.ExitStack() as hooks:
        for name, block in module.streams.named_modules():
            if name.count(".") == 1:  # a stream's own child
                hooks.enter_context(block.register_forward_hook(functools.partial(record, name)))
        yield outputs
