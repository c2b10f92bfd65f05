"""Convolutions and matrix products, by the route that is fastest on each platform."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
from jax import Array, lax
from jax.sharding import PartitionSpec

from maskpad_jax.config import PRECISIONS
from maskpad_jax.errors import require_choice
from maskpad_jax.model.ops import patches, pooling, winograd
from maskpad_jax.model.ops.products import exactly, has_bfloat16, product

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images, Kernel

DATA_AXIS = "data"
Strides = tuple[int, ...]
Prepared = tuple[Array, Array | None]
_FEW_PIXELS = 100  # These wait for their weights, and a spectrum is four times its kernel.


@dataclasses.dataclass(frozen=True)
class Compute:
    """How the network is computed. Each choice rounds differently, so results differ a little.

    Winograd's scores are within about 1e-5 of a direct convolution's, and bfloat16's about 1e-2.
    """

    conv: str = "lax"
    precision: str = "float32"  # of what is multiplied; weights and statistics are never narrower

    @classmethod
    def choose(
        cls, conv: str = "auto", precision: str = "auto", device: Any = None, training: bool = False
    ) -> Compute:
        """Winograd on a CPU and the vendor's convolution elsewhere, in bfloat16 where it is quick.

        A CPU predicts in float32 all the same, so that a model's scores do not depend on which.
        """
        require_choice("model.conv", conv, ("auto", "lax", "winograd"))
        require_choice("model.precision", precision, PRECISIONS)
        device = device or jax.local_devices()[0]
        on_cpu = device.platform == "cpu"
        usual = "winograd" if on_cpu else "lax"
        conv = usual if conv == "auto" else conv
        if precision == "auto":
            gains = conv == usual and (training or not on_cpu) and has_bfloat16(device)
            precision = "bfloat16" if gains else "float32"
        return cls(conv, precision)

    @property
    def activations(self) -> str:
        """The precision between layers. Winograd's transforms need more than bfloat16 has."""
        return (
            "float32" if (self.conv, self.precision) == ("winograd", "bfloat16") else self.precision
        )

    def _route(self, kernel: Kernel, strides: Strides) -> str:
        """Winograd needs a 3x3 window at every pixel, and more channels than a picture's three."""
        is_plain = kernel.shape[:2] == (3, 3) and strides == (1, 1)
        is_narrow = self.precision == "bfloat16"
        is_picture = is_plain and kernel.shape[2] <= 3
        if self.conv == "lax":
            return "picture" if is_picture and is_narrow else "lax"
        if is_plain and not is_picture:
            return "winograd"
        return "patches" if is_picture or is_narrow else "lax"

    def convolve(
        self, x: Images, kernel: Kernel, pool: bool, strides: Strides = (1, 1), route: str = ""
    ) -> Images:
        """Convolves with half a window of zero padding, and then max-pools by 2x2 if asked."""
        kernel, route = kernel.astype(self.activations), route or self._route(kernel, strides)
        if route == "winograd":
            return on_each_device(lambda x, k: winograd.conv(x, k, pool, self.precision))(x, kernel)
        padding = [(side // 2,) * 2 for side in kernel.shape[:2]]
        directly = functools.partial(convolve_directly, strides=strides, padding=padding)
        if route == "patches":
            y = on_each_device(lambda x, k: patches.conv(x, k, strides, self.precision))(x, kernel)
        elif route == "picture":
            y = lax.platform_dependent(x, kernel, cuda=patches.on_tensor_cores, default=directly)
        else:
            y = directly(x, kernel)
        return pooling.max_pool(y) if pool else y

    def prepare(self, kernel: Kernel, strides: Strides) -> Prepared:
        """What `convolve_prepared` takes: the kernel, and its spectrum if it is to have one."""
        kernel = kernel.astype(self.activations)
        is_winograd = self._route(kernel, strides) == "winograd"
        return kernel, winograd.prepare(kernel, self.precision) if is_winograd else None

    def convolve_prepared(
        self, x: Images, prepared: Prepared, pool: bool, strides: Strides, finish: Callable
    ) -> Images:
        """`convolve` for inference. `finish` is elementwise, and is applied while in cache."""
        kernel, spectrum = prepared
        if spectrum is None:
            return finish(self.convolve(x, kernel, pool, strides))
        # In bfloat16 the routes round so differently that a score would depend on its batch.
        if x.size // x.shape[3] < _FEW_PIXELS and self.precision != "bfloat16":
            return finish(self.convolve(x, kernel, pool, strides, "patches"))
        convolve = on_each_device(lambda x, k: winograd.conv_prepared(x, k, pool, finish))
        return convolve(x, spectrum)

    def product(self, formula: str, a: Array, b: Array) -> Array:
        """`einsum` of inputs in this precision, with a result that is at least float32."""
        return product(formula, a.astype(self.precision), b.astype(self.precision))


def convolve_directly(x: Images, kernel: Kernel, strides: Strides, padding: Any) -> Images:
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(
        x, kernel, strides, padding, dimension_numbers=layout, precision=exactly(x)
    )


def on_each_device(function: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
    """Has each device run `function(rows, shared)` on its own rows of the batch.

    XLA divides a convolution among devices by itself, but not a loop over strips or images.
    """
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.size <= 1 or mesh.manual_axes:
        return function
    rows, shared = PartitionSpec(DATA_AXIS), PartitionSpec()
    return jax.shard_map(function, in_specs=(rows, shared), out_specs=rows, check_vma=False)
