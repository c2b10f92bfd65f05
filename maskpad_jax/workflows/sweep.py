"""A search over what the paper searched: learning rate, dropout and batch size."""

import contextlib
import dataclasses
import math
from typing import Any

import optuna
from etils import epath

from maskpad_jax import run_folder
from maskpad_jax.config import Config, assignment
from maskpad_jax.data import selection
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.errors import DivergedError, InputError, require_range
from maskpad_jax.inference.jax_scorer import FeatureMemo
from maskpad_jax.io import storage
from maskpad_jax.jobs import log
from maskpad_jax.run_folder import RunRecord
from maskpad_jax.text_tables import Table, percent
from maskpad_jax.training import lock, schedule
from maskpad_jax.training.loop import Trainer
from maskpad_jax.training.recipe import Recipe
from maskpad_jax.workflows import resuming, train

SPACE = {
    "train.learning_rate": optuna.distributions.FloatDistribution(1e-4, 1e-2, log=True),
    "model.dropout": optuna.distributions.FloatDistribution(0, 0.5, step=0.05),
    "train.batch_size": optuna.distributions.IntDistribution(16, 64, step=4),
}


@dataclasses.dataclass
class Trial:
    settings: dict[str, Any]
    dev_acer: float | None = None  # None if training diverged
    dev_log_loss: float | None = None

    @property
    def objective(self) -> float:
        """Dev ACER, with the log-loss breaking ties as it does between epochs."""
        if self.dev_acer is None or self.dev_log_loss is None:
            return math.inf
        return self.dev_acer + 1e-7 * self.dev_log_loss


def sweep(config: Config, workdir: storage.PathLike, count: int) -> Table:
    """Runs trials until there are `count`. The test split is never opened.

    A trial's settings follow from the seed and the finished trials, so an interrupted one gets
    the same settings again, and resumes from its checkpoint.
    """
    require_range("--trials", count, 1)
    folder = storage.locate(workdir)
    with lock.exclusive(folder):
        before, trials = None, []
        if (folder / run_folder.TRIALS).exists():
            before = RunRecord.read(folder / run_folder.CONFIG)
            config = before.as_begun(config)
            advice = "Delete it and the trial folders to start the search again."
            trials = storage.read_json(folder / run_folder.TRIALS, list[Trial], advice)
        elif (folder / run_folder.CONFIG).exists():
            raise InputError(f"{folder} holds a run, not a sweep. Choose another --workdir.")
        base, wanted = Recipe(config), ("train", "dev")
        if before and before.format_version == 1:
            dataset = selection.as_released(config.data, before.dataset)
        else:
            dataset = train.apart_from_ancestors(selection.prepare(config.data, wanted)[0], base)
        version = before.format_version if before else run_folder.RECORD_VERSION
        now = RunRecord(base.config, dataset.digests, format_version=version)
        resuming.refuse_changes(folder, before, now)
        if before and before.config.train.epochs != config.train.epochs:
            raise InputError(
                f"The trials in {folder} have {before.config.train.epochs} epochs each."
            )
        _record(folder, trials)
        now.write(folder)
        memo = FeatureMemo() if base.trains_only_heads else None
        while len(trials) < count:
            trial, trial_folder = (
                Trial(_propose(trials, config.seed)),
                folder / f"trial-{len(trials)}",
            )
            log.info(f"\nTrial {len(trials)}: {_flags(trial)}")
            trainer = Trainer(
                Recipe(config.updated(trial.settings)),
                TrainingSet.of(dataset.splits["train"], config),
                dataset.splits["dev"],
                trial_folder,
                memo,
            )
            with contextlib.suppress(DivergedError):
                trainer.fit()
                history = trainer.progress.history
                best = history[schedule.best_epoch(trainer.settings, history) - 1]
                trial.dev_acer, trial.dev_log_loss = best["dev_acer"], best["dev_log_loss"]
            trials.append(trial)
            _record(folder, trials)
            (trial_folder / run_folder.CHECKPOINTS).rmtree()
    return _table(trials)


def _propose(trials: list[Trial], seed: int) -> dict[str, Any]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=1000 * seed % 2**31 + len(trials), n_startup_trials=5)
    study = optuna.create_study(sampler=sampler)
    for trial in trials:
        study.add_trial(
            optuna.create_trial(params=trial.settings, distributions=SPACE, value=trial.objective)
        )
    return {
        key: float(f"{v:.2g}") if isinstance(v, float) else v
        for key, v in study.ask(SPACE).params.items()
    }


def _record(folder: epath.Path, trials: list[Trial]) -> None:
    storage.write_json(folder / run_folder.TRIALS, [dataclasses.asdict(trial) for trial in trials])


def _flags(trial: Trial) -> str:
    return " ".join(f"--config.{assignment(*setting)}" for setting in trial.settings.items())


def _table(trials: list[Trial]) -> Table:
    ranked = sorted(enumerate(trials), key=lambda pair: pair[1].objective)
    rows = [
        [str(number), *(f"{trial.settings[key]:g}" for key in SPACE), percent(trial.dev_acer)]
        for number, trial in ranked
    ]
    return Table(
        "Trials, best first",
        ["trial", *SPACE, "dev ACER %"],
        rows,
        f"Train the best with: {_flags(ranked[0][1])}",
    )
