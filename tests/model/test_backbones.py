"""Every kind of backbone, side by side in one small network, through everything that uses one."""

import dataclasses

import jax
import numpy as np
import onnx
import pytest
import torch
from flax import nnx

import maskpad_jax
from maskpad_jax import pretrained
from maskpad_jax.errors import InputError
from maskpad_jax.faces.crops import Preprocessing
from maskpad_jax.inference.jax_scorer import JaxScorer, fold
from maskpad_jax.inference.onnx_scorer import OnnxScorer
from maskpad_jax.interop import crosscheck, onnx_export, tensors, torch_traces
from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.backbones import registry
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.network import DualStream, initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.workflows.crosscheck import jax_trace
from tests import support
from tests.model import tiny_backbones

SIZE = 30  # which is no whole number of patches, or of strides
BUILT_IN = Architecture(streams=("tiny_resnet", "tiny_dino"), pooled_blocks=(1, 2), width=2)
MIXED = dataclasses.replace(BUILT_IN, streams=("tiny_dino", "strided", "tiny_resnet"))
CROPS = support.noise(3, SIZE, SIZE)


def model_of(architecture):
    weights = initial_weights(architecture, 0)
    return Model(architecture, weights, Preprocessing(SIZE, "none"), threshold=0.5)


def logits(model, compute=Compute()):  # noqa: B008
    scorer = JaxScorer(model.architecture, model.weights, compute, devices.lone_mesh())
    return scorer.score(CROPS[:2]).logits[model.architecture.deciding_head]


@pytest.fixture(scope="module")
def mixed():
    return model_of(MIXED)


def test_training_and_inference_equal_the_pytorch_twins_in_float64():
    weights, batches = initial_weights(BUILT_IN, 0), crosscheck.random_batches(3, 4, SIZE, 3)
    ours = jax_trace(BUILT_IN, weights, Compute("lax", "float64"), batches, 3)
    exact = torch_traces.torch_trace(BUILT_IN, weights, "float64", batches, 3)
    assert crosscheck.Check.of("", "float64", ours, exact).first_failure is None


def test_the_cpu_s_kernels_and_bfloat16_round_differently_and_no_more(mixed):
    exact = logits(mixed)
    assert crosscheck.relative_error(logits(mixed, Compute("winograd")), exact) < 1e-5
    assert 1e-5 < crosscheck.relative_error(logits(mixed, Compute("lax", "bfloat16")), exact) < 5e-2


def test_the_export_scores_any_batch_as_jax_does_and_needs_no_jax(mixed, tmp_path):
    onnx_export.write(mixed, file := tmp_path / "m.onnx")
    many = OnnxScorer(str(file)).score(np.tile(CROPS[:2], (5, 1, 1, 1))).logits["concat"]
    np.testing.assert_allclose(many, np.tile(logits(mixed), (5, 1)), atol=1e-5)
    assert {"LayerNormalization", "Softmax"} <= {n.op_type for n in onnx.load(file).graph.node}
    support.python(
        "import sys; sys.modules['jax'] = None\n"
        "import numpy as np; from maskpad_jax.inference.onnx_scorer import OnnxScorer\n"
        f"scored = OnnxScorer('{file}').score(np.zeros((1, {SIZE}, {SIZE}, 3), np.uint8))\n"
        "assert 0 < scored.scores['concat_probability'][0] < 1"
    )


def test_the_paper_s_export_has_a_convolution_a_block_and_one_transpose():
    operators = [node.op_type for node in onnx_export.build(support.tiny_model()).graph.node]
    assert [operators.count(name) for name in ("Conv", "Transpose", "Celu")] == [16, 1, 0]


class Assorted(nnx.Module):
    """Flax's own layers, and operations that no built-in backbone uses."""

    def __init__(self, rngs):
        self.conv = nnx.Conv(3, 6, (3, 3), feature_group_count=3, kernel_dilation=2, rngs=rngs)
        self.norm, self.linear = nnx.LayerNorm(6, rngs=rngs), nnx.Linear(6, 4, rngs=rngs)

    def __call__(self, x, mask):
        x = jax.numpy.pad(x[:, 1::2, 2:], ((0, 0), (1, 2), (0, 1), (0, 0)))
        x = nnx.avg_pool(nnx.leaky_relu(self.norm(self.conv(x))), (2, 2), strides=(2, 2))
        x = x * nnx.sigmoid(x.mean((1, 2), keepdims=True))
        return nnx.gelu(self.linear(nnx.elu(x)))


