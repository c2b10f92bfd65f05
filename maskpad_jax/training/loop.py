"""The training loop: step through an epoch, evaluate on dev, save."""

import collections
import contextlib
import functools
import itertools
import math
import time

import jax
import numpy as np
from etils import epath

from maskpad_jax import jobs, run_folder
from maskpad_jax.data import pipeline
from maskpad_jax.data.augment import Augment
from maskpad_jax.data.records import Split
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.errors import InputError, Stopped
from maskpad_jax.inference.jax_scorer import FeatureMemo, JaxScorer
from maskpad_jax.inference.split_scores import score_split
from maskpad_jax.jobs import log
from maskpad_jax.metrics import rates
from maskpad_jax.model import devices
from maskpad_jax.model.network import Weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.training import fingerprint, frozen, hosts, schedule, side_by_side
from maskpad_jax.training.checkpoints import Checkpoints
from maskpad_jax.training.interrupts import Interrupts
from maskpad_jax.training.logbook import Logbook
from maskpad_jax.training.recipe import Recipe
from maskpad_jax.training.snapshots import Progress, Snapshot, diverged
from maskpad_jax.training.step import State, Step
from maskpad_jax.training.waiting import InputWait

_STEPS_AHEAD = 2  # The host reads a loss this many steps late, so the devices never wait for it.


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        data: TrainingSet,
        dev: Split,
        folder: epath.Path,
        memo: FeatureMemo | None = None,
    ) -> None:
        """Goes on from the newest checkpoint in `folder`, if there is one."""
        self.recipe, self.dev, self.folder = recipe, dev, folder
        self.data, self.memo = data, memo
        self.settings = settings = recipe.config.train
        step = recipe.step(data.classes)
        self.architecture, self.fingerprint = step.architecture, fingerprint.of(step)
        self.mesh = mesh = devices.data_mesh()
        self.steps_per_epoch = -(-len(data) // settings.batch_size)
        self.step = side_by_side.quickest(step, mesh)
        self._drawn: tuple[frozen.Features, np.ndarray] | None = None
        self.interrupts = Interrupts(mesh, settings.checkpoint_minutes)
        self.losses: collections.deque[jax.Array] = collections.deque()
        self._workers = contextlib.ExitStack()

        self.checkpoints = Checkpoints(folder)
        snapshot = self.checkpoints.restore() or self._first_snapshot(step)
        if changed := fingerprint.differences(snapshot.fingerprint, self.fingerprint):
            raise InputError(
                f"{folder} holds a run with another {' and '.join(changed)}. Give the one that it "
                "began with, or choose another workdir."
            )
        self.state: State = devices.put_copies(snapshot.state, mesh)
        self.best, self.progress = snapshot.best, snapshot.progress
        if taken := self.progress.step:
            log.info(f"Resuming at step {taken:,}, after {len(self.progress.history)} whole epochs")

    def _first_snapshot(self, step: Step) -> Snapshot:
        weights = self.recipe.first_weights(self.architecture)
        if self.architecture.standardise:
            weights |= frozen.standardising(self._features(weights)[0])
        return Snapshot(step.start(weights), weights, Progress(), self.fingerprint)

    @property
    def _learns_from_features(self) -> bool:
        return self.recipe.trains_only_heads and self.data.draws > 0

    @functools.cached_property
    def batch(self) -> pipeline.Batches:
        size, config = self.settings.batch_size, self.recipe.config
        rows = devices.own_rows(size, self.mesh)
        if not self._learns_from_features:
            made = pipeline.training_batch(
                self.data, Augment(config.augment), config.seed, size, rows
            )
            return self._workers.enter_context(pipeline.in_workers(made, self.mesh))
        order = pipeline.draw_order(self.data, config.seed)
        return frozen.training_batch(*self._features(self.state.weights), order, size, rows)

    def _features(self, weights: Weights) -> tuple[frozen.Features, np.ndarray]:
        if not self._drawn:
            config, count = self.recipe.config, len(self.data)
            count = (
                count if self._learns_from_features else min(count, frozen.ENOUGH_TO_STANDARDISE)
            )
            self._drawn = frozen.of_draws(
                self._scorer(weights, self.recipe.compute),
                self.data,
                Augment(config.augment),
                config.seed,
                count,
                self.interrupts.poll,
            )
        return self._drawn

    def _scorer(self, weights: Weights, compute: Compute) -> JaxScorer:
        return JaxScorer(self.architecture, weights, compute, self.mesh, self.memo)

    def fit(self) -> Weights:
        """Trains to the last epoch and returns the best weights. A signal saves and stops it."""
        history, logbook = self.progress.history, Logbook(self.folder, self.settings)
        for split in (self.data.split, self.dev):  # before signals are held back
            split.crops.fetched()
        with self.interrupts, self._workers:
            try:
                while len(history) < self.settings.epochs:
                    rate = schedule.epoch_rate(self.settings, history)
                    wait = self.train_epoch(len(history) + 1, rate)
                    self._close_epoch(rate, wait)
                    if hosts.is_lead():
                        logbook.add(history)
                    self._save()
                self.interrupts.poll()
            except Stopped:
                self._save()
                log.warning(f"Stopping at step {self.progress.step:,}. The same command resumes.")
                raise
            finally:
                self.checkpoints.close()
        return self.best

    def train_epoch(self, epoch: int, learning_rate: float) -> InputWait:
        progress, length = self.progress, self.steps_per_epoch
        steps = range(progress.step, epoch * length)
        wait = InputWait()
        if not steps:
            return wait
        batch_at = self.batch  # It may compute features, which is no part of this epoch's time.
        started = time.perf_counter() - progress.seconds
        title = f"Epoch {epoch}/{self.settings.epochs}"
        with pipeline.prefetched(batch_at, steps, self.mesh) as batches:
            for batch in jobs.progress(wait.timing(batches), title, length, length - len(steps)):
                rate = learning_rate * schedule.step_factor(self.settings, progress.step, length)
                self.state, loss = self.step(self.state, batch, rate)
                wait.step_began(loss)
                progress.step += 1
                self.losses.append(loss)
                self._read_losses(_STEPS_AHEAD if progress.step < steps.stop else 0)
                progress.seconds = time.perf_counter() - started
                if self.interrupts.poll():
                    self._save()
        return wait

    def profile(self) -> None:
        """Traces ten steps, with their input pipeline, on a copy of the state."""
        state = devices.put_copies(jax.tree.map(np.array, self.state), self.mesh)
        with pipeline.prefetched(self.batch, range(12), self.mesh) as batches:
            for batch in itertools.islice(batches, 2):
                state, _ = jax.block_until_ready(self.step(state, batch, 0.0))
            with jax.profiler.trace(str(self.folder / run_folder.TENSORBOARD)):
                for batch in batches:
                    state, _ = self.step(state, batch, 0.0)
                jax.block_until_ready(state)

    def _read_losses(self, leave: int) -> None:
        while len(self.losses) > leave:
            self.progress.loss_sum += float(self.losses.popleft())
            if not math.isfinite(self.progress.loss_sum):
                raise diverged(self.progress.step - len(self.losses))

    def _close_epoch(self, learning_rate: float, wait: InputWait) -> None:
        progress = self.progress
        learning_rate *= schedule.step_factor(
            self.settings, progress.step - 1, self.steps_per_epoch
        )
        row = {
            "epoch": len(progress.history) + 1,
            "loss": progress.loss_sum / self.steps_per_epoch,
            **self._evaluate(),
            "learning_rate": learning_rate if self.recipe.sets_the_rate else math.nan,
            "images_per_second": self.steps_per_epoch * self.settings.batch_size / progress.seconds,
            "input_wait": wait.share(),
        }
        progress.history.append(row)
        progress.loss_sum = progress.seconds = 0.0
        if schedule.best_epoch(self.settings, progress.history) == row["epoch"]:
            self.best = jax.tree.map(np.array, self.state.weights)

    def _evaluate(self) -> dict[str, float]:
        scorer = self._scorer(self.state.weights, self.recipe.scoring)
        dev = score_split(scorer, self.dev, "probability", self.interrupts.poll)
        curve = rates.curve(dev.score, dev.is_live)
        assert curve, "the dev split was checked for both classes"
        likelihood = np.where(dev.is_live, dev.score, 1 - dev.score)
        log_loss = float(-np.log(likelihood.clip(1e-7)).mean())
        return {"dev_acer": curve.eer, "dev_auc": curve.auc, "dev_log_loss": log_loss}

    def _save(self) -> None:
        self._read_losses(0)
        self.checkpoints.save(Snapshot(self.state, self.best, self.progress, self.fingerprint))
        self.interrupts.restart_timer()
