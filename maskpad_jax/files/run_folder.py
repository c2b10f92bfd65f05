"""The files in a run folder."""

from etils import epath

from maskpad_jax.files import storage
from maskpad_jax.files.errors import InputError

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
TRIALS = "trials.json"  # in a sweep's folder


def config_of(model: storage.PathLike) -> epath.Path | None:
    """The `config.json` in a run folder, or beside its model file, if there is one."""
    path = storage.locate(model)
    file = (path.parent if path.name == MODEL else path) / CONFIG
    return file if file.parent.is_dir() and file.exists() else None


def refuse_a_run(folder: epath.Path) -> None:
    """For a command whose results have the same names as a run's."""
    if (folder / CONFIG).exists():
        raise InputError(
            f"{folder} is a run folder, whose results this would replace. Choose another --workdir."
        )
