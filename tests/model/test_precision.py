import types

import pytest

from maskpad_jax.model.ops import products
from maskpad_jax.model.ops.kernels import Compute


def device(platform, **facts):
    return types.SimpleNamespace(platform=platform, **facts)


@pytest.mark.parametrize(("cpuinfo", "expected"), [
    ("vendor_id : AuthenticAMD\nflags : avx2 avx512f avx512_bf16", "bfloat16"),  # Zen 4
    ("vendor_id : AuthenticAMD\nflags : avx2", "float32"),  # Zen 3
    ("vendor_id : GenuineIntel\nflags : avx512f avx512_bf16", "float32"),  # Cooper Lake
    ("vendor_id : GenuineIntel\nflags : avx512_bf16 amx_bf16", "bfloat16"),  # Sapphire Rapids
    ("Features : asimd bf16", "float32"),  # Arm, which we have not measured
    (None, "float32"),  # macOS
])  # fmt: skip
def test_a_cpu_trains_in_bfloat16_if_it_is_quick_but_predicts_in_float32(
    cpuinfo, expected, monkeypatch, tmp_path
):
    monkeypatch.setattr(products, "CPUINFO", tmp_path / "cpuinfo")
    if cpuinfo:
        products.CPUINFO.write_text(cpuinfo)
    cpu = device("cpu")
    assert Compute.choose(device=cpu, training=True) == Compute("winograd", expected)
    assert Compute.choose("lax", device=cpu, training=True) == Compute("lax", "float32")
    assert Compute.choose(device=cpu) == Compute("winograd", "float32")
    assert Compute.choose(precision="bfloat16", device=cpu) == Compute("winograd", "bfloat16")


@pytest.mark.parametrize(("accelerator", "expected"), [
    (device("gpu", compute_capability="7.0"), "float32"),  # V100
    (device("gpu", compute_capability="7.5"), "float32"),  # T4
    (device("gpu", compute_capability="8.0"), "bfloat16"),  # A100
    (device("gpu", compute_capability="10.0"), "bfloat16"),
    (device("gpu", compute_capability="gfx942"), "bfloat16"),
    (device("tpu"), "bfloat16"),
])  # fmt: skip
def test_an_accelerator_gets_a_precision_that_it_has(accelerator, expected):
    for training in (True, False):
        assert Compute.choose(device=accelerator, training=training) == Compute("lax", expected)
