"""BatchNorm followed by CELU, as PyTorch computes them, over a batch that may be padded.

The two are one function so that their gradient keeps a single tensor, the input, and makes two
passes over it. Automatic differentiation keeps four.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from maskpad_jax.model.ops.activations import elu, elu_slope
from maskpad_jax.model.ops.divisors import largest_divisor
from maskpad_jax.model.ops.tracing import traced_once

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Channels, Images, Mask


def celu(z: Array, alpha: float | None) -> Array:
    """`max(0, z) + min(0, alpha (exp(z / alpha) - 1))`, or `z` itself if `alpha` is None."""
    return alpha * elu(z * (1 / alpha)) if alpha else z


def _celu_slope(z: Array, alpha: float | None) -> Array | float:
    return elu_slope(z * (1 / alpha)) if alpha else 1.0


def sample_count(y: Images, mask: Mask, dtype: jnp.dtype) -> Array:
    """The number of values that each channel's statistics are taken over."""
    return mask.sum().astype(dtype) * (y.shape[1] * y.shape[2])


def _sum(x: Images, mask: Mask) -> Channels:
    return jnp.where(mask[:, None], x.sum((1, 2)), 0).sum(0)


def _sums(a: Images, b: Images, mask: Mask) -> tuple[Channels, Channels]:
    """`_sum` of both, in one pass."""

    def jointly(terms: list[Array], axes: list[int]) -> Any:
        zeros = list(np.zeros(2, a.dtype))
        return lax.reduce(terms, zeros, lambda p, q: [p[0] + q[0], p[1] + q[1]], axes)

    def at_once(mask: Mask, *pair: Array) -> tuple[Channels, Channels]:
        return tuple(jointly([jnp.where(mask[:, None, None, None], x, 0) for x in pair], [0, 1, 2]))

    def by_lines(mask: Mask, *pair: Array) -> tuple[Channels, Channels]:
        """XLA:CPU stores a plain sum's terms, and vectorises a joint one only if it is short."""
        shape = len(a), largest_divisor(a.shape[1], 8), -1, *a.shape[2:]
        first, second = jointly([x.reshape(shape) for x in pair], [1])
        return _sum(first, mask), _sum(second, mask)

    return lax.platform_dependent(mask, a, b, cpu=by_lines, default=at_once)


@functools.partial(jax.custom_vjp, nondiff_argnums=(4, 5))
def batch_norm_celu(
    y: Images, scale: Channels, bias: Channels, mask: Mask, epsilon: float, alpha: float | None
) -> tuple[Images, Channels, Channels]:
    """Returns the activations, and the mean and biased variance of the rows that `mask` keeps.

    Under `jit` the sums span every device. No gradient flows through the returned statistics.
    """
    # On a GPU, XLA merges passes that read the same mask, so each gets its own through a barrier.
    y, mask = lax.optimization_barrier((y, mask))
    wide, count = y.astype(scale.dtype), sample_count(y, mask, scale.dtype)
    # Moments about a rough mean, from the middle line, take one pass and lose no precision.
    sample = wide[:, y.shape[1] // 2, None]
    rough = _sum(sample, mask) / sample_count(sample, mask, scale.dtype)
    first, second = (total / count for total in _sums(wide - rough, (wide - rough) ** 2, mask))
    mean, variance = rough + first, jnp.maximum(second - first**2, 0)
    gain = lax.rsqrt(variance + epsilon) * scale
    return celu(wide * gain + (bias - mean * gain), alpha).astype(y.dtype), mean, variance


@traced_once(4, 5)
def _forward(
    y: Images, scale: Channels, bias: Channels, mask: Mask, epsilon: float, alpha: float | None
) -> tuple[tuple, tuple]:
    out, mean, variance = batch_norm_celu(y, scale, bias, mask, epsilon, alpha)
    return (out, mean, variance), (y, scale, bias, mask, mean, lax.rsqrt(variance + epsilon))


@traced_once(0, 1)
def _backward(_epsilon: float, alpha: float | None, saved: tuple, cotangents: tuple) -> tuple:
    y, scale, bias, mask, mean, inverse_deviation = saved

    def recompute(y: Images, dout: Images) -> tuple[Images, Images]:
        normalised = (y.astype(scale.dtype) - mean) * inverse_deviation
        return normalised, dout.astype(scale.dtype) * _celu_slope(normalised * scale + bias, alpha)

    # Without a barrier before each pass, XLA stores what the passes have in common.
    y, dout, mask = lax.optimization_barrier((y, cotangents[0], mask))
    normalised, dz = recompute(y, dout)
    dscale, dbias = _sums(dz * normalised, dz, mask)
    y, dout, mask, dscale = lax.optimization_barrier((y, dout, mask, dscale))
    normalised, dz = recompute(y, dout)
    count = sample_count(y, mask, scale.dtype)
    dy = (dz - dbias / count - normalised * (dscale / count)) * (inverse_deviation * scale)
    return jnp.where(mask[:, None, None, None], dy, 0).astype(y.dtype), dscale, dbias, None


batch_norm_celu.defvjp(_forward, _backward)
