"""Scoring a trained model on a dataset, with the model's own preprocessing."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etils import epath

from maskpad_jax.data import building, selection
from maskpad_jax.data.records import Dataset
from maskpad_jax.evaluation.results import Results
from maskpad_jax.files import run_folder, storage
from maskpad_jax.files.errors import InputError
from maskpad_jax.files.jobs import log
from maskpad_jax.model.kernels import Compute
from maskpad_jax.model.model_file import Model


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
    # Data that comes without a split is all test, or half dev when calibrating. If the model was
    # trained on it, it is divided as it was then.
    scored = ("dev", "test")
    if is_own_data := _was_trained_on(source, settings):
        built = building.build(settings)
    else:
        built = building.build(settings, scored, all_test=not calibration)
    dataset = Dataset.open(built, scored)
    selection.list_unreadable(dataset)
    if calibration and "dev" not in dataset.splits:
        raise InputError("Calibration needs a dev split, and this dataset has none.")
    compute = Compute.choose(config["model"]["conv"], config["model"]["precision"])
    results = Results.measure(model, compute, dataset, calibration.apcer if calibration else None)
    if not is_own_data:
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


def _was_trained_on(source: storage.PathLike, settings: building.DataSettings) -> bool:
    record = run_folder.config_of(source)
    if not (record and settings.root):
        return False
    return storage.read_json(record)["data"]["root"] == settings.root
