"""Scoring a trained model on a dataset, with the model's own preprocessing."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etils import epath

from maskpad_jax.data import building, selection
from maskpad_jax.data.records import Dataset
from maskpad_jax.evaluation.results import Results
from maskpad_jax.files import run_folder, storage, tables
from maskpad_jax.files.errors import InputError
from maskpad_jax.files.jobs import log
from maskpad_jax.model.kernels import Compute
from maskpad_jax.model.model_file import Model

_SCORED = ("dev", "test")


@dataclasses.dataclass(frozen=True)
class Calibration:
    apcer: float | None = None  # None means at the EER.


def evaluate(
    source: storage.PathLike,
    config: Mapping[str, Any],
    folder: epath.Path,
    detector: str | None = None,
    calibration: Calibration | None = None,
) -> tuple[Model, Dataset, Results]:
    """Writes the scores and metrics to `folder`, and with `calibration` a new model file too."""
    model = Model.load(source)
    run_folder.refuse_a_run(folder)
    if calibration and (folder / run_folder.MODEL).exists():
        raise InputError(f"{folder} already holds a model file. Choose another --workdir.")
    if calibration:
        model = dataclasses.replace(model, threshold=None)
    else:
        model.require_threshold()
    settings = dataclasses.replace(
        building.DataSettings(**config["data"]),
        image_size=model.preprocessing.image_size,
        crop_scale=model.preprocessing.crop_scale,
        detector=model.preprocessing.choose_detector(detector),
    )
    run = run_folder.config_of(source)
    dataset = _open(settings, run, all_test=not calibration)
    selection.list_unreadable(dataset)
    if calibration and "dev" not in dataset.splits:
        raise InputError("Calibration needs a dev split, and this dataset has none.")
    compute = Compute.choose(config["model"]["conv"], config["model"]["precision"])
    results = Results.measure(model, compute, dataset, calibration.apcer if calibration else None)
    if not (run and dataset.digests().items() <= storage.read_json(run)["dataset"].items()):
        results.metrics["notes"].append(
            "We cannot tell if the model was trained on any of these people. If it was, the "
            "results are flattered."
        )
    if calibration:
        model = dataclasses.replace(
            model, threshold=results.metrics["threshold"], preprocessing=settings.preprocessing
        )
        model.save(folder / run_folder.MODEL)
        log.info(f"Wrote the calibrated model to {folder / run_folder.MODEL}")
    results.write(folder)
    return model, dataset, results


def _open(settings: building.DataSettings, run: epath.Path | None, all_test: bool) -> Dataset:
    """Data without a split is all test, or half dev. A run's own is divided as it was in training.

    `run` is its `config.json`. Its data is known by its root or, once moved, by its dev paths.
    """
    if not (run and settings.root and storage.read_json(run)["data"]["root"] == settings.root):
        dataset = Dataset.open(building.build(settings, _SCORED, all_test), _SCORED)
        scores = run and run.parent / run_folder.SCORES["dev"]
        if not (scores and scores.exists() and dataset.was_unsplit):
            return dataset
        paths = {path for split in dataset.splits.values() for path in split.path}
        if not paths.issuperset(tables.read_table(scores, ["path"])["path"]):
            return dataset
    return Dataset.open(building.build(settings), _SCORED)
