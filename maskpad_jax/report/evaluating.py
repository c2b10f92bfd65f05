"""`maskpad evaluate`: a model's report on another dataset, or a run's own again."""

from collections.abc import Mapping, Sequence
from typing import Any

from maskpad_jax.data import building
from maskpad_jax.evaluation import other_data
from maskpad_jax.evaluation.results import Results
from maskpad_jax.files import run_folder, storage
from maskpad_jax.files.errors import InputError
from maskpad_jax.files.jobs import log
from maskpad_jax.report import publishing

_FINDS_THE_DATA = {
    "data.name", "data.root", "data.protocol", "data.live", "data.pattern", "data.detector",
}  # fmt: skip


def evaluate(
    source: storage.PathLike,
    config: Mapping[str, Any],
    changed: Sequence[str],
    workdir: str | None,
    detector: str | None,
    calibration: other_data.Calibration | None,
) -> Results:
    """`changed` names the settings that the user set, beyond choosing the config."""
    record = run_folder.config_of(source)
    in_place = record and storage.locate(workdir or record.parent) == record.parent
    if record and in_place and not (detector or calibration):
        for key in sorted(set(changed) - _FINDS_THE_DATA):
            log.warning(f"{key} changes no score here. To score again, give a new --workdir.")
        built = building.build(building.DataSettings(**config["data"]))
        return publishing.publish_run(record.parent, built)
    if not workdir:
        raise InputError("Say where the results go, with --workdir=DIR.")
    for key in sorted(set(changed) - _FINDS_THE_DATA - {"model.conv", "model.precision"}):
        log.warning(f"{key} is not used, because the model has settings of its own.")
    if not detector and "data.detector" in changed:
        detector = config["data"]["detector"]
    folder = storage.locate(workdir)
    model, dataset, results = other_data.evaluate(source, config, folder, detector, calibration)
    publishing.publish(folder, model, dataset, results)
    return results
