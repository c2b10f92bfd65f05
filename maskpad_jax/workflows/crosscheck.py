"""`maskpad crosscheck`: the JAX model against PyTorch, or against itself on the CPU."""

import dataclasses
import importlib.util
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from maskpad_jax.config import Config
from maskpad_jax.errors import require_range
from maskpad_jax.inference.jax_scorer import JaxScorer
from maskpad_jax.inference.scorer import score_name
from maskpad_jax.interop import traces
from maskpad_jax.interop.crosscheck import JAX_ON_CPU, PYTORCH, Check, random_batches
from maskpad_jax.interop.traces import (
    GRADIENT,
    INFERENCE,
    LOSS,
    OUTPUT,
    STATISTIC,
    TRAINED,
    Batches,
    Trace,
)
from maskpad_jax.jobs import log
from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.network import DualStream, Weights, initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.model.scores import SCORES
from maskpad_jax.training import cluster
from maskpad_jax.training.side_by_side import quickest
from maskpad_jax.training.step import Step


def choose_reference(wanted: str | None) -> str:
    if wanted:
        return PYTORCH if wanted == "pytorch" else JAX_ON_CPU
    if importlib.util.find_spec("torch"):
        return PYTORCH
    log.info(f"PyTorch is not installed, so the reference is {JAX_ON_CPU}.")
    return JAX_ON_CPU


def run(source: str | None, config: Config, steps: int, reference: str) -> Iterator[Check]:
    """Checks the CPU's paths in float64, and then the path that this host's devices really take."""
    require_range("--steps", steps, 1)
    cluster.warn_of_idle_accelerator()
    if source:
        model = Model.load(source)
        arch, weights, size = model.architecture, model.weights, model.preprocessing.image_size
    else:
        arch = Architecture.from_config(config.model, Architecture.classes)
        weights, size = initial_weights(arch, config.seed), config.data.image_size
    compute = Compute.choose(config.model.conv, config.model.precision, training=True)
    yield from _in_float64(arch, weights, compute, size, steps, reference)
    yield from _on_devices(arch, weights, compute, size, reference)


def _in_float64(
    arch: Architecture, weights: Weights, compute: Compute, size: int, steps: int, reference: str
) -> Iterator[Check]:
    """JAX's plain path is not checked against itself."""
    routes = {"lax": steps} if reference == PYTORCH else {}
    if compute.conv != "lax":  # In float64 its gradient has no rounding to hide behind.
        routes[compute.conv] = 0
    if not routes:
        return
    log.info("Checking in float64")
    # float64 is slow, and a final map of 3x3 reaches every border case.
    size = min(size, 3 * max(s.stride for s in DualStream(arch, compute).streams.values()))
    batches = random_batches(steps, 4, size, len(arch.classes))
    exact = _reference_trace(reference, arch, weights, "float64", batches, max(routes.values()))
    for conv, taken in routes.items():
        ours = jax_trace(arch, weights, Compute(conv, "float64"), batches, taken)
        title = f"float64, {conv} convolutions, {size} px" + f", {taken} Adam steps" * bool(taken)
        yield Check.of(title, "float64", ours, exact, reference=reference)


def _on_devices(
    arch: Architecture, weights: Weights, compute: Compute, size: int, reference: str
) -> Iterator[Check]:
    """Every device of this host gets a picture, so the sums between them are checked too.

    bfloat16 rounds too much to prove a gradient, so float32 always comes first.
    """
    mesh = devices.data_mesh(jax.local_devices())
    hardware = f"{mesh.size} x " * (mesh.size > 1) + mesh.devices.flat[0].device_kind
    batches = random_batches(1, max(2, mesh.size), size, len(arch.classes))
    exact = _reference_trace(reference, arch, weights, "float64", batches, 0)
    # A tolerance of so many times our own error would let any gradient pass.
    is_ours = reference == JAX_ON_CPU and (mesh, compute.conv) == (devices.lone_mesh("cpu"), "lax")
    for precision in dict.fromkeys(("float32", compute.precision)):
        log.info(f"Checking in {precision}")
        ours = jax_trace(arch, weights, Compute(compute.conv, precision), batches, 0, mesh)
        narrow = (
            None if is_ours else _reference_trace(reference, arch, weights, precision, batches, 0)
        )
        title = f"{precision}, {compute.conv} convolutions, {size} px, on {hardware}"
        yield Check.of(title, precision, ours, exact, narrow, reference)


def _reference_trace(
    reference: str,
    arch: Architecture,
    weights: Weights,
    precision: str,
    batches: Batches,
    steps: int,
) -> Trace:
    if reference == JAX_ON_CPU:
        plain = Compute("lax", precision)
        return jax_trace(arch, weights, plain, batches, steps, devices.lone_mesh("cpu"))
    from maskpad_jax.interop.torch_traces import torch_trace

    return torch_trace(arch, weights, precision, batches, steps)


def jax_trace(
    architecture: Architecture,
    weights: Weights,
    compute: Compute,
    batches: Batches,
    steps: int,
    mesh: Mesh | None = None,
) -> Trace:
    """Traces the first batch with users' own step and scorer, then takes `steps` steps."""
    arch, is_wide = dataclasses.replace(architecture, dropout=0), compute.precision == "float64"
    # TPUs have no float64.
    mesh = mesh or devices.lone_mesh("cpu" if is_wide else None)
    with jax.enable_x64(is_wide), jax.default_device(mesh.devices.flat[0]):
        weights = {
            name: value.astype(float if is_wide else np.float32) for name, value in weights.items()
        }
        step, network = Step(arch, compute), DualStream(arch, compute)
        state = step.start(weights)
        masked: list[Any] = [
            devices.put_rows((crops, labels, np.ones(len(crops), bool)), mesh)
            for crops, labels in batches
        ]
        differentiate = devices.jit(jax.value_and_grad(step.objective, has_aux=True), mesh)
        (loss, (statistics, out)), gradients = differentiate(state.parameters, state, masked[0])
        scored = JaxScorer(arch, weights, compute, mesh).score(batches[0][0])
        trace: dict = {
            (OUTPUT, f"{stream}.{block}"): out.maps[stream][block]
            for stream in arch.streams
            for block in network.streams[stream].order
        }
        trace |= {(OUTPUT, f"head.{head}"): out.logits[head] for head in arch.heads}
        trace |= {
            (LOSS, "loss"): loss,
            **traces.by_layer(arch, STATISTIC, statistics),
            **traces.by_layer(arch, GRADIENT, gradients),
        }
        trace |= {(INFERENCE, f"head.{head}"): scored.logits[head] for head in arch.heads}
        trace |= {
            (INFERENCE, f"score.{kind}"): scored.scores[score_name(arch.deciding_head, kind)]
            for kind in SCORES
        }
        if steps:
            state, take_step = devices.put_copies(state, mesh), quickest(step, mesh)
            for batch in masked[:steps]:
                state, _ = take_step(state, batch, traces.LEARNING_RATE)
            trace |= traces.by_layer(arch, TRAINED, traces.without_idle_taps(arch, state.weights))
        return {key: np.asarray(value) for key, value in trace.items()}
