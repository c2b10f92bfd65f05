"""An ONNX export is the model that it came from, wherever a model is taken."""

import dataclasses
import shutil

import numpy as np
import onnx
import pytest

import maskpad_jax
from maskpad_jax import pretrained
from maskpad_jax.decision import Limits
from maskpad_jax.errors import InputError
from maskpad_jax.interop import onnx_export
from maskpad_jax.model.model_file import Model
from maskpad_jax.report import model_pages
from tests import support
from tests.support import noise
from tests.test_docs import blocks


@pytest.fixture(scope="module")
def export(run, tmp_path_factory):
    onnx_export.write(Model.load(run), file := tmp_path_factory.mktemp("export") / "m.onnx")
    return file


def with_metadata(export, file, metadata):
    onnx.helper.set_model_props(proto := onnx.load(export), metadata)
    onnx.save(proto, file)
    return file


def test_it_gives_the_run_s_rows_without_jax(run, export, photos, tmp_path, maskpad):
    inputs = [
        str(photos / "dev"),
        str(support.save(tmp_path / "small.png", noise(9, 9))),
        str(support.save_video(tmp_path / "v.mp4", noise(12, 32, 32))),
    ]
    arguments = ["predict", str(export), *inputs, f"--annotate={tmp_path}/drawn"]
    got = support.python(
        "import sys; sys.modules['jax'] = None\nfrom maskpad_jax.cli.main import main\n"
        f"import maskpad_jax.workflows.serve; sys.exit(main({arguments}))"
    )
    expected = maskpad("predict", run, *inputs)[1]
    ours, theirs = ([row | {"score": 0} for row in support.rows(text)] for text in (got, expected))
    assert ours == theirs and "undecided" in got
    np.testing.assert_allclose(*(support.column(t, "score") for t in (got, expected)), atol=1e-5)
    assert maskpad_jax.load(export).model.description() == Model.load(run).description()


def test_evaluate_gives_the_run_s_scores_and_calibrates_into_an_export(
    run, export, photos, tmp_path
):
    flags = "--config=small", f"--config.data.root={photos}", f"--workdir={tmp_path}"
    support.succeed("evaluate", export, *flags, "--apcer=0.6")
    np.testing.assert_allclose(
        *(support.column(f / "scores/test.csv", "score") for f in (tmp_path, run)), atol=1e-5
    )
    threshold = maskpad_jax.load(tmp_path / "model.onnx").threshold
    assert threshold == support.metrics(tmp_path)["threshold"] != Model.load(run).threshold
    metadata = {
        entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props
    }
    assert float(metadata["threshold"]) == threshold and (tmp_path / "report.html").exists()


def test_it_is_evaluated_where_jax_would_score_in_bfloat16(export, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(model_pages, "publish", lambda *_: None)
    flags = "--config=small", f"--config.data.root={photos}", f"--workdir={tmp_path}"
    support.succeed("evaluate", export, *flags, "--config.model.precision=bfloat16")
    assert support.metrics(tmp_path)["threshold"] == maskpad_jax.load(export).threshold


def test_it_is_not_tested_on_those_it_was_trained_on(
    export, photos, tmp_path, maskpad, monkeypatch
):
    monkeypatch.setattr(model_pages, "publish", lambda *_: None)
    flags = "--config=small", f"--config.data.root={photos}/train", f"--workdir={tmp_path}"
    assert "No one is left to test on" in maskpad("evaluate", export, *flags)[2]


def test_version_0_1_0_s_metadata_loads_with_the_fixed_limits(export, tmp_path):
    released = {
        "threshold": "0.25", "image_size": "16", "detector": "none", "crop_scale": "1.5",
        "score": "probability", "classes": '["live", "resin", "transparent"]', "verified": "true",
    }  # fmt: skip
    old = maskpad_jax.load(with_metadata(export, tmp_path / "old.onnx", released))
    assert old.predict(noise(20, 20)).score == maskpad_jax.load(export).predict(noise(20, 20)).score
    assert dataclasses.astuple(old.thresholds) == (0.25, 0.25)
    assert "15 px, where 16 are needed" in old.predict(noise(15, 15)).problem


@pytest.mark.parametrize(("limits", "decision"), [
    (Limits(32, 1.2, 1.45), "live"),
    (Limits(400, 1.2, 1.45), "undecided"),
    (Limits(32, 1.45, 2), "undecided"),
    (Limits(32, 0, 1.2), "undecided"),
])  # fmt: skip
def test_the_manual_s_program_applies_the_limits(
    export, portrait, tmp_path, monkeypatch, limits, decision
):
    monkeypatch.chdir(tmp_path)
    support.save(tmp_path / "photo.png", portrait[:370, 170:])
    shutil.copy(pretrained.YUNET.path(), tmp_path)
    model = maskpad_jax.load(export).model
    crop = dataclasses.replace(model.preprocessing, detector="yunet", crop_scale=1.5)
    dataclasses.replace(model, preprocessing=crop, limits=limits, threshold=0.0).save("model.onnx")
    (program,) = (b for _, b in blocks(support.ROOT / "docs/predict.md") if "onnxruntime" in b)
    exec(program, names := {})
    assert (
        names["decision"]
        == maskpad_jax.load("model.onnx").predict("photo.png").decision
        == decision
    )


def test_what_an_export_cannot_do_or_be_is_said(export, tmp_path, maskpad):
    (tmp_path / "cut.onnx").write_bytes(export.read_bytes()[:999])
    with_metadata(export, tmp_path / "theirs.onnx", {})
    for name, problem in (
        ("cut", "damaged"),
        ("theirs", "lacks the metadata"),
        ("gone", "no model"),
    ):
        with pytest.raises(InputError, match=problem):
            maskpad_jax.load(tmp_path / f"{name}.onnx")
    assert "gradients" in maskpad("predict", export, "a.png", f"--explain={tmp_path}")[2]
    assert "is an export" in maskpad("convert", export, tmp_path / "m.safetensors")[2]
