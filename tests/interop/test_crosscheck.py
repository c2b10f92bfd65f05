import dataclasses

import numpy as np
import pytest

from maskpad_jax.inference import jax_scorer
from maskpad_jax.interop import crosscheck, torch_traces
from maskpad_jax.interop.crosscheck import Check
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.network import initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.workflows.crosscheck import jax_trace
from tests import support
from tests.support import TINY

BATCHES = crosscheck.random_batches(20, 4, support.SIZE, 3)


def check(ours, theirs, our_weights, their_weights, steps=0):
    got = jax_trace(ours, our_weights, Compute("lax", "float64"), BATCHES, steps)
    return Check.of(
        "",
        "float64",
        got,
        torch_traces.torch_trace(theirs, their_weights, "float64", BATCHES, steps),
    )


@pytest.mark.parametrize("architecture", [
    *(dataclasses.replace(TINY, theta=theta) for theta in (0, 0.7, 1)),
    dataclasses.replace(TINY, streams=("cdc",), channel_order="bgr", input_mean=(1, 2, 3)),
], ids=["theta 0", "theta 0.7", "theta 1", "one BGR stream"])  # fmt: skip
def test_in_float64_everything_agrees_through_20_steps(architecture):
    weights = support.lively_weights(architecture)
    rows = check(architecture, architecture, weights, weights, 20).rows
    assert {row.quantity for row in rows} == {
        "output",
        "loss",
        "statistic",
        "gradient",
        "inference",
        "after Adam",
    }
    assert max(row.error for row in rows) < 1e-9


@pytest.mark.slow
def test_the_fast_cpu_path_at_full_size_is_as_good_as_pytorch_s_float32():
    arch, batches = Architecture(), crosscheck.random_batches(1, 2, 224, 3)
    weights = initial_weights(arch, 0)
    theirs = (
        torch_traces.torch_trace(arch, weights, precision, batches, 0)
        for precision in ("float64", "float32")
    )
    rows = Check.of(
        "", "float32", jax_trace(arch, weights, Compute("winograd"), batches, 0), *theirs
    ).rows
    assert max(row.error for row in rows if row.quantity != "gradient") < 1e-4
    gradients = [row for row in rows if row.quantity == "gradient"]
    assert max(row.error for row in gradients) < 10 * max(row.reference_error for row in gradients)


@pytest.mark.parametrize(("change", "transposed", "layer"), [
    ({"theta": 0.7}, "", "cdc.stem"),
    ({"norm_epsilon": 1e-3}, "", "vanilla.stem"),
    ({}, "streams.cdc.blocks.res1b.conv.kernel", "cdc.res1b"),
])  # fmt: skip
def test_a_planted_fault_is_caught_at_its_layer(change, transposed, layer):
    weights = support.lively_weights(TINY)
    planted = {name: w.swapaxes(0, 1) if name == transposed else w for name, w in weights.items()}
    assert (
        check(TINY, dataclasses.replace(TINY, **change), planted, weights).first_failure
        == f"{layer} (output)"
    )


def test_the_command_passes_on_a_trained_model_and_fails_on_a_wrong_reference(
    run, maskpad, monkeypatch
):
    flags = "crosscheck", run, "--config.model.conv=lax"
    status, out, _ = maskpad(*flags)
    assert (
        status == 0
        and "Everything agrees" in out
        and "float32, lax convolutions, 16 px, on cpu" in out
    )
    monkeypatch.setattr(torch_traces.reference, "tempered", torch_traces.reference.probability)
    status, out, _ = maskpad(*flags)
    assert status == 1 and "first at score.tempered" in out


def test_without_pytorch_every_device_is_checked_against_the_cpu_in_float64(run):
    out = support.python(
        "import sys; sys.modules['torch'] = None; from maskpad_jax.cli.main import main; "
        f"sys.exit(main(['crosscheck', '{run}', '--config.model.precision=bfloat16']))",
        JAX_NUM_CPU_DEVICES="4",
        JAX_PLATFORMS="cpu",
    )
    assert "bfloat16, winograd convolutions, 16 px, on 4 x cpu" in out and "PyTorch" not in out
    assert "float32, winograd convolutions, 16 px, on 4 x cpu" in out
    assert "Everything agrees. The reference was JAX on the CPU." in out


def test_against_the_cpu_a_faulty_device_is_caught_at_its_layer(run, maskpad, monkeypatch):
    convolve = Compute.convolve

    def faulty(self, x, kernel, *rest, **options):
        is_hit = self.precision != "float64" and kernel.shape[2] == 3
        return convolve(self, x, kernel[::-1] if is_hit else kernel, *rest, **options)

    monkeypatch.setattr(Compute, "convolve", faulty)
    monkeypatch.setattr(jax_scorer, "sharded", jax_scorer.sharded.__wrapped__)  # Keep no fault.
    status, out, _ = maskpad("crosscheck", run, "--reference=jax", "--config.model.conv=lax")
    assert status == 1 and "first at vanilla.stem (output)" in out


def test_a_mean_near_zero_may_be_as_far_off_as_the_reference_s_but_an_output_may_not():
    def agrees(quantity, ours, theirs):
        each = ({(quantity, "stem"): np.array([value])} for value in (ours, 1.0, theirs))
        return Check.of("", "bfloat16", *each).first_failure is None

    assert agrees("statistic", 1.4, 0.7)
    assert not agrees("statistic", 1.4, 1.001) and not agrees("output", 1.4, 0.7)
