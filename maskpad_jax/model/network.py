"""The dual-stream network (Figure 4 of the paper), on any backbones."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from maskpad_jax.errors import InputError, first_few
from maskpad_jax.model.architecture import CONCAT, Architecture
from maskpad_jax.model.backbones import registry
from maskpad_jax.model.backbones.backbone import Backbone, Maps, uniform_kernel, variables
from maskpad_jax.model.backbones.backbone import Weights as Weights
from maskpad_jax.model.ops.kernels import Compute

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Crops, Features, Logits, Mask

STANDARDISING = ("centres.", "spreads.")  # the start of those weights' names


class Output(NamedTuple):
    logits: dict[str, Logits]  # by head
    features: Features  # what the deciding head sees
    maps: dict[str, Maps]  # by stream and block; `jit` drops those that are not used


class DualStream(nnx.Module):
    """Backbones side by side, with a head on each and one on all of them."""

    def __init__(
        self, architecture: Architecture, compute: Compute, weights: Mapping[str, Any] | None = None
    ) -> None:
        """Without `weights` it has only their shapes; `initial_weights` gives a set to train."""
        self.architecture, self.compute = architecture, compute
        self.streams = nnx.Dict({
            name: _blank_backbone(name, architecture, compute) for name in architecture.streams
        })  # fmt: skip
        features = {name: self.streams[name].features for name in architecture.streams}
        features[CONCAT] = sum(features.values())
        self.heads = nnx.Dict({
            name: nnx.Param(np.zeros((features[name], len(architecture.classes)), np.float32))
            for name in architecture.heads
        })  # fmt: skip
        # Training sets these once, from the features that it starts with.
        lengths = {
            name: features[name] for name in architecture.streams if architecture.standardise
        }
        self.centres, self.spreads = (
            nnx.Dict({name: nnx.BatchStat(fill(n, np.float32)) for name, n in lengths.items()})
            for fill in (np.zeros, np.ones)
        )
        if weights is not None:
            _require_fit(weights, found := variables(self))
            for name, variable in found.items():
                variable.set_value(weights[name])

    def __call__(self, crops: Crops, mask: Mask | None = None, key: Array | None = None) -> Output:
        """For training, give the mask of the rows that are not padding, and dropout's key."""
        maps = {
            name: stream(stream.scaling(crops, self.compute.activations), mask)
            for name, stream in self.streams.items()
        }
        return Output(*self.classify(self.pool(maps), key), maps)

    def pool(self, maps: Mapping[str, Maps]) -> dict[str, Features]:
        return {name: stream.pool(maps[name]) for name, stream in self.streams.items()}

    def classify(
        self, pooled: Mapping[str, Features], key: Array | None = None
    ) -> tuple[dict[str, Logits], Features]:
        """From each stream's features: for each head, dropout, a linear layer and the scale."""
        arch, logits = self.architecture, {}
        if arch.standardise:
            pooled = {
                name: (x - self.centres[name].get_value()[None])
                / self.spreads[name].get_value()[None]
                for name, x in pooled.items()
            }
        pooled = {**pooled, CONCAT: jnp.concatenate([pooled[name] for name in arch.streams], -1)}
        for index, name in enumerate(arch.heads):
            kernel = self.heads[name].get_value()
            x = pooled[name].astype(kernel.dtype)
            if key is not None and arch.dropout:
                kept = jax.random.bernoulli(
                    jax.random.fold_in(key, index), 1 - arch.dropout, x.shape
                )
                x = jnp.where(kept, x / (1 - arch.dropout), 0)
            logits[name] = jnp.dot(x, kernel, precision="highest") * arch.logit_scale
        return logits, x

    def fold(self) -> DualStream:
        """Makes this a network for inference only, in place: layers become their `folded()`."""
        for parent in [node for _, node in nnx.iter_graph(self) if isinstance(node, nnx.Module)]:
            for name, child in list(vars(parent).items()):
                if isinstance(child, nnx.Module) and hasattr(child, "folded"):
                    setattr(parent, name, child.folded())
        return self

    def freeze(self, weights: Collection[str]) -> DualStream:
        """Has the blocks that hold these weights run as in inference, in place."""
        for name, stream in self.streams.items():
            held = {w.split(".")[3] for w in weights if w.startswith(f"streams.{name}.blocks.")}
            stream.frozen = tuple(block for block in stream.order if block in held)
        return self

    def weights(self, kind: type[nnx.Variable] = nnx.Variable) -> Weights:
        """All weights by name, or only the `nnx.Param`s or the `nnx.BatchStat`s."""
        return {name: v.get_value() for name, v in variables(self).items() if isinstance(v, kind)}


def initial_weights(architecture: Architecture, seed: int, given: Weights | None = None) -> Weights:
    """New heads, on each stream's `given` weights, or else on its published or random ones."""
    rng, network = np.random.default_rng(seed), DualStream(architecture, Compute())
    weights = {
        f"heads.{name}": uniform_kernel(network.heads[name].get_value().shape, rng)
        for name in sorted(architecture.heads)
    }
    weights |= {k: v for k, v in network.weights().items() if k.startswith(STANDARDISING)}
    if given:
        return weights | {k: v for k, v in given.items() if k.startswith("streams.")}
    for name in sorted(architecture.streams):
        first = network.streams[name].first_weights(rng)
        if variables(network.streams[name]).keys() - first.keys():
            rngs = nnx.Rngs(int(rng.integers(2**31)))
            drawn = variables(registry.find(name).build(architecture, Compute(), rngs))
            first = {key: variable.get_value() for key, variable in drawn.items()} | first
        for key, value in first.items():
            weights[f"streams.{name}.{key}"] = np.array(value, np.float32, order="C")
    _require_fit(weights, variables(network))
    return dict(sorted(weights.items()))


def _blank_backbone(name: str, architecture: Architecture, compute: Compute) -> Backbone:
    build = registry.find(name).build
    backbone = nnx.eval_shape(lambda: build(architecture, compute, nnx.Rngs(0)))
    if not isinstance(backbone, Backbone):
        raise InputError(f"What is registered as {name} must return a maskpad_jax.Backbone.")
    kinds = nnx.Param, nnx.BatchStat
    if others := nnx.to_flat_state(nnx.state(backbone, nnx.Not(kinds))):
        names = [".".join(map(str, path)) for path, _ in others]
        raise InputError(
            f"The backbone {name} may hold arrays only as nnx.Param or nnx.BatchStat, and no "
            f"random state, so a model file cannot keep {first_few(names)}."
        )
    return backbone


def _require_fit(weights: Mapping[str, Any], wanted: Mapping[str, nnx.Variable]) -> None:
    ours, theirs = ({(k, v.shape) for k, v in each.items()} for each in (wanted, weights))
    if misfits := sorted({name for name, _ in ours ^ theirs}):
        raise InputError(
            f"The weights do not fit the network at {first_few(misfits, 3)}. Has a backbone's code "
            "changed since they were saved?"
        )
