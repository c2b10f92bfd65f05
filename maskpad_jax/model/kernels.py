"""The 3x3 convolution and its pooling, by the route that is fastest on each platform."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array, lax
from jax.sharding import PartitionSpec

from maskpad_jax.files.errors import require_choice
from maskpad_jax.model import winograd

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Images, Kernel

DATA_AXIS = "data"


@dataclasses.dataclass(frozen=True)
class Compute:
    """How the network is computed. No choice here changes what it computes."""

    conv: str = "lax"
    precision: str = "float32"  # of the activations; weights and statistics are never narrower

    @classmethod
    def choose(cls, conv: str = "auto", precision: str = "auto", platform: str = "") -> Compute:
        """Winograd in float32 on a CPU; the vendor's convolution in bfloat16 elsewhere."""
        require_choice("model.conv", conv, ("auto", "lax", "winograd"))
        require_choice("model.precision", precision, ("auto", "float32", "bfloat16"))
        on_cpu = (platform or jax.default_backend()) == "cpu"
        if precision == "auto":
            precision = "float32" if on_cpu or conv == "winograd" else "bfloat16"
        if conv == "auto":
            conv = "winograd" if on_cpu and precision == "float32" else "lax"
        if conv == "winograd":  # Its transforms would lose two of bfloat16's three digits.
            require_choice("With Winograd, model.precision", precision, ("float32",))
        return cls(conv, precision)

    def prepare(self, kernel: Kernel) -> Array:
        """The kernel in the form that `convolve_prepared` takes."""
        kernel = kernel.astype(self.precision)
        if self.conv == "lax":
            return kernel
        if (
            kernel.shape[2] <= 3
        ):  # With so few channels, Winograd's transforms outweigh its savings.
            return kernel.reshape(-1, kernel.shape[3])
        return winograd.transform_kernel(kernel)

    def convolve(self, x: Images, kernel: Kernel, pool: bool) -> Images:
        """Convolves with zero padding, and then max-pools by 2x2 if asked."""

        def run(x: Images, kernel: Kernel) -> Images:
            return self.convolve_prepared(x, self.prepare(kernel), pool)

        return self.on_each_device(run)(x, kernel)

    def convolve_prepared(
        self, x: Images, kernel: Array, pool: bool, finish: Callable[[Array], Array] | None = None
    ) -> Images:
        """`finish` is an elementwise function to apply while the result is still in cache."""
        if kernel.ndim == 3:
            return (
                winograd.convolve(x, kernel, pool, finish)[0]
                if finish
                else winograd.conv(x, kernel, pool)
            )
        if kernel.ndim == 2:
            y = _product(_patches(x), kernel).reshape(*x.shape[:3], -1)
        else:
            # Without HIGHEST, float32 means bfloat16 on a TPU and TF32 on a GPU.
            exact = None if x.dtype == jnp.bfloat16 else lax.Precision.HIGHEST
            y = lax.conv_general_dilated(
                x,
                kernel,
                (1, 1),
                "SAME",
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                precision=exact,
            )
        y = nnx.max_pool(y, (2, 2), strides=(2, 2)) if pool else y
        return finish(y) if finish else y

    def on_each_device(self, function: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
        """Has each device run `function(rows, shared)` on its own rows of the batch.

        XLA divides a convolution among devices by itself, but not a loop over strips or images.
        """
        mesh = jax.sharding.get_abstract_mesh()
        if self.conv == "lax" or mesh.size <= 1 or mesh.manual_axes:
            return function
        rows, shared = PartitionSpec(DATA_AXIS), PartitionSpec()
        return jax.shard_map(function, in_specs=(rows, shared), out_specs=rows, check_vma=False)


def _patches(x: Images) -> Array:
    _, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    shifted = [x[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    return jnp.concatenate(shifted, -1).reshape(-1, 9 * channels)


@jax.custom_vjp
def _product(patches: Array, kernel: Array) -> Array:
    """`patches @ kernel`. For its gradient XLA would transpose the larger operand, not this one."""
    return patches @ kernel


def _product_backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    patches, kernel = saved
    return dy @ kernel.T, lax.optimization_barrier(patches.T) @ dy


_product.defvjp(lambda patches, kernel: (patches @ kernel, (patches, kernel)), _product_backward)
