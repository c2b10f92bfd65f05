"""Matrix products that are as precise as their inputs, and no less, on every platform."""

import pathlib
import re
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

CPUINFO = pathlib.Path("/proc/cpuinfo")


def has_bfloat16(device: Any) -> bool:
    """Whether it multiplies bfloat16 faster than float32, and does not just imitate it."""
    if device.platform == "cpu":
        # AMD's AVX-512 doubles its rate. Intel's does not, so there it takes AMX.
        words = set(CPUINFO.read_text().split() if CPUINFO.exists() else ())
        return "amx_bf16" in words or {"AuthenticAMD", "avx512_bf16"} <= words
    capability = re.fullmatch(r"(\d+)\.\d+", getattr(device, "compute_capability", ""))
    return not capability or int(capability[1]) >= 8  # NVIDIA's, from the A100 on


def exactly(x: Array) -> lax.Precision | None:
    """Without HIGHEST, float32 means bfloat16 on a TPU and TF32 on a GPU."""
    return None if x.dtype == jnp.bfloat16 else lax.Precision.HIGHEST


def product(formula: str, a: Array, b: Array) -> Array:
    """`einsum`, with a result that is at least float32."""
    wide = jnp.promote_types(a.dtype, jnp.float32)
    return jnp.einsum(formula, a, b, precision=exactly(a), preferred_element_type=wide)
