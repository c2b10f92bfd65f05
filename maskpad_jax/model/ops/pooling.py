"""Max-pooling that remembers its winners, so that its gradient is one pass over the output.

XLA's own gradient keeps the input, searches it again and scatters: a fifth of a step on a GPU.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images


def first_largest(corners: Sequence[Array]) -> tuple[Array, Array]:
    """Each 2x2 window's maximum, and which corner held it. The first wins a tie, as in PyTorch."""
    a, b, c, d = corners
    top, bottom = jnp.maximum(a, b), jnp.maximum(c, d)
    code = functools.partial(jnp.asarray, dtype=a.dtype)
    winner = jnp.where(top >= bottom, jnp.where(a >= b, code(0), 1), jnp.where(c >= d, code(2), 3))
    return jnp.maximum(top, bottom), winner.astype(jnp.int8)


def max_pool(y: Images) -> Images:
    """An odd last line or column is left out."""
    batch, height, width, channels = y.shape
    return _even(lax.slice(y, (0,) * 4, (batch, height // 2 * 2, width // 2 * 2, channels)))


@jax.custom_vjp
def _even(y: Images) -> Images:
    return nnx.max_pool(y, (2, 2), strides=(2, 2))


def _forward(y: Images) -> tuple[Images, Array]:
    batch, height, width, channels = y.shape
    y = y.reshape(batch, height // 2, 2, width // 2, 2, channels)
    # Without the barrier, XLA keeps `y` and finds the winners again.
    return lax.optimization_barrier(first_largest([y[:, :, i, :, j] for i, j in np.ndindex(2, 2)]))


def _backward(winners: Array, dy: Images) -> tuple[Images]:
    batch, height, width, channels = dy.shape
    corners = np.arange(4, dtype=np.int8).reshape(1, 1, 2, 1, 2, 1)
    dy = jnp.where(winners[:, :, None, :, None] == corners, dy[:, :, None, :, None], 0)
    return (dy.reshape(batch, 2 * height, 2 * width, channels),)


_even.defvjp(_forward, _backward)


def overlapping_max_pool(x: Images) -> Images:
    """ResNet's 3x3 window at every other pixel, across and then down. The first wins a tie."""
    for axis in (2, 1):
        padding = [(1, 1) if i == axis else (0, 0) for i in range(4)]
        length = x.shape[axis]
        x = lax.optimization_barrier(jnp.pad(x, padding, constant_values=-jnp.inf))
        taps = [lax.slice_in_dim(x, i, i + length, 2, axis) for i in range(3)]
        x = functools.reduce(lambda a, b: jnp.where(a >= b, a, b), taps)
    return x
