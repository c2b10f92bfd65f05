"""David Page's ResNet9, the backbone of both of the paper's streams."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from flax import nnx

from maskpad_jax.config import NetworkConfig
from maskpad_jax.model.backbones import backbone
from maskpad_jax.model.backbones.backbone import FINAL, Backbone, Maps, Scaling, Weights
from maskpad_jax.model.ops.block import Block
from maskpad_jax.model.ops.cdc import CentralDifferenceConv
from maskpad_jax.model.ops.kernels import Compute

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Features, Images, Mask

_GROUP_BYTES = 2 * 2**20  # A group whose first feature maps are this small stays in cache.


class ResNet9(Backbone):
    """Eight blocks with two residual connections. The ninth layer is a head."""

    def __init__(
        self, settings: NetworkConfig, compute: Compute, rngs: nnx.Rngs, central_difference: bool
    ) -> None:
        w, theta = settings.width, settings.theta if central_difference else 0.0

        def block(inputs: int, outputs: int, pool: bool = False) -> Block:
            conv = CentralDifferenceConv(inputs, outputs, theta, rngs=rngs)
            return Block(conv, compute, settings.norm_epsilon, settings.celu_alpha, pool)

        blocks = {
            "stem": block(3, w),
            "down1": block(w, 2 * w, pool=True),
            "res1a": block(2 * w, 2 * w),
            "res1b": block(2 * w, 2 * w),
            "down2": block(2 * w, 4 * w, pool=True),
            "down3": block(4 * w, 8 * w, pool=True),
            "res3a": block(8 * w, 8 * w),
            "res3b": block(8 * w, 8 * w),
        }
        scaling = Scaling(settings.input_mean, settings.input_std, settings.channel_order)
        super().__init__(blocks, 8 * w, scaling)
        self.width, self.compute = w, compute

    def __call__(self, x: Images, mask: Mask | None = None) -> Maps:
        maps = {}

        def block(name: str, x: Images) -> Images:
            maps[name] = self.run_block(name, x, mask)
            return maps[name]

        x = block("down1", block("stem", x))
        x = x + block("res1b", block("res1a", x))
        x = block("down3", block("down2", x))
        x = x + block("res3b", block("res3a", x))
        return maps | {FINAL: x}

    def pool(self, maps: Maps) -> Features:
        return maps[FINAL].max((1, 2))

    def first_weights(self, rng: np.random.Generator) -> Weights:
        return backbone.random_weights(self, rng)

    def group_size(self, side: int) -> int | None:
        fits = max(1, _GROUP_BYTES // (4 * self.width * side**2))
        return fits if self.compute.conv == "winograd" else None
