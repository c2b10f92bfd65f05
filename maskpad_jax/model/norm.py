"""BatchNorm followed by CELU, as PyTorch computes them, over a batch that may be padded.

The two are one function so that their gradient keeps a single tensor, the input, and makes two
passes over it. Automatic differentiation keeps four.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array, lax

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Channels, Images, Mask


def celu(z: Array, alpha: float) -> Array:
    """`max(0, z) + min(0, alpha (exp(z / alpha) - 1))`.

    `jax.nn.celu` uses `expm1`, which is twice as slow on a CPU and gains under 1e-8 in float32.
    """
    return jnp.where(z > 0, z, alpha * (_celu_slope(z, alpha) - 1))


def _celu_slope(z: Array, alpha: float) -> Array:
    return jnp.exp(jnp.where(z > 0, 0, z) * (1 / alpha))


def sample_count(y: Images, mask: Mask, dtype: jnp.dtype) -> Array:
    """The number of values that each channel's statistics are taken over."""
    return mask.sum().astype(dtype) * (y.shape[1] * y.shape[2])


def _sum(x: Images, mask: Mask) -> Channels:
    return jnp.where(mask[:, None], x.sum((1, 2)), 0).sum(0)


@functools.partial(jax.custom_vjp, nondiff_argnums=(4, 5))
def batch_norm_celu(
    y: Images, scale: Channels, bias: Channels, mask: Mask, epsilon: float, alpha: float
) -> tuple[Images, Channels, Channels]:
    """Returns the activations, and the mean and biased variance of the rows that `mask` keeps.

    Under `jit` the sums span every device. No gradient flows through the returned statistics.
    """
    wide, count = y.astype(scale.dtype), sample_count(y, mask, scale.dtype)
    mean = _sum(wide, mask) / count
    variance = _sum(jnp.square(wide - mean), mask) / count
    z = (wide - mean) * (lax.rsqrt(variance + epsilon) * scale) + bias
    return celu(z, alpha).astype(y.dtype), mean, variance


def _forward(
    y: Images, scale: Channels, bias: Channels, mask: Mask, epsilon: float, alpha: float
) -> tuple[tuple, tuple]:
    out, mean, variance = batch_norm_celu(y, scale, bias, mask, epsilon, alpha)
    return (out, mean, variance), (y, scale, bias, mask, mean, lax.rsqrt(variance + epsilon))


def _backward(_epsilon: float, alpha: float, saved: tuple, cotangents: tuple) -> tuple:
    y, scale, bias, mask, mean, inverse_deviation = saved
    # Without the barrier, XLA sees the forward pass's values here and keeps them all this while.
    y, dout = lax.optimization_barrier((y, cotangents[0]))
    normalised = (y.astype(scale.dtype) - mean) * inverse_deviation
    dz = dout.astype(scale.dtype) * _celu_slope(normalised * scale + bias, alpha)
    dscale, dbias = _sum(dz * normalised, mask), _sum(dz, mask)
    count = sample_count(y, mask, scale.dtype)
    dy = (dz - dbias / count - normalised * (dscale / count)) * (inverse_deviation * scale)
    return jnp.where(mask[:, None, None, None], dy, 0).astype(y.dtype), dscale, dbias, None


batch_norm_celu.defvjp(_forward, _backward)
