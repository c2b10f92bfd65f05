"""What a stream is made of. The network, the heads and Grad-CAM know a backbone only by this."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Crops, Features, Images, Mask

Weights = dict[str, Any]  # arrays under names such as `streams.cdc.blocks.stem.conv.kernel`
Maps = dict[str, Array]  # each block's output by name, and the feature map under `FINAL`
FINAL = "final"


@dataclasses.dataclass(frozen=True)
class Scaling:
    """A backbone's input is `(pixel - mean) / std`, with pixels from 0 to 255."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    channel_order: str = "rgb"

    def __call__(self, crops: Crops, precision: str) -> Images:
        x = crops.astype(jnp.promote_types(precision, jnp.float32))
        x = x[..., ::-1] if self.channel_order == "bgr" else x
        mean, std = np.array([self.mean, self.std], x.dtype).reshape(2, 1, 1, 1, 3)
        return ((x - mean) / std).astype(precision)


IMAGENET = Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


class Backbone(nnx.Module):
    """A chain of named blocks, whose last map is averaged. A subclass may change any part.

    A block is called as `block(x, mask)`. In training, `mask` marks the rows that are not padding.
    In inference, and for a frozen block, it is None, and rows must not depend on each other.
    """

    is_pretrained = False  # If so, it may be frozen, or trained at a lower rate.
    stride = 8  # the pixels from one place in the final map to the next

    def __init__(
        self, blocks: Mapping[str, Callable], features: int, scaling: Scaling = IMAGENET
    ) -> None:
        """`blocks` run from the input on, and `features` is the length of what `pool` returns."""
        self.blocks: Any = nnx.Dict(blocks)
        self.order = tuple(blocks)  # JAX sorts the keys of a dict.
        self.frozen: tuple[str, ...] = ()
        self.features, self.scaling = features, scaling

    def __call__(self, x: Images, mask: Mask | None = None) -> Maps:
        maps = {}
        for name in self.order:
            x = maps[name] = self.run_block(name, x, mask)
        return maps | {FINAL: x}

    def run_block(self, name: str, x: Array, mask: Mask | None) -> Array:
        return self.blocks[name](x, None if name in self.frozen else mask)

    def pool(self, maps: Maps) -> Features:
        return widened(maps[FINAL]).mean((1, 2))

    def first_weights(self, rng: np.random.Generator) -> Weights:
        """Weights, such as published ones, to start from in place of those that its layers draw."""
        return {}

    def group_size(self, side: int) -> int | None:
        """How many crops a CPU should take through at once, to stay in cache. None is all."""
        return None


def widened(x: Array) -> Array:
    """At least float32, for sums that bfloat16 would spoil."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def variables(module: nnx.Module) -> dict[str, nnx.Variable]:
    found = nnx.iter_graph(module)
    return {".".join(map(str, path)): v for path, v in found if isinstance(v, nnx.Variable)}


def random_weights(module: nnx.Module, rng: np.random.Generator) -> Weights:
    """Uniform kernels, under layers that scale by one and shift by nothing."""
    return {
        name: uniform_kernel(v.shape, rng)
        if len(v.shape) > 1
        else np.full(v.shape, name.endswith(("scale", "variance", "gain1", "gain2")), np.float32)
        for name, v in sorted(variables(module).items())
    }


def uniform_kernel(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """PyTorch's default: uniform within 1/sqrt(fan-in).

    NumPy draws it, so a seed gives the same start on every platform and nothing is compiled.
    """
    return (2 * rng.random(shape, np.float32) - 1) * int(np.prod(shape[:-1])) ** -0.5
