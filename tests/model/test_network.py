import dataclasses
import json
import re

import jax
import numpy as np
import pytest
import safetensors.numpy
import torch

from maskpad_jax.errors import InputError
from maskpad_jax.inference.jax_scorer import JaxScorer
from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.network import DualStream, initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.training.step import Step
from tests import support
from tests.support import TINY


def test_a_stream_has_resnet9_s_weights_drawn_as_pytorch_draws_them():
    weights = initial_weights(Architecture(), 0)
    assert sum(w.size for name, w in weights.items() if "cdc" in name and w.ndim == 4) == 6_563_520
    ours, theirs = (
        weights["streams.cdc.blocks.down2.conv.kernel"],
        torch.nn.Conv2d(128, 256, 3).weight.detach(),
    )
    np.testing.assert_allclose([ours.std(), ours.max()], [theirs.std(), theirs.max()], rtol=0.01)


def test_global_pooling_shares_a_tie_as_the_reference_does():
    network = DualStream(TINY, Compute(), support.lively_weights(TINY))
    maps = np.random.default_rng(0).integers(0, 2, (2, 3, 3, 16)).astype(np.float32)
    ours = jax.grad(lambda m: network.streams["cdc"].pool({"final": m}).sum())(maps)
    theirs = torch.tensor(maps, requires_grad=True)
    theirs.amax((1, 2)).sum().backward()
    np.testing.assert_allclose(ours, theirs.grad, rtol=1e-6)


def test_dropout_drops_its_share_and_keeps_the_mean():
    ones = np.ones((500, 16), np.float32)
    _, features = DualStream(TINY, Compute()).classify(
        {"vanilla": ones, "cdc": ones}, jax.random.key(0)
    )
    assert set(np.unique(features)) == {0, 1.25} and abs((features == 0).mean() - 0.2) < 0.01


@pytest.mark.parametrize("compute", [Compute("winograd"), Compute("lax", "bfloat16")])
def test_black_and_white_frames_get_finite_float32_scores(compute):
    crops = np.zeros((2, support.SIZE, support.SIZE, 3), np.uint8)
    crops[1] = 255
    scores = (
        JaxScorer(TINY, support.lively_weights(TINY), compute, devices.data_mesh())
        .score(crops)
        .scores
    )
    assert len(scores) == 6 and all(
        s.dtype == np.float32 and ((s >= 0) & (s <= 1)).all() for s in scores.values()
    )


@pytest.mark.parametrize("conv", ["lax", "winograd"])
def test_float32_is_not_narrowed_on_a_tpu(conv):
    step = Step(TINY, Compute(conv))
    state = step.start(support.lively_weights(TINY))
    batch = support.noise(2, 8, 8), np.zeros(2, np.int32), np.ones(2, bool)
    text = jax.export.export(jax.jit(step), platforms=["tpu"])(state, batch, 1e-3).mlir_module()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert products and all("HIGHEST" in product for product in products)


def test_a_damaged_or_newer_model_file_is_explained(tmp_path):
    model, file = support.tiny_model(), tmp_path / "m.safetensors"
    model.save(file)
    whole = file.read_bytes()
    assert dataclasses.replace(Model.load(file), weights={}) == dataclasses.replace(
        model, weights={}
    )
    newer = {"maskpad": json.dumps({"format_version": 3})}
    for content, message in [
        (whole[:-9], "damaged"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
        (safetensors.numpy.save(model.weights), "not a maskpad model"),
        (safetensors.numpy.save(model.weights, newer), "format version 3.*Upgrade"),
    ]:
        file.write_bytes(content)
        with pytest.raises(InputError, match=message):
            Model.load(file)
