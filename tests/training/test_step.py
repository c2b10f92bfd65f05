import re

import jax
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from maskpad_jax.config import Config, TrainConfig
from maskpad_jax.inference import jax_scorer as scorer
from maskpad_jax.interop import reference
from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.network import initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.training import schedule, side_by_side
from maskpad_jax.training.step import Step
from tests import support
from tests.model import tiny_backbones  # noqa: F401


def step_on(count, conv, architecture, config):
    """One step at batch 36, with padding that would show if it leaked."""
    mesh = devices.data_mesh(jax.devices()[:count])
    rows, side = np.array(devices.own_rows(36, mesh)), config.data.image_size
    batch = support.noise(40, side, side)[rows], (rows % 3).astype(np.int32), rows < 36
    draw = support.lively_weights if architecture == support.TINY else initial_weights
    weights = {k: w.astype(float) for k, w in draw(architecture, 0).items()}
    step = Step(architecture, Compute(conv, "float64"), config)
    before = devices.put_copies(step.start(weights), mesh)
    state, loss = side_by_side.quickest(step, mesh)(before, devices.put_rows(batch, mesh), 1e-3)
    assert before.step.is_deleted()
    # After one step, Adam's moments are the gradient and its square, scaled.
    found = [loss, state.statistics, state.optimizer]
    if architecture != support.TINY:  # Whole runs on many devices check the paper's scores.
        scored = scorer.JaxScorer(architecture, weights, step.compute, mesh).score(batch[0][:8])
        found.append(scored.logits)
    return jax.device_get(found)


def check_device_counts():
    jax.config.update("jax_enable_x64", True)  # so that no rounding changes a pooling's winner
    mixed = Architecture(
        streams=("tiny_dino", "tiny_resnet", "strided"), width=2, pooled_blocks=(1,)
    )
    partly_frozen = Config().updated({"data.image_size": 14, "train.tuned_blocks": 1})
    for architecture, config, ways in (
        (support.TINY, Config().updated({"data.image_size": 8}), [(4, "winograd"), (8, "lax")]),
        (mixed, partly_frozen, [(8, "winograd")]),
    ):
        expected = jax.tree.leaves(step_on(1, "lax", architecture, config))
        for way in ways:
            found = jax.tree.leaves(step_on(*way, architecture, config))
            for got, wanted in zip(found, expected, strict=True):
                assert np.linalg.norm(got - wanted) <= 1e-10 * np.linalg.norm(wanted), way


def check_lowering():
    arch, mesh = Architecture(), devices.data_mesh()
    state, crops = (
        Step(arch, Compute()).start(initial_weights(arch, 0)),
        jax.ShapeDtypeStruct((40, 224, 224, 3), np.uint8),
    )
    for platform in ("tpu", "cuda"):
        compute = Compute("lax", "bfloat16")
        network = jax.eval_shape(lambda w, c=compute: scorer.fold(arch, c, w), state.weights)
        leaves, structure = jax.tree.flatten(network.streams["cdc"])
        stream = scorer.sharded(
            scorer.stream_step, (compute.precision, None), structure, devices.by_rows(mesh)
        )
        all_leaves, whole = jax.tree.flatten(network)
        heads = scorer.sharded(scorer.heads_step, (), whole, devices.replicated(mesh))
        maps = dict.fromkeys(arch.streams, jax.eval_shape(stream, leaves, crops))
        batch = crops, np.zeros(40, np.int32), np.ones(40, bool)
        # 16 layers. Training adds two gradients for each, but none for the picture.
        first = int(platform == "tpu")  # On a GPU, a stream's first layer is a matrix product.
        for function, arguments, count in (
            (Step(arch, compute).sharded(mesh), (state, batch, 1e-3), 14 * 3 + 4 * first),
            (stream, (leaves, crops), 7 + first),
            (heads, (all_leaves, maps), 0),
        ):
            exported = jax.export.export(function, platforms=[platform])(*arguments)
            text = exported.mlir_module()
            convolutions = re.findall(r"stablehlo\.convolution.*-> tensor<(\S+)>", text)
            assert exported.nr_devices == 8
            assert len(convolutions) == count and all(
                shape.endswith("bf16") for shape in convolutions
            )
            assert not re.search(
                r"callback|stablehlo\.while|manual_computation|xf64", re.sub(r"loc\(.*", "", text)
            )
            is_narrow = any(aval.dtype == jax.numpy.bfloat16 for aval in exported.out_avals)
            assert is_narrow == (function is stream)  # Scores and state stay in float32.


def on_eight_devices(check):
    support.python(
        f"import {__name__} as tests; tests.{check.__name__}()",
        JAX_NUM_CPU_DEVICES="8",
        JAX_PLATFORMS="cpu",
    )


def test_a_step_agrees_on_1_4_and_8_devices():
    on_eight_devices(check_device_counts)


def test_the_full_size_steps_lower_for_tpu_and_cuda_with_one_convolution_a_layer():
    on_eight_devices(check_lowering)


@given(st.lists(st.sampled_from([0, 0.1, 0.2, 0.3]), min_size=9, max_size=60))
def test_the_schedule_is_pytorch_s(acers):
    adam, plateau = reference.optimiser(torch.nn.Linear(1, 1))
    for acer in acers:
        plateau.step(acer)
    assert schedule.plateau_rate(acers, 6.7e-4, 10, 0.2) == adam.param_groups[0]["lr"]


def test_the_log_loss_breaks_a_tie_between_epochs_unless_the_last_is_kept():
    results = enumerate([(0.2, 0.1), (0.1, 0.5), (0.1, 0.4), (0.1, 0.6)], 1)
    history = [{"epoch": i, "dev_acer": a, "dev_log_loss": b} for i, (a, b) in results]
    assert schedule.best_epoch(TrainConfig(), history) == 3
    assert schedule.best_epoch(TrainConfig(keep_last=True), history) == 4
