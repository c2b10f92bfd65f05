"""The inference step: a folded network, and crops in, scores out."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, cast

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding

from maskpad_jax import fingerprints, jobs
from maskpad_jax.inference.scorer import Scored, score_name
from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.backbones.backbone import Backbone
from maskpad_jax.model.network import DualStream, Weights
from maskpad_jax.model.ops.divisors import largest_divisor
from maskpad_jax.model.ops.kernels import Compute, on_each_device
from maskpad_jax.model.scores import SCORES

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Crops, Features


@functools.partial(jax.jit, static_argnums=(0, 1))
def fold(architecture: Architecture, compute: Compute, weights: Weights) -> DualStream:
    return DualStream(architecture, compute, weights).fold()


def stream_step(precision: str, group: int | None, stream: Backbone, crops: Crops) -> Features:
    """A folded stream's pooled features, for at most `group` crops at a time on each device."""

    def pooled(crops: Crops, stream: Backbone) -> Features:
        return stream.pool(stream(stream.scaling(crops, precision), None))

    def in_groups(crops: Crops, stream: Backbone) -> Features:
        groups = crops.reshape(-1, largest_divisor(len(crops), group or 1), *crops.shape[1:])
        return lax.collapse(lax.map(lambda crops: pooled(crops, stream), groups), 0, 2)

    return on_each_device(in_groups)(crops, stream) if group else pooled(crops, stream)


def heads_step(network: DualStream, pooled: dict[str, Features]) -> Scored:
    logits, features = network.classify(pooled)
    scores = {
        score_name(head, kind): formula(logits[head])
        for head in logits
        for kind, formula in SCORES.items()
    }
    return Scored(scores, logits, features)


@functools.cache
def sharded(step: Callable, settings: tuple, structure: Any, out: NamedSharding) -> Any:
    """The step takes its module as a flat list, which is much quicker to pass than the module."""

    def flat_step(leaves: list[Array], rows: Any) -> Any:
        return step(*settings, jax.tree.unflatten(structure, leaves), rows)

    mesh = cast(Mesh, out.mesh)
    given = devices.replicated(mesh), devices.by_rows(mesh)
    return devices.jit(flat_step, mesh, in_shardings=given, out_shardings=out)


class FeatureMemo:
    """What one set of frozen streams has made of each crop, so that a CPU computes it once."""

    def __init__(self) -> None:
        self.features: dict[tuple, np.ndarray] = {}


class JaxScorer:
    """Scores batches with one set of weights, whose CDC and BatchNorm are folded once.

    Folded, the paper's streams differ only in their weights, so one compiled step serves both.
    """

    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        compute: Compute,
        mesh: Mesh,
        memo: FeatureMemo | None = None,
    ) -> None:
        """`weights` are on the mesh already, or are NumPy arrays that every host holds."""
        if isinstance(next(iter(weights.values())), np.ndarray):
            weights = devices.put_copies(weights, mesh)
        self.architecture, self.mesh, self.head = architecture, mesh, architecture.deciding_head
        self.batch_size = mesh.size * (8 if devices.is_cpu(mesh) else 64)
        network = fold(architecture, compute, weights)
        leaves, structure = jax.tree.flatten(network)
        heads = sharded(heads_step, (), structure, devices.replicated(mesh))
        self._heads = functools.partial(heads, leaves)
        self._precision, self._backbones = compute.activations, network.streams
        self._streams = {name: jax.tree.flatten(s) for name, s in network.streams.items()}
        self._memo, self._compute = memo, compute
        self._compiled: dict[tuple, Any] = {}
        self._compiling = threading.Lock()
        # Cores do better with a task each than sharing every product. Devices launch in order.
        self._threads = (
            ThreadPoolExecutor(max(2, jobs.cores()))
            if devices.is_cpu(mesh) and mesh.size == 1
            else None
        )

    def __call__(self, crops: Crops | np.ndarray) -> Scored:
        """Scores a batch that divides among the devices. It does not wait for an accelerator."""
        return self._heads(self.pooled(crops))

    def pooled(self, crops: Crops | np.ndarray) -> dict[str, Features]:
        """Each stream's features for such a batch, as `DualStream.classify` takes them."""
        if self._memo and self._threads:
            return {name: self._remembered(name, np.asarray(crops)) for name in self._streams}
        tasks = {name: self._tasks(name, crops) for name in self._streams}
        if not self._threads:
            return {name: task() for name, (task,) in tasks.items()}
        running = {
            name: [self._threads.submit(lambda t: np.asarray(t()), task) for task in parts]
            for name, parts in tasks.items()
        }
        return {n: np.concatenate([f.result() for f in parts]) for n, parts in running.items()}  # type: ignore[misc]

    def _remembered(self, name: str, crops: np.ndarray) -> Any:
        assert self._memo and self._threads
        known = self._memo.features
        keys = [(name, self._compute, fingerprints.of_picture(crop)) for crop in crops]
        new = {key: crop for key, crop in zip(keys, crops, strict=True) if key not in known}
        tasks = [self._tasks(name, crop[None])[0] for crop in new.values()]
        known.update(zip(new, self._threads.map(lambda t: np.array(t())[0], tasks), strict=True))
        return np.stack([known[key] for key in keys])

    def _tasks(self, name: str, crops: Any) -> list[Callable[[], Features]]:
        """One stream's work, cut into a part for each core that it can have."""
        with self._compiling:  # on this thread, because JAX's settings belong to a thread
            if (kind := (name, crops.shape, crops.dtype)) not in self._compiled:
                self._compiled[kind] = self._compile(name, crops)
        step, count = self._compiled[kind]
        parts = np.split(np.asarray(crops), count) if count > 1 else [crops]
        return [functools.partial(step, self._streams[name][0], part) for part in parts]

    def _compile(self, name: str, crops: Any) -> tuple[Any, int]:
        """A stream's step for one part of such a batch, and the number of parts."""
        leaves, structure = self._streams[name]
        group = self._backbones[name].group_size(crops.shape[1])
        group, count = group if devices.is_cpu(self.mesh) else None, 1
        if self._threads and group:
            count = largest_divisor(len(crops), jobs.cores() // len(self._streams))
        step = sharded(stream_step, (self._precision, group), structure, devices.by_rows(self.mesh))
        part = jax.ShapeDtypeStruct((len(crops) // count, *crops.shape[1:]), crops.dtype)
        return step.lower(leaves, part).compile(), count

    def score(self, crops: np.ndarray) -> Scored:
        """Scores any number of crops on this host, with one compilation for each power of two."""
        parts, start = [], 0
        while (left := len(crops) - start) > 0:
            per_device = 1 << max(0, (left // self.mesh.size).bit_length() - 1)
            size = min(self.batch_size, per_device * self.mesh.size)
            padding = [(0, max(0, size - left))] + [(0, 0)] * 3
            parts.append(self(np.pad(crops[start : start + size], padding)))
            start += size
        return jax.tree.map(lambda *xs: np.concatenate(xs)[: len(crops)], *parts)
