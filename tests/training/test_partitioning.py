"""Every backbone's step over eight devices lowers for accelerators, and gathers no batch."""

import functools
import json
import re

import jax
import numpy as np
import pytest

import maskpad_jax
from maskpad_jax.config import Config
from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.network import initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.training.step import Step
from tests import support
from tests.model import tiny_backbones

ROWS, SIZE = 40, 28
PRETRAINED = ("tiny_resnet", "tiny_bottleneck", "tiny_dino")
# The streams, and `train.tuned_blocks`. With "features", the batch holds those in place of crops.
CASES = {
    "the paper's and a user's": (("vanilla", "cdc", "strided"), None),
    "trained through": (PRETRAINED, None),
    "partly frozen": (PRETRAINED, 1),
    "frozen": (PRETRAINED, 0),
    "features": (PRETRAINED, 0),
}
COLLECTIVE = r" (all-gather|all-reduce|all-to-all|collective-\w+|reduce-scatter)(?:-start)?\("


def collectives(function, *arguments):
    """The kinds of traffic between devices in the partitioned program."""
    return sorted(set(re.findall(COLLECTIVE, function.lower(*arguments).compile().as_text())))


def describe(case):
    streams, tuned = CASES[case]
    arch = Architecture(streams=streams, width=2, pooled_blocks=(1, 2), standardise=tuned == 0)
    config = Config().updated({"data.image_size": SIZE, "train.tuned_blocks": tuned})
    step = Step(arch, Compute("lax", "bfloat16"), config)
    weights, inputs = initial_weights(arch, 0), support.noise(ROWS, SIZE, SIZE)
    if case == "features":
        inputs = {s: np.zeros((ROWS, len(weights[f"heads.{s}"])), np.float32) for s in streams}
    arguments = step.start(weights), (inputs, np.zeros(ROWS, np.int32), np.ones(ROWS, bool)), 1e-3
    function, found = step.sharded(devices.data_mesh()), {}
    for platform in ("tpu", "cuda"):
        exported = jax.export.export(function, platforms=[platform])(*arguments)
        text = re.sub(r"loc\(.*", "", exported.mlir_module())
        found[platform] = [exported.nr_devices, *re.findall("callback|xf64", text)]
    return found | {"collectives": collectives(function, *arguments)}


def describe_all():
    bottleneck = {"depths": (1, 1), "width": 4, "bottleneck": True, "source": None}
    maskpad_jax.register_backbone(
        "tiny_bottleneck", functools.partial(tiny_backbones.TinyResNet, **bottleneck)
    )
    mesh = devices.data_mesh()
    gather = jax.jit(
        lambda rows: rows + 1,
        in_shardings=devices.by_rows(mesh),
        out_shardings=devices.replicated(mesh),
    )
    found = {case: describe(case) for case in CASES}
    print(json.dumps(found | {"a planted gather": collectives(gather, np.zeros(ROWS))}))


@pytest.mark.slow
def test_every_step_lowers_for_tpu_and_cuda_and_only_sums_cross_devices():
    code = f"import {__name__} as tests; tests.describe_all()"
    found = json.loads(support.python(code, JAX_NUM_CPU_DEVICES="8", JAX_PLATFORMS="cpu"))
    assert found.pop("a planted gather") == ["all-gather"]
    assert found == {c: {"tpu": [8], "cuda": [8], "collectives": ["all-reduce"]} for c in CASES}
