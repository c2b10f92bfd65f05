"""Winograd's F(4x4, 3x3) convolution, walked in strips that stay in a CPU's cache.

A 6x6 input tile `d` and a 3x3 kernel `g` give a 4x4 output tile

    Y = A^T [(G g G^T) * (B^T d B)] A

with a quarter of the direct multiplications (Lavin and Gray, 2016). Summed over channels, the
36 products become 36 matrix products, which is what a CPU does best.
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
from jax.typing import DTypeLike

from maskpad_jax.model.ops import pooling
from maskpad_jax.model.ops.divisors import largest_divisor
from maskpad_jax.model.ops.products import product
from maskpad_jax.model.ops.tracing import traced_once

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images, Kernel, Spectrum, Tiles


def _evaluation(terms: int) -> np.ndarray:
    """Evaluates a polynomial at five points and infinity. These round half as much as 0, ±1, ±2."""
    finite = np.vander([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


G, A_T, B_T = _evaluation(3), _evaluation(4).T, np.linalg.inv(_evaluation(6)).T

# Has XLA store a value. Fused into the next half of a transform, it is computed many times over.
_store = lax.optimization_barrier


def _mix(matrix: np.ndarray, terms: Sequence[Array], axis: int) -> Array:
    """`matrix @ terms`, along a new `axis`, in the form that XLA makes one vectorised loop of."""
    shape = [*terms[0].shape[:axis], len(matrix), *terms[0].shape[axis:]]
    others = [i for i in range(len(shape)) if i != axis]
    # In `lax`, because each `jax.numpy` operation is a `jit` of its own to trace and lower.
    products = (
        lax.mul(lax.broadcast_in_dim(term, shape, others), lax.broadcast_in_dim(c, shape, [axis]))
        for term, c in zip(terms, matrix.T.astype(terms[0].dtype), strict=True)
    )
    return functools.reduce(lax.add, products)


def _on_both_sides(matrix: np.ndarray, taps: Array) -> Array:
    """`matrix @ taps @ matrix.T` for every pair of channels, which are the last two axes."""
    return _mix(matrix, list(_store(_mix(matrix, list(taps), 1))), 1)


def _transform_kernel(kernel: Kernel, precision: str) -> Spectrum:
    """`G g G^T`, in the precision that the products are to have."""
    return lax.collapse(_on_both_sides(G, kernel).astype(precision), 0, 2)


def _transform_input(lines: Array, precision: DTypeLike) -> Tiles:
    """`B^T d B` for every tile of a strip, from its lines as `_Strips.read` gives them."""
    x = _down_columns(B_T, list(_store(lines)))
    columns = [x[:, :, :-1, j] for j in range(4)] + [x[:, :, 1:, j] for j in range(2)]
    return _along_rows(B_T, columns, precision)


def _transform_output_transposed(y: Array, precision: DTypeLike) -> Tiles:
    """`A y A^T`, from [tile row, line, x, channel]."""
    y = _down_columns(A_T.T, list(_store(y).swapaxes(0, 1)))
    return _along_rows(A_T.T, [y[:, :, :, j] for j in range(4)], precision)


def _down_columns(matrix: np.ndarray, lines: Sequence[Array]) -> Array:
    """Half of a transform, as [6, tile row, tile, column, channel].

    In memory a tile's results lie together, so that its terms are read from the nearest cache.
    """
    depth, _, channels = lines[0].shape
    mixed = _store(_mix(matrix, [line.reshape(depth, -1, 4 * channels) for line in lines], 2))
    return jnp.moveaxis(mixed.reshape(depth, -1, 6, 4, channels), 2, 0)


def _along_rows(matrix: np.ndarray, columns: Sequence[Array], precision: DTypeLike) -> Tiles:
    """The other half, in the order and the precision that the matrix products need."""
    tiles = _store(_mix(matrix, columns, 1).astype(precision))
    return tiles.reshape(36, -1, tiles.shape[-1])


def _transform_output(m: Tiles, depth: int) -> Array:
    """`A^T m A`, as [tile row, line, tile, column, channel]."""
    m = m.reshape(6, 6, depth, -1, m.shape[-1])
    for _ in range(2):
        m = _store(_mix(A_T, list(m), 3))
    return m.swapaxes(1, 2)


@dataclasses.dataclass(frozen=True)
class _Strips:
    """A batch's rows of tiles, one image after another, cut into strips of `depth` rows."""

    batch: int
    rows: int
    cols: int
    depth: int

    @classmethod
    def of(cls, x: Images, outputs: int) -> _Strips:
        batch, rows, cols = x.shape[0], -(-x.shape[1] // 4), -(-x.shape[2] // 4)
        # A strip should fit in cache, but each reads the whole kernel, so a large one needs more.
        tiles = max(224, x.shape[3] * outputs // 256)
        return cls(batch, rows, cols, largest_divisor(batch * rows, tiles // cols))

    def tile_rows(self) -> Array:
        return jnp.arange(self.batch * self.rows, dtype=jnp.int32).reshape(-1, self.depth)

    def read(self, x: Images, tile_rows: Array, winners: Array | None = None) -> Array:
        """The six lines under each row of tiles, with zeros outside: [6, tile row, x, channel].

        Given the `winners` that `x` was pooled from, it reads as though the pooling were undone.
        """
        _, height, width, channels = x.shape
        # A gather and a mask, because XLA does not vectorise a loop that pads.
        image, row = (f(tile_rows, np.int32(self.rows)) for f in (lax.div, lax.rem))
        down = (4 * row + np.arange(-1, 5, dtype=np.int32)[:, None])[..., None]
        across = np.arange(-1, 4 * self.cols + 3, dtype=np.int32)
        shift = 0 if winners is None else 1
        i, j = jnp.clip(down >> shift, 0, height - 1), np.clip(across >> shift, 0, width - 1)
        keep = ((i == down >> shift) & (j == across >> shift))[..., None]

        index = (image[:, None] * height + i) * width + j

        def take(array: Array) -> Array:
            pixels = array.reshape(-1, channels).at[index]
            return pixels.get(mode="promise_in_bounds", wrap_negative_indices=False)

        if winners is not None:
            corner = (2 * (down & 1) + (across & 1)).astype(jnp.int8)[..., None]
            return take(x) * (take(winners) == _store(jnp.where(keep, corner, -1))).astype(x.dtype)
        return take(x) * _store(keep.astype(x.dtype))

    def split(self, x: Images) -> Array:
        """Images to [strip, tile row, line, x, channel]."""
        below, right = 4 * self.rows - x.shape[1], 4 * self.cols - x.shape[2]
        x = jnp.pad(x, ((0, 0), (0, below), (0, right), (0, 0)))
        return x.reshape(-1, self.depth, 4, *x.shape[2:])

    def join(self, y: Array, height: int, width: int) -> Images:
        """[strip, tile row, line, tile, column, channel] to images."""
        across = y.shape[3] * y.shape[4]
        return y.reshape(self.batch, -1, across, y.shape[5])[:, :height, :width]


@traced_once(1)
def prepare(kernel: Kernel, precision: str) -> Array:
    """The spectrum with its inputs last. That is slow to make, but quicker for a few tiles."""
    return _transform_kernel(kernel.swapaxes(2, 3), precision)


def conv_prepared(x: Images, prepared: Array, pool: bool, finish: Callable) -> Images:
    """For inference. `finish` is elementwise."""
    return _convolve(x, prepared, "aoi", pool, finish)[0]


def _convolve(
    x: Images, spectrum: Array, axes: str, pool: bool, finish: Callable = lambda y: y
) -> tuple[Images, Array | None]:
    """Convolves, pools and finishes each strip while it is in cache.

    Also returns the pooling windows' winners, which the gradient needs.
    """
    strips = _Strips.of(x, spectrum.shape[axes.index("o")])

    def one_strip(tile_rows: Array) -> tuple[Array, Array | None]:
        tiles = _transform_input(strips.read(x, tile_rows), spectrum.dtype)
        y = _transform_output(product(f"ati,{axes}->ato", tiles, spectrum), strips.depth)
        if not pool:
            return finish(y), None
        y, winners = pooling.first_largest([y[:, i::2, :, j::2] for i, j in np.ndindex(2, 2)])
        return finish(y), winners

    height, width = (side // 2 if pool else side for side in x.shape[1:3])
    results = lax.map(one_strip, strips.tile_rows())
    return jax.tree.map(lambda y: strips.join(y, height, width), results)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def conv(x: Images, kernel: Kernel, pool: bool, precision: str) -> Images:
    """For training. XLA's own kernel gradient is several times slower."""
    return _forward(x, kernel, pool, precision)[0]


@traced_once(2, 3)
def _forward(x: Images, kernel: Kernel, pool: bool, precision: str) -> tuple[Images, tuple]:
    y, winners = _convolve(x, _transform_kernel(kernel, precision), "aio", pool)
    return y, (x, kernel, winners)


@traced_once(0, 1)
def _backward(_pool: bool, precision: str, saved: tuple, dy: Images) -> tuple[Images, Kernel]:
    """`dx` is `dy` convolved with the kernel turned round.

    The kernel's gradient is that convolution's own against `x`, so the two share `dy`'s tiles.
    """
    x, kernel, winners = saved
    strips = _Strips.of(x, kernel.shape[3])
    kernel, dy = _store((kernel, dy))  # so that the spectrum is made when it is needed
    spectrum = _transform_kernel(kernel[::-1, ::-1], precision)

    def one_strip(dspectrum: Spectrum, strip: tuple[Array, Array]) -> tuple[Spectrum, Array]:
        tile_rows, x = strip
        tiles = _transform_input(strips.read(dy, tile_rows, winners), precision)
        dspectrum += product("ati,ato->aio", _transform_output_transposed(x, precision), tiles)
        products = product("ato,aio->ati", tiles, spectrum)
        return dspectrum, _transform_output(products, strips.depth)

    each = strips.tile_rows(), strips.split(x)
    dspectrum, dx = lax.scan(one_strip, jnp.zeros_like(spectrum, kernel.dtype), each)
    dkernel = _on_both_sides(G.T[::-1], dspectrum.reshape(6, 6, *kernel.shape[2:]))
    return strips.join(dx, *x.shape[1:3]), dkernel


conv.defvjp(_forward, _backward)
