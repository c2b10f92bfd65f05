"""Winograd's F(4x4, 3x3) convolution, walked in strips that stay in a CPU's cache.

A 6x6 input tile `d` and a 3x3 kernel `g` give a 4x4 output tile

    Y = A^T [(G g G^T) * (B^T d B)] A

with a quarter of the direct multiplications (Lavin and Gray, 2016). Summed over channels, the
36 products become 36 matrix products, which is what a CPU does best. The gradient is the
transpose of the same three steps; XLA's own kernel gradient is several times slower.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images, Kernel, Spectrum, Tiles


# The transforms for the interpolation points 0, 1, -1, 2, -2 and infinity.
B_T = np.array([
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
])  # fmt: skip
A_T = np.array([
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
])  # fmt: skip
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


def _mix(matrix: np.ndarray, terms: Sequence[Array]) -> list[Array]:
    """`matrix @ terms` as scaled additions, which XLA fuses and vectorises."""
    return [
        functools.reduce(jnp.add, (float(c) * t for c, t in zip(row, terms, strict=True) if c))
        for row in matrix
    ]


def _stage(terms: Sequence[Array], axis: int) -> Array:
    """Materialises half a transform. Fused into the other half, it is recomputed many times."""
    return lax.optimization_barrier(jnp.stack(terms, axis))


def _overlap(lines: Sequence[Array], axis: int) -> list[Array]:
    """Adds each tile's last two lines to the first two of the next tile along `axis`."""

    def moved(line: Array, by: int) -> Array:
        return jnp.pad(line, [(by, 1 - by) if i == axis else (0, 0) for i in range(line.ndim)])

    first, second, third, fourth = (moved(line, 0) for line in lines[:4])
    return [first + moved(lines[4], 1), second + moved(lines[5], 1), third, fourth]


