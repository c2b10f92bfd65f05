"""Cross-validation of the pretrained recipe, on a toy transformer, and comparing its folds."""

import re
import shutil

import numpy as np
import pytest

import maskpad_jax
from maskpad_jax import config_files
from maskpad_jax.configs import pretrained
from maskpad_jax.data import selection
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.interop import crosscheck, torch_traces
from maskpad_jax.io import storage
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.report import model_pages
from maskpad_jax.training.loop import Trainer
from maskpad_jax.training.recipe import Recipe
from maskpad_jax.workflows.crosscheck import jax_trace
from tests import support
from tests.model import tiny_backbones  # noqa: F401  It registers `tiny_dino`.

SPECIES = ("resin", "transparent")
TINY = {
    "data.detector": "none",
    "data.image_size": 28,
    "model.streams": "tiny_dino",
    "model.pooled_blocks": "1,2",
    "train.draws": 96,
    "train.epochs": 2,
}


def flags(photos):
    settings = TINY | {"data.root": photos}
    return [f"--config.{key}={value}" for key, value in settings.items()]


def command(photos, folder, column="label"):
    return (
        "crossval",
        "--config=pretrained",
        *flags(photos),
        f"--hold-out={column}",
        f"--workdir={folder}",
        "--seeds=2",
    )


@pytest.fixture(scope="module")
def folds(once, photos):
    return once("folds", lambda folder: support.succeed(*command(photos, folder)))


def test_each_species_is_all_of_one_fold_s_test_attacks_and_nowhere_else(folds):
    for held, other in (SPECIES, SPECIES[::-1]):
        dev, test = (support.rows(folds / f"{held}/seed-1/scores/{s}.csv") for s in ("dev", "test"))
        assert sorted(row["label"] for row in test) == ["live"] * 7 + [held] * 35
        assert {row["label"] for row in dev} == {"live", other}
        assert len(Model.load(folds / f"{held}/seed-1").seen.train.split()) == 42


def test_the_same_command_trains_nothing_again_and_gives_the_mean(folds, photos, tmp_path, maskpad):
    copy = shutil.copytree(folds, tmp_path / "folds")
    status, out, err = maskpad(*command(photos, copy))
    acers = [
        [support.metrics(folds / f"{s}/seed-{n}")["test"]["acer"] for s in SPECIES] for n in (0, 1)
    ]
    means = 100 * np.mean(acers, 1)
    assert status == 0 and err.count("is finished") == 4
    assert f"{means.mean():.2f} ± {means.std(ddof=1):.2f}" in re.search("(?m)^mean.*", out)[0]
    assert f"mean ACER {np.mean(acers):.2%}" in (copy / "report.html").read_text()
    assert "only label, subject" in maskpad(*command(photos, tmp_path / "b", "sensor"))[2]


def test_the_threshold_lies_between_dev_s_medians(folds):
    run = folds / "resin/seed-0"
    scores, labels = (
        support.column(run / "scores/dev.csv", "score"),
        [r["label"] for r in support.rows(run / "scores/dev.csv")],
    )
    odds, is_live = np.log(scores / (1 - scores)), np.array(labels) == "live"
    expected = 0.43 * np.median(odds[~is_live]) + 0.57 * np.median(odds[is_live])
    assert Model.load(run).threshold == pytest.approx(1 / (1 + np.exp(-expected)))


def test_training_on_features_is_training_through_the_frozen_stream(photos, tmp_path):
    config = config_files.load("pretrained", flags(photos))
    splits, weights = selection.prepare(config.data)[0].splits, []
    for shortcut in (True, False):
        recipe = Recipe(config)
        recipe.trains_only_heads &= shortcut
        data, folder = (
            TrainingSet.of(splits["train"], config),
            storage.locate(tmp_path / str(shortcut)),
        )
        trainer = Trainer(recipe, data, splits["dev"], folder)
        assert isinstance(trainer.batch(0)[0], dict) == shortcut
        weights.append(trainer.fit()["heads.tiny_dino"])
    np.testing.assert_allclose(*weights, atol=1e-5)


def test_a_standardised_model_equals_its_twin_and_converts(folds, tmp_path):
    model = Model.load(run := folds / "resin/seed-0")
    batches, arch = crosscheck.random_batches(1, 2, 28, 2), model.architecture
    ours = jax_trace(arch, model.weights, Compute("lax", "float64"), batches, 0)
    exact = torch_traces.torch_trace(arch, model.weights, "float64", batches, 0)
    assert crosscheck.Check.of("", "float64", ours, exact).first_failure is None
    for source, target in ((run, "m.pt"), (tmp_path / "m.pt", "m.safetensors"), (run, "m.onnx")):
        support.succeed("convert", source, tmp_path / target)
    assert (tmp_path / "m.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()


def test_python_trains_and_evaluates_as_the_command_does_and_compare_takes_all(
    folds, photos, tmp_path, maskpad, monkeypatch
):
    monkeypatch.setattr(model_pages, "publish", lambda *_: None)
    config = pretrained.get_config()
    config.update_from_flattened_dict(TINY | {"data.root": photos, "data.hold_out": "label=resin"})
    trained = maskpad_jax.train(config, tmp_path / "a")
    assert trained.test.acer == support.metrics(folds / "resin/seed-0")["test"]["acer"]
    config.data.hold_out = ""
    assert (
        maskpad_jax.evaluate(tmp_path / "a", config, tmp_path / "b").test.bpcer
        == trained.test.bpcer
    )
    rows = support.rows(maskpad("compare", folds, tmp_path / "b", "--format=csv")[1])
    assert [(row["recipe"], row["tested on"], row["seeds"]) for row in rows] == [
        ("pretrained", "photos, with label=resin held out", "2"),
        ("pretrained", "photos, with label=transparent held out", "2"),
        ("from Python", "photos", "1"),
    ]
