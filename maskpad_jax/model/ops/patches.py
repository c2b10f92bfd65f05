"""A convolution as one matrix product over copies of its windows.

A direct one is slow on a picture's three channels, and on a CPU gains nothing from bfloat16.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from maskpad_jax.model.ops.products import product

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images, Kernel

_store = lax.optimization_barrier
_FEW_TAPS = 32  # Such a product waits for memory, so it would only lose digits in bfloat16.


def conv(x: Images, kernel: Kernel, strides: tuple[int, ...], precision: str) -> Images:
    """With half a window of zero padding."""
    window, matrix = kernel.shape[:2], lax.collapse(kernel, 0, 3)
    size = [-(-side // stride) for side, stride in zip(x.shape[1:3], strides, strict=True)]
    if len(matrix) > _FEW_TAPS:
        x, matrix = x.astype(precision), matrix.astype(precision)
    if x.shape[3] <= 3:  # Whole planes are quicker to copy than single pixels.
        taps = _shifted(jnp.moveaxis(x, 3, 0), 2, window, strides, size)
        y = product("kp,ko->po", _store(jnp.concatenate(taps)).reshape(len(matrix), -1), matrix)
    else:
        taps = _shifted(x, 1, window, strides, size)
        y = product("pk,ko->po", _store(jnp.concatenate(taps, 3)).reshape(-1, len(matrix)), matrix)
    return y.reshape(len(x), *size, -1)


def on_tensor_cores(x: Images, kernel: Kernel) -> Images:
    """For a picture on a GPU, where cuDNN is slower. Its products go by 16 taps."""
    taps = _shifted(x, 1, kernel.shape[:2], (1, 1), x.shape[1:3])
    matrix = lax.collapse(kernel, 0, 3)
    spare = -len(matrix) % 16
    windows = _store(jnp.concatenate([*taps, jnp.zeros((*x.shape[:3], spare), x.dtype)], 3))
    return windows @ jnp.pad(matrix, ((0, spare), (0, 0)))


def _shifted(
    x: Array, axis: int, window: tuple[int, ...], strides: tuple[int, ...], size: Sequence[int]
) -> list[Array]:
    """What each tap sees of an array whose lines are on `axis`, and its columns on the next."""
    padding = [(0, 0)] * x.ndim
    padding[axis : axis + 2] = [(side // 2,) * 2 for side in window]
    x = _store(jnp.pad(x, padding))

    def tap(*place: int) -> Array:
        spans = (
            slice(i, i + (n - 1) * s + 1, s) for i, n, s in zip(place, size, strides, strict=True)
        )
        return x[(slice(None),) * axis + tuple(spans)]

    return [tap(*place) for place in np.ndindex(*window)]