def transform_kernel(kernel: Kernel) -> Spectrum:
    """`G g G^T`."""
    matrix = jnp.asarray(np.kron(G, G), kernel.dtype)
    return (matrix @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


@dataclasses.dataclass(frozen=True)
class _Strips:
    """A batch cut into equal strips: `depth` rows of tiles from each of `images` images."""

    batch: int
    rows: int
    cols: int
    images: int
    depth: int

    @classmethod
    def of(cls, x: Images, spectrum: Spectrum) -> _Strips:
        batch, rows, cols = x.shape[0], -(-x.shape[1] // 4), -(-x.shape[2] // 4)
        # A strip should fit in cache, but each reads the whole kernel, so a large one needs more.
        _, inputs, outputs = spectrum.shape
        budget = max(256, 32768 // outputs, inputs * outputs // 256)
        depth = largest_divisor(rows, budget // cols)
        images = largest_divisor(batch, budget // (rows * cols))
        return cls(batch, rows, cols, images, depth)

    @property
    def count(self) -> int:
        return self.batch // self.images * self.rows // self.depth

    def pad(self, x: Images) -> Images:
        """Adds the convolution's border, and fills up to one tile more than the output has."""
        below, right = 4 * self.rows + 3 - x.shape[1], 4 * self.cols + 3 - x.shape[2]
        x = lax.optimization_barrier(x)  # Fused into the padding, CELU is not vectorised.
        return jnp.pad(x, ((0, 0), (1, below), (1, right), (0, 0)))

    def split(self, y: Array, side: int) -> Array:
        """Images to strips of tiles with this side: [strip, tile row, side, tile, side, c]."""
        below, right = side * self.rows - y.shape[1], side * self.cols - y.shape[2]
        y = jnp.pad(y, ((0, 0), (0, below), (0, right), (0, 0)))
        return y.reshape(self.count, self.images * self.depth, side, self.cols, side, -1)

    def join(self, y: Array) -> Images:
        """The inverse of `split`, with the padding left on."""
        side = y.shape[2]
        return y.reshape(self.batch, side * self.rows, side * self.cols, -1)

    def indices(self) -> Array:
        return jnp.arange(self.count, dtype=jnp.uint32)

    def _corner(self, index: Array) -> tuple[Array, ...]:
        group, strip = divmod(index, self.rows // self.depth)
        return group * self.images, strip * self.depth * 4, 0 * index, 0 * index

    def _window(self, padded: Images, index: Array) -> Images:
        size = self.images, 4 * self.depth + 4, 4 * self.cols + 4, padded.shape[-1]
        return lax.dynamic_slice(padded, self._corner(index), size)

    def transform_input(self, padded: Images, index: Array) -> Tiles:
        """`B^T d B` for every tile of one strip."""
        depth, cols = self.depth, self.cols
        x = self._window(padded, index).reshape(self.images, depth + 1, 4, cols + 1, 4, -1)
        x = _stage(_mix(B_T, [x[:, i // 4 : i // 4 + depth, i % 4] for i in range(6)]), 0)
        x = _stage(_mix(B_T, [x[..., j // 4 : j // 4 + cols, j % 4, :] for j in range(6)]), 1)
        return x.reshape(36, -1, x.shape[-1])

    def add_input_gradient(self, total: Images, index: Array, dv: Tiles) -> Images:
        """Adds the transpose of `transform_input` to one strip of `total`."""
        dv = dv.reshape(6, 6, self.images, self.depth, self.cols, -1)
        dx = _stage(_overlap(_mix(B_T.T, [dv[:, j] for j in range(6)]), 3), 4)
        dx = _stage(_overlap(_mix(B_T.T, list(dx)), 1), 2)
        before = self._window(total, index)
        return lax.dynamic_update_slice(
            total, before + dx.reshape(before.shape), self._corner(index)
        )

    def transform_output(self, m: Tiles) -> Array:
        """`A^T m A`, as [tile row, 4, tile, 4, channels]."""
        m = m.reshape(6, 6, self.images * self.depth, self.cols, -1)
        m = _stage(_mix(A_T, [m[:, j] for j in range(6)]), 3)
        return _stage(_mix(A_T, list(m)), 1)

    def transform_output_gradient(self, dy: Array) -> Tiles:
        """The transpose of `transform_output`."""
        dy = _stage(_mix(A_T.T, [dy[:, i] for i in range(4)]), 0)
        dy = _stage(_mix(A_T.T, [dy[..., j, :] for j in range(4)]), 1)
        return dy.reshape(36, -1, dy.shape[-1])


def largest_divisor(number: int, limit: int) -> int:
    return max((d for d in range(1, number + 1) if number % d == 0 and d <= limit), default=1)


def _pool(y: Array) -> tuple[Array, Array]:
    """2x2 max-pools a strip, and notes each window's winner. The first wins a tie."""
    y = y.reshape(y.shape[0], 2, 2, y.shape[2], 2, 2, -1)
    a, b, c, d = (y[:, :, i, :, :, j] for i in range(2) for j in range(2))
    top, bottom = jnp.maximum(a, b), jnp.maximum(c, d)
    code = functools.partial(jnp.asarray, dtype=y.dtype)
    winner = jnp.where(top >= bottom, jnp.where(a >= b, code(0), 1), jnp.where(c >= d, code(2), 3))
    return jnp.maximum(top, bottom), winner.astype(jnp.int8)


def _unpool(dy: Array, winner: Array) -> Array:
    """The transpose of `_pool`."""
    rows, _, cols, _, channels = dy.shape
    place = np.arange(4, dtype=np.int8).reshape(1, 1, 2, 1, 1, 2, 1)
    won = winner[:, :, None, :, :, None] == place
    dy = jnp.where(won, dy[:, :, None, :, :, None], 0)
    return lax.optimization_barrier(dy.reshape(rows, 4, cols, 4, channels))


def convolve(
    x: Images, spectrum: Spectrum, pool: bool, finish: Callable[[Array], Array] = lambda y: y
) -> tuple[Images, Array | None]:
    """Convolves, pools and applies the elementwise `finish`, each strip while it is in cache.

    Also returns the pooling windows' winners, which the gradient needs.
    """
    strips = _Strips.of(x, spectrum)
    padded = strips.pad(x)

    def one_strip(index: Array) -> tuple[Array, Array | None]:
        y = strips.transform_output(strips.transform_input(padded, index) @ spectrum)
        y, winner = _pool(y) if pool else (y, None)
        return finish(y), winner

    y, winner = lax.map(one_strip, strips.indices())
    stride = 2 if pool else 1
    return strips.join(y)[:, : x.shape[1] // stride, : x.shape[2] // stride], winner


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def conv(x: Images, spectrum: Spectrum, pool: bool) -> Images:
    """`convolve`, with a gradient."""
    return convolve(x, spectrum, pool)[0]


def _forward(x: Images, spectrum: Spectrum, pool: bool) -> tuple[Images, tuple]:
    y, winner = convolve(x, spectrum, pool)
    return y, (x, spectrum, winner)


def _backward(pool: bool, saved: tuple, dy: Images) -> tuple[Images, Spectrum]:
    x, spectrum, winners = saved
    strips = _Strips.of(x, spectrum)
    padded = strips.pad(x)

    def add_strip(totals: tuple[Images, Spectrum], strip: tuple) -> tuple[tuple, None]:
        (dx, dspectrum), (index, dy, winner) = totals, strip
        dm = strips.transform_output_gradient(_unpool(dy, winner) if pool else dy)
        dspectrum += jnp.einsum("ati,ato->aio", strips.transform_input(padded, index), dm)
        dv = jnp.einsum("ato,aio->ati", dm, spectrum)
        return (strips.add_input_gradient(dx, index, dv), dspectrum), None

    zeros = jnp.zeros_like(padded), jnp.zeros_like(spectrum)
    each = strips.indices(), strips.split(dy, 2 if pool else 4), winners
    (dx, dspectrum), _ = lax.scan(add_strip, zeros, each)
    return dx[:, 1 : x.shape[1] + 1, 1 : x.shape[2] + 1], dspectrum


conv.defvjp(_forward, _backward)
