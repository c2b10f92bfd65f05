"""The training step on one CPU device, with a thread for each stream.

XLA:CPU runs a program's operations one after another and shares each among the cores, which then
wait for each other and pass half of every result across. Streams meet only at the heads, so here
each is a program of its own, and the chain rule joins them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import jax
from flax import nnx
from jax.sharding import Mesh

from maskpad_jax.model import devices
from maskpad_jax.model.network import Weights
from maskpad_jax.training.step import State, Step

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Batch, Features, Scalar

CompiledStep = Callable[[State, "Batch", float], tuple[State, "Scalar"]]


def quickest(step: Step, mesh: Mesh) -> CompiledStep:
    """A loss of the user's may look at the streams' maps, so it needs them in one program."""
    trained = {name.split(".")[1] for name in step.trained_shapes() if name.startswith("streams.")}
    suits = devices.is_cpu(mesh) and mesh.size == 1 and len(trained) > 1 and not step.loss
    return SideBySide(step, mesh) if suits else step.sharded(mesh)


class SideBySide:
    """It gives what `Step.sharded` does, and consumes the state too. Its batches have one shape."""

    def __init__(self, step: Step, mesh: Mesh) -> None:
        self._step, self._streams = step, step.architecture.streams
        forward = [functools.partial(self._through_stream, name) for name in self._streams]
        self._forward = _AtOnce(forward, mesh)
        self._heads = devices.jit(self._through_heads, mesh)
        self._backward = _AtOnce([_back_through_stream] * len(forward), mesh)
        copies = devices.replicated(mesh)
        self._update = devices.jit(step.update, mesh, out_shardings=copies, donate_argnums=0)

    def __call__(self, state: State, batch: Batch, learning_rate: float) -> tuple[State, Scalar]:
        passes = self._forward([(state, batch)] * len(self._streams))
        features, pullbacks, statistics = zip(*passes, strict=True)
        loss, (heads, slopes) = self._heads(features, state, batch)
        gradients = _joined([heads, *self._backward(list(zip(pullbacks, slopes, strict=True)))])
        return self._update(state, batch, learning_rate, loss, _joined(statistics), gradients), loss

    def _through_stream(self, name: str, state: State, batch: Batch) -> tuple[Any, ...]:
        """Its features, the function from their gradient to its own, and its new statistics."""
        crops, _, mask = batch

        def features(own: Weights) -> tuple[Features, Weights]:
            network = self._step.network(state.parameters | own, state)
            stream = network.streams[name]
            maps = stream(stream.scaling(crops, self._step.compute.activations), mask)
            after = network.weights(nnx.BatchStat)
            statistics = {key: after[key] for key in _under(f"streams.{name}.", state.statistics)}
            return stream.pool(maps), statistics

        return jax.vjp(features, _under(f"streams.{name}.", state.parameters), has_aux=True)

    def _through_heads(self, features: Sequence[Features], state: State, batch: Batch) -> Any:
        """The loss, and its gradients for the heads and for each stream's features."""

        def loss(heads: Weights, features: Sequence[Features]) -> Scalar:
            pooled: Any = dict(zip(self._streams, features, strict=True))
            return self._step.objective(state.parameters | heads, state, (pooled, *batch[1:]))[0]

        return jax.value_and_grad(loss, (0, 1))(_under("heads.", state.parameters), features)


def _back_through_stream(pullback: Callable, slope: Features) -> Weights:
    return pullback(slope)[0]


class _AtOnce:
    """Functions that are compiled, and then called, each on a thread of its own."""

    def __init__(self, functions: Sequence[Callable], mesh: Mesh) -> None:
        self._jitted = [devices.jit(function, mesh) for function in functions]
        self._compiled: list[Callable] = []
        self._threads = ThreadPoolExecutor(len(functions))

    def __call__(self, arguments: Sequence[tuple]) -> list[Any]:
        if not self._compiled:  # Tracing stays on this thread, to which JAX's settings belong.
            lowered = (f.lower(*own) for f, own in zip(self._jitted, arguments, strict=True))
            self._compiled = list(self._threads.map(lambda f: f.compile(), lowered))
        return list(
            self._threads.map(
                lambda f, own: jax.block_until_ready(f(*own)), self._compiled, arguments
            )
        )


def _under(prefix: str, weights: Weights) -> Weights:
    return {name: value for name, value in weights.items() if name.startswith(prefix)}


def _joined(parts: Sequence[Weights]) -> Weights:
    return {name: value for part in parts for name, value in part.items()}
