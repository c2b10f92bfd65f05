"""The files in a run folder."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from maskpad_jax.files import storage

CHECKPOINTS = "checkpoints"
CONFIG = "config.json"
FACES = "faces.html"
HISTORY = "history.csv"
METRICS = "metrics.json"
MODEL = "model.safetensors"
REPORT = "report.html"
SCORES = {"dev": "scores/dev.csv", "test": "scores/test.csv"}
SUBMISSION = "submission.txt"
TENSORBOARD = "tensorboard"


def config_of(model: storage.PathLike) -> epath.Path | None:
    """The `config.json` in a run folder, or beside its model file, if there is one."""
    path = storage.locate(model)
    file = (path.parent if path.name == MODEL else path) / CONFIG
    return file if file.parent.is_dir() and file.exists() else None


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config's values under keys such as `train.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        is_section = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat
