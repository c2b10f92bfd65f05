"""`maskpad_jax.train` and `maskpad_jax.evaluate`: the commands, for a script or a notebook."""

from maskpad_jax import config_files, forks, jobs, tpu_slice
from maskpad_jax.io import storage
from maskpad_jax.metrics.calibration import OperatingPoint
from maskpad_jax.metrics.schema import Metrics
from maskpad_jax.training.optimizers import Optimizer
from maskpad_jax.training.step import Loss
from maskpad_jax.workflows import evaluate as evaluating
from maskpad_jax.workflows import train as training


def train(
    config: config_files.Source,
    workdir: storage.PathLike,
    *,
    optimizer: Optimizer | None = None,
    loss: Loss | None = None,
) -> Metrics:
    """Starts the run in `workdir`, or goes on with it. `config` is a `ConfigDict`, name or file."""
    forks.require_own_threads()
    with jobs.showing_progress():
        tpu_slice.keep_to_this_host()
        settings, name = config_files.load(config), config_files.name_of(config)
        return training.train(settings, workdir, name, optimizer=optimizer, loss=loss)


def evaluate(
    model: storage.PathLike,
    config: config_files.Source,
    workdir: storage.PathLike,
    *,
    detector: str | None = None,
    calibrate: bool = False,
    apcer: float | None = None,
) -> Metrics:
    """Scores the config's data with a run folder or a model file, and writes the results."""
    forks.require_own_threads()
    point = OperatingPoint(apcer) if calibrate or apcer is not None else None
    with jobs.showing_progress():
        tpu_slice.keep_to_this_host()
        return evaluating.evaluate(
            model, config_files.load(config), workdir, detector, point
        ).metrics