def register(name, make_block):
    maskpad_jax.register_backbone(
        name, lambda _settings, _compute, rngs: maskpad_jax.Backbone({"only": make_block(rngs)}, 4)
    )
    return Architecture(streams=(name,))


def test_ordinary_flax_layers_export(tmp_path):
    model = model_of(register("assorted", Assorted))
    onnx_export.write(model, file := tmp_path / "m.onnx")
    got = OnnxScorer(str(file)).score(CROPS).logits["assorted"]
    with jax.default_matmul_precision("highest"):  # On a GPU, Flax's layers default to TF32.
        np.testing.assert_allclose(got[:2], logits(model), atol=1e-6)


def test_an_operation_without_a_rule_is_named():
    class Sorted(Assorted):
        def __call__(self, x, mask):
            return super().__call__(x, mask).sort()

    with pytest.raises(InputError, match="uses the operation `sort`"):
        onnx_export.build(model_of(register("sorted", Sorted)))


def test_a_backbone_with_random_state_is_refused():
    with pytest.raises(InputError, match="no random state"):
        DualStream(register("dropping", lambda rngs: nnx.Dropout(0.5, rngs=rngs)), Compute())


def test_to_pytorch_and_back_loses_nothing(mixed, tmp_path):
    mixed.save(tmp_path / "a.safetensors")
    support.succeed("convert", tmp_path / "a.safetensors", tmp_path / "m.pt")
    support.succeed("convert", tmp_path / "m.pt", tmp_path / "b.safetensors")
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()


def test_a_user_s_twin_takes_the_backbone_s_weights_and_is_asked_for_if_missing():
    class Twin(torch.nn.Module):
        def __init__(self, _settings):
            super().__init__()
            self.only = torch.nn.Conv2d(3, 4, 3, padding=1)

        def forward(self, x):
            return self.only(x).mean((2, 3))

    class Plain(nnx.Conv):
        def __call__(self, x, mask):
            return super().__call__(x)

    model = model_of(register("plain", lambda rngs: Plain(3, 4, (3, 3), rngs=rngs)))
    with pytest.raises(InputError, match="plain has no PyTorch twin"):
        tensors.to_reference(model.architecture, model.weights)
    registry._entries["twinned"] = registry.find("plain")._replace(twin=Twin)
    model = model_of(Architecture(streams=("twinned",)))
    network = tensors.to_reference(model.architecture, model.weights).eval()
    theirs = network(tensors.reference_input(model.architecture, CROPS[:2]))["twinned"]
    np.testing.assert_allclose(logits(model), theirs.detach(), atol=1e-6)


def test_a_model_file_causes_no_import_and_no_download(mixed, tmp_path, maskpad, monkeypatch):
    monkeypatch.setattr(pretrained.Pretrained, "path", lambda _: 1 / 0)
    DualStream(Architecture(streams=("dinov2_small", "resnet50")), Compute())
    mixed.save(file := tmp_path / "m.safetensors")
    (tmp_path / "strided.py").write_text(tiny_backbones.EXAMPLE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(registry._entries, "strided")
    fold.clear_cache()  # A new process would have nothing compiled.
    status, _, err = maskpad("predict", file, picture := support.save(tmp_path / "a.png"))
    assert status == 2 and "no backbone 'strided'" in err and "--backbones" in err
    registry.run_registrations(str(tmp_path / "strided.py"))
    assert maskpad_jax.load(file).predict(picture).score is not None


@pytest.mark.parametrize(("change", "message"), [
    ({"pooled_blocks": (13,)}, "pooled_blocks is 13; it must be from 1 to 12"),
    ({"streams": ("cdc", "cdc")}, "each once"),
    ({"streams": ("concat",)}, "cannot be one of model.streams"),
    ({"width": 3}, "do not fit the network at"),
])  # fmt: skip
def test_a_network_that_cannot_be_built_says_why(mixed, change, message):
    with pytest.raises(InputError, match=message):
        DualStream(dataclasses.replace(MIXED, **change), Compute(), mixed.weights)
