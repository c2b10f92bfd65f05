"""The inference step: a folded network, and crops in, scores out."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.kernels import Compute
from maskpad_jax.model.network import DualStream, Weights
from maskpad_jax.model.scores import SCORES
from maskpad_jax.model.winograd import largest_divisor

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Crops, Features, Scores

# A CPU takes a batch through the whole network in groups whose first feature maps are this small,
# so that they stay in cache.
_GROUP_BYTES = 4 * 2**20


class Scored(NamedTuple):
    scores: dict[str, Scores]  # under names such as `concat_probability`
    logits: dict[str, Array]  # by head
    features: Features


def score_name(head: str, kind: str) -> str:
    return f"{head}_{kind}"


@functools.partial(jax.jit, static_argnums=(0, 1))
def fold(architecture: Architecture, compute: Compute, weights: Weights) -> DualStream:
    return DualStream(architecture, compute, weights).fold()


def score_step(network: DualStream, crops: Crops) -> Scored:
    """Every head's scores. A row's result does not depend on the other rows."""

    def score(crops: Crops, network: DualStream) -> Scored:
        out = network(crops)
        scores = {
            score_name(head, kind): formula(logits)
            for head, logits in out.logits.items()
            for kind, formula in SCORES.items()
        }
        return Scored(scores, out.logits, out.features)

    def in_groups(crops: Crops, network: DualStream) -> Scored:
        fits = _GROUP_BYTES // (4 * network.architecture.width * crops.shape[1] ** 2)
        size = largest_divisor(len(crops), fits)
        groups = lax.map(lambda x: score(x, network), crops.reshape(-1, size, *crops.shape[1:]))
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), groups)

    if network.compute.conv == "lax":
        return score(crops, network)
    return network.compute.on_each_device(in_groups)(crops, network)


@functools.cache
def sharded_step(structure: Any, mesh: Mesh) -> Any:
    """Takes the network as a flat list, because walking its modules would outlast a small step."""

    def step(leaves: list[Array], crops: Crops) -> Scored:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return score_step(jax.tree.unflatten(structure, leaves), crops)

    copies, rows = devices.replicated(mesh), devices.by_rows(mesh)
    # XLA leaves AVX-512 unused unless asked.
    wide = {"xla_cpu_prefer_vector_width": 512} if mesh.devices.flat[0].platform == "cpu" else {}
    return jax.jit(step, in_shardings=(copies, rows), out_shardings=copies, compiler_options=wide)


class Scorer:
    """Scores batches with one set of weights, whose CDC and BatchNorm are folded once."""

    def __init__(
        self, architecture: Architecture, weights: Weights, compute: Compute, mesh: Mesh
    ) -> None:
        """`weights` are on the mesh already, or are NumPy arrays that every host holds."""
        if isinstance(next(iter(weights.values())), np.ndarray):
            weights = devices.put_copies(weights, mesh)
        self.architecture, self.mesh = architecture, mesh
        self._leaves, structure = jax.tree.flatten(fold(architecture, compute, weights))
        self._step = sharded_step(structure, mesh)
        self.batch_size = mesh.size * (8 if mesh.devices.flat[0].platform == "cpu" else 64)

    def __call__(self, crops: Crops | np.ndarray) -> Scored:
        """Starts on a batch that divides among the devices, and does not wait for the result."""
        return self._step(self._leaves, crops)

    def score(self, crops: np.ndarray) -> Scored:
        """Scores any number of crops on this host, with one compilation for each power of two."""
        parts, start = [], 0
        while (left := len(crops) - start) > 0:
            size = min(
                self.batch_size, self.mesh.size << max(0, (left // self.mesh.size).bit_length() - 1)
            )
            padding = [(0, max(0, size - left))] + [(0, 0)] * 3
            parts.append(self(np.pad(crops[start : start + size], padding)))
            start += size
        return jax.tree.map(lambda *xs: np.concatenate(xs)[: len(crops)], *parts)
