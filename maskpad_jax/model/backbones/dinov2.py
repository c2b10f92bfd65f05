"""DINOv2 (Oquab et al., 2023): a vision transformer, with Meta's self-supervised weights.

In bfloat16 only the matrix products' inputs are narrow. The tokens between them stay in float32.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax

from maskpad_jax.config import NetworkConfig
from maskpad_jax.errors import require_range
from maskpad_jax.model.backbones.backbone import FINAL, Backbone, Maps, Weights
from maskpad_jax.model.ops import activations
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.pretrained import Pretrained

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images, Mask, Tokens

PATCH, EPSILON = 14, 1e-6


def _blank(*shape: int) -> nnx.Param:
    """Every weight here comes from a published file or from a model file."""
    return nnx.Param(np.zeros(shape, np.float32))


class Linear(nnx.Module):
    def __init__(self, inputs: int, outputs: int, compute: Compute) -> None:
        self.kernel, self.bias, self.compute = _blank(inputs, outputs), _blank(outputs), compute

    def __call__(self, x: Tokens) -> Tokens:
        y = self.compute.product("nti,io->nto", x, self.kernel.get_value())
        return y + self.bias.get_value()[None, None]

    def folded(self) -> Linear:
        """Rounds the kernel once, and not at every call."""
        self.kernel = nnx.Param(self.kernel.get_value().astype(self.compute.precision))
        return self


class LayerNorm(nnx.Module):
    def __init__(self, width: int) -> None:
        self.scale, self.bias = _blank(width), _blank(width)

    def __call__(self, x: Tokens) -> Tokens:
        return activations.layer_norm(x, self.scale.get_value(), self.bias.get_value(), EPSILON)


class Embedding(nnx.Module):
    """A class token, then a token for each whole patch. Pixels that are left over are not used."""

    def __init__(self, width: int, grid: int, compute: Compute) -> None:
        self.patches = Linear(PATCH * PATCH * 3, width, compute)
        self.class_token, self.positions = _blank(width), _blank(grid, grid, width)

    def __call__(self, x: Images, _mask: Mask | None) -> Tokens:
        require_range("With DINOv2, data.image_size", min(x.shape[1:3]), PATCH)
        batch, rows, cols = x.shape[0], x.shape[1] // PATCH, x.shape[2] // PATCH
        x = lax.slice(x, (0, 0, 0, 0), (batch, rows * PATCH, cols * PATCH, 3))
        x = x.reshape(batch, rows, PATCH, cols, PATCH * 3).swapaxes(2, 3)
        tokens = self.patches(x.reshape(batch, rows * cols, PATCH * PATCH * 3))
        positions = self.positions.get_value()
        down, across = (_bicubic(len(positions), n).astype(positions.dtype) for n in (rows, cols))
        positions = jnp.einsum("ia,jb,abd->ijd", down, across, positions, precision="highest")
        first = jnp.broadcast_to(self.class_token.get_value(), (batch, 1, tokens.shape[2]))
        return jnp.concatenate([first, tokens + positions.reshape(1, rows * cols, -1)], 1)


def _bicubic(source: int, target: int) -> np.ndarray:
    """The matrix that resizes one axis as PyTorch does. `jax.image` has another cubic."""
    centres, a = (np.arange(target)[:, None] + 0.5) * source / target - 0.5, -0.75
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    shares = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("it,its->is", shares, np.eye(source)[taps.clip(0, source - 1)])


class TransformerBlock(nnx.Module):
    """Attention and then an MLP. Each reads normalised tokens, and is scaled and added to them."""

    def __init__(self, width: int, heads: int, compute: Compute) -> None:
        self.heads, self.compute = heads, compute
        self.norm1, self.norm2 = LayerNorm(width), LayerNorm(width)
        self.qkv, self.out = Linear(width, 3 * width, compute), Linear(width, width, compute)
        self.up, self.down = Linear(width, 4 * width, compute), Linear(4 * width, width, compute)
        self.gain1, self.gain2 = _blank(width), _blank(width)

    def __call__(self, x: Tokens, _mask: Mask | None) -> Tokens:
        x = x + self.out(self._attend(self.norm1(x))) * self.gain1.get_value()[None, None]
        hidden = activations.gelu(self.up(self.norm2(x)))
        return x + self.down(hidden) * self.gain2.get_value()[None, None]

    def _attend(self, x: Tokens) -> Tokens:
        shape = *x.shape[:2], self.heads, x.shape[2] // self.heads
        q, k, v = (part.reshape(shape) for part in jnp.split(self.qkv(x), 3, 2))
        affinity = self.compute.product("nqhd,nkhd->nhqk", q / math.sqrt(shape[3]), k)
        mixed = self.compute.product("nhqk,nkhd->nhqd", activations.softmax(affinity), v)
        return mixed.swapaxes(1, 2).reshape(x.shape)


class DinoV2(Backbone):
    """Its features are the mean patch of each of `pooled_blocks`, after the final LayerNorm.

    The class token does worse on unseen masks. Blocks after the last pooled one are left out.
    """

    is_pretrained, stride = True, PATCH

    def __init__(
        self,
        settings: NetworkConfig,
        compute: Compute,
        _rngs: nnx.Rngs,
        width: int,
        heads: int,
        source: Pretrained,
        depth: int = 12,
        grid: int = 37,
    ) -> None:
        require_range("model.pooled_blocks", last := max(settings.pooled_blocks), 1, depth)
        blocks: dict[str, Any] = {"embedding": Embedding(width, grid, compute)}
        blocks |= {f"block{n + 1}": TransformerBlock(width, heads, compute) for n in range(last)}
        super().__init__(blocks, width * len(settings.pooled_blocks))
        self.norm, self.pooled_blocks, self.source = (
            LayerNorm(width),
            settings.pooled_blocks,
            source,
        )
        self.width, self.heads, self.grid = width, heads, grid

    def __call__(self, x: Images, mask: Mask | None = None) -> Maps:
        maps = super().__call__(x, mask)
        tokens = jnp.concatenate([self.norm(maps[f"block{n}"]) for n in self.pooled_blocks], 2)
        _, patches = jnp.split(tokens, [1], 1)
        shape = x.shape[0], x.shape[1] // PATCH, x.shape[2] // PATCH, tokens.shape[2]
        return maps | {FINAL: patches.reshape(shape)}

    def group_size(self, side: int) -> int | None:
        return max(1, 4 * 224**2 // side**2)

    def first_weights(self, rng: np.random.Generator) -> Weights:
        return self.from_published(self.source.tensors())

    def from_published(self, tensors: Weights) -> Weights:
        """From the names and layout in the published files."""
        weights: dict[str, Array | np.ndarray] = {}

        def layer(ours: str, *theirs: str) -> None:
            weight, weights[f"{ours}.bias"] = (
                np.concatenate([tensors[f"{name}.{leaf}"] for name in theirs])
                for leaf in ("weight", "bias")
            )
            if weight.ndim == 4:
                weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
            weights[f"{ours}.{'scale' if weight.ndim == 1 else 'kernel'}"] = weight.T

        layer("norm", "layernorm")
        layer("blocks.embedding.patches", "embeddings.patch_embeddings.projection")
        positions = tensors["embeddings.position_embeddings"][0]
        grid = math.isqrt(len(positions) - 1)
        weights["blocks.embedding.positions"] = positions[1:].reshape(grid, grid, -1)
        # The class token's position is a constant, so the two are stored as their sum.
        weights["blocks.embedding.class_token"] = (
            tensors["embeddings.cls_token"][0, 0] + positions[0]
        )
        for index, name in enumerate(self.order[1:]):
            ours, theirs = f"blocks.{name}", f"encoder.layer.{index}"
            attention = f"{theirs}.attention.attention"
            layer(f"{ours}.qkv", f"{attention}.query", f"{attention}.key", f"{attention}.value")
            layer(f"{ours}.out", f"{theirs}.attention.output.dense")
            layer(f"{ours}.up", f"{theirs}.mlp.fc1")
            layer(f"{ours}.down", f"{theirs}.mlp.fc2")
            for n in (1, 2):
                layer(f"{ours}.norm{n}", f"{theirs}.norm{n}")
                weights[f"{ours}.gain{n}"] = tensors[f"{theirs}.layer_scale{n}.lambda1"]
        return weights
