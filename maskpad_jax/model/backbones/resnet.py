"""ResNet-18 and ResNet-50 (He et al., 2016), with Microsoft's ImageNet weights."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from flax import nnx

from maskpad_jax.config import NetworkConfig
from maskpad_jax.model.backbones.backbone import Backbone, Weights, variables
from maskpad_jax.model.ops import pooling
from maskpad_jax.model.ops.block import Block
from maskpad_jax.model.ops.cdc import CentralDifferenceConv
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.pretrained import Pretrained

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images, Mask

EPSILON = 1e-5
_PUBLISHED_LEAVES = {
    "conv.kernel": "convolution.weight",
    "scale": "normalization.weight",
    "bias": "normalization.bias",
    "mean": "normalization.running_mean",
    "variance": "normalization.running_var",
}


class Stem(nnx.Module):
    def __init__(self, layer: Block) -> None:
        self.layer = layer

    def __call__(self, x: Images, mask: Mask | None) -> Images:
        x = jax.nn.relu(self.layer(x, mask))
        if self.layer.compute.conv == "winograd":  # An export needs the operator below.
            return pooling.overlapping_max_pool(x)
        return nnx.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))


class Residual(nnx.Module):
    """`relu(layers(x) + shortcut(x))`, with a ReLU between layers."""

    def __init__(self, layers: list[Block], shortcut: Block | None) -> None:
        self.layers, self.shortcut = nnx.List(layers), nnx.data(shortcut)

    def __call__(self, x: Images, mask: Mask | None) -> Images:
        y = x
        for index, layer in enumerate(self.layers):
            y = layer(jax.nn.relu(y) if index else y, mask)
        return jax.nn.relu(y + (self.shortcut(x, mask) if self.shortcut else x))


class ResNet(Backbone):
    """A stem and four stages. Block `stage2_0` is the first of the second stage."""

    is_pretrained, stride = True, 32

    def __init__(
        self,
        _settings: NetworkConfig,
        compute: Compute,
        rngs: nnx.Rngs,
        depths: tuple[int, ...],
        source: Pretrained,
        bottleneck: bool = False,
        width: int = 64,
    ) -> None:
        def layer(inputs: int, outputs: int, size: int, stride: int = 1) -> Block:
            conv = CentralDifferenceConv(
                inputs, outputs, 0.0, kernel_size=size, strides=stride, rngs=rngs
            )
            return Block(conv, compute, EPSILON)

        blocks: dict[str, Any] = {"stem": Stem(layer(3, width, 7, 2))}
        inputs = width
        for stage, depth in enumerate(depths):
            inner = width * 2**stage
            outputs = 4 * inner if bottleneck else inner
            for index in range(depth):
                stride = 2 if stage and not index else 1
                if bottleneck:  # The 3x3 layer strides, as in "ResNet v1.5".
                    shapes = [
                        (inputs, inner, 1, 1),
                        (inner, inner, 3, stride),
                        (inner, outputs, 1, 1),
                    ]
                else:
                    shapes = [(inputs, outputs, 3, stride), (outputs, outputs, 3, 1)]
                shortcut = layer(inputs, outputs, 1, stride) if inputs != outputs else None
                blocks[f"stage{stage + 1}_{index}"] = Residual(
                    [layer(*s) for s in shapes], shortcut
                )
                inputs = outputs
        super().__init__(blocks, inputs)
        self.depths, self.bottleneck, self.width, self.source = depths, bottleneck, width, source

    def first_weights(self, rng: np.random.Generator) -> Weights:
        return self.from_published(self.source.tensors())

    def from_published(self, tensors: Weights) -> Weights:
        """From the names and layout of `transformers`' `ResNetForImageClassification`."""
        found = {name: tensors[_published_name(name)] for name in variables(self)}
        return {k: v.transpose(2, 3, 1, 0) if v.ndim == 4 else v for k, v in found.items()}

    def group_size(self, side: int) -> int | None:
        return max(1, 8 * 224**2 // side**2)


def _published_name(name: str) -> str:
    name = name.replace("blocks.stem.layer", "embedder.embedder").replace(".layers.", ".layer.")
    name = re.sub(r"blocks\.stage(\d)_", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.", name)
    leaf = next(leaf for leaf in _PUBLISHED_LEAVES if name.endswith(leaf))
    return f"resnet.{name.removesuffix(leaf)}{_PUBLISHED_LEAVES[leaf]}"
