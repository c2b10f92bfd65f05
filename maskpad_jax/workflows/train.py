"""A whole run: build the dataset, train, evaluate, and write the run folder."""

import contextlib
import dataclasses

import jax
from etils import epath

from maskpad_jax import run_folder
from maskpad_jax.config import Config
from maskpad_jax.data import building, leaks, selection
from maskpad_jax.data.records import Dataset
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.errors import InputError
from maskpad_jax.fingerprints import SeenPictures
from maskpad_jax.inference import results
from maskpad_jax.inference.jax_scorer import FeatureMemo
from maskpad_jax.inference.results import Results
from maskpad_jax.io import storage
from maskpad_jax.jobs import log
from maskpad_jax.metrics.calibration import OperatingPoint
from maskpad_jax.metrics.schema import Metrics
from maskpad_jax.model.model_file import Model
from maskpad_jax.run_folder import RunRecord
from maskpad_jax.training import hosts, lock, schedule
from maskpad_jax.training.loop import Trainer
from maskpad_jax.training.optimizers import Optimizer
from maskpad_jax.training.recipe import Recipe
from maskpad_jax.training.step import Loss
from maskpad_jax.workflows import describing, resuming


def train(
    config: Config,
    workdir: storage.PathLike,
    name: str = "",
    *,
    optimizer: Optimizer | None = None,
    loss: Loss | None = None,
    memo: FeatureMemo | None = None,
    profile: bool = False,
    report: bool = True,
) -> Metrics:
    """Starts the run in `workdir`, or goes on with it, and returns its metrics.

    `name` is the config's. Runs on the same frozen streams may share a `memo`.
    """
    folder = storage.locate(workdir)
    team = hosts.Hosts(folder)
    with contextlib.ExitStack() as stack:
        team.lead_does(lambda: stack.enter_context(lock.exclusive(folder)))
        before = resuming.earlier_record(folder)
        recipe = Recipe(before.as_begun(config) if before else config, optimizer, loss)
        memo = (memo or FeatureMemo()) if recipe.trains_only_heads else None
        resuming.refuse_changes(folder, before, RunRecord(recipe.config))
        built, crop_scale, notes = team.lead_does(lambda: _build(recipe.config, before))
        dataset = _open_on_this_host(built, recipe, before, notes)
        now = resuming.record_of(recipe, name, dataset, before)
        resuming.refuse_changes(folder, before, now)
        if team.lead_does(lambda: resuming.is_finished(folder, before, config.train.epochs)):
            more = " Raise --config.train.epochs to go on." * (config.train.schedule != "cosine")
            log.info(f"The run in {folder} is finished.{more}")
        else:
            data = TrainingSet.of(dataset.splits["train"], recipe.config)
            trainer = Trainer(recipe, data, dataset.splits["dev"], folder, memo)
            team.lead_does(lambda: resuming.begin(folder, now))  # once the checkpoint is read
            model, found = _train_and_evaluate(trainer, dataset, crop_scale, profile)
            team.lead_does(
                lambda: _write(model, found, dataset.title, config.data.hold_out, folder)
            )
            log.info(f"Wrote {folder}")
        if report:
            team.lead_does(lambda: _report(folder, dataset, memo))
        return results.read_metrics(folder)


def _build(config: Config, before: RunRecord | None) -> tuple[str, float, list[str]]:
    """The built dataset's folder, its crop's scale and its notes."""
    if before and before.format_version == 1:
        dataset, scale = selection.as_released(config.data, before.dataset), config.data.widest_crop
    else:
        dataset, scale = selection.prepare(config.data)
    return str(dataset.folder), scale, dataset.notes


def _open_on_this_host(
    built: str, recipe: Recipe, before: RunRecord | None, notes: list[str]
) -> Dataset:
    if not storage.locate(built).exists():
        raise InputError(
            f"Host {jax.process_index()} cannot see {built}. Set TFDS_DATA_DIR to a gs:// bucket "
            "or a shared file system, or run `maskpad prepare` on every host first."
        )
    dataset = Dataset.open(built)
    if before and before.format_version == 1:
        return dataset
    return apart_from_ancestors(
        dataclasses.replace(selection.arranged(dataset, recipe.config.data), notes=notes), recipe
    )


def apart_from_ancestors(dataset: Dataset, recipe: Recipe) -> Dataset:
    if not recipe.source:
        return dataset
    run = run_folder.containing(recipe.config.train.init_from)
    apart = leaks.apart_from(dataset, recipe.source.seen, run)
    for note in apart.notes[len(dataset.notes) :]:
        log.warning(note)
    selection.require_both_classes(apart, "train", "dev")
    return apart


def _train_and_evaluate(
    trainer: Trainer, dataset: Dataset, crop_scale: float, profile: bool
) -> tuple[Model, Results]:
    recipe, config = trainer.recipe, trainer.recipe.config
    log.info(
        f"Training {', '.join(trainer.architecture.classes)} on {jax.device_count()} x "
        f"{jax.devices()[0].device_kind}, in {recipe.compute.precision}"
    )
    dataset.rows().crops.fetched()  # so that a disk too small for the test split is met now
    if profile:
        trainer.profile()
    crop = dataclasses.replace(building.preprocessing_for(config.data), crop_scale=crop_scale)
    ancestors = recipe.source.seen if recipe.source else SeenPictures(is_complete=True)
    model = Model(
        trainer.architecture,
        trainer.fit(),
        crop,
        config.model.score,
        limits=results.limits_met(dataset, crop, "train", "dev"),
        between_medians=config.train.between_medians,
        seen=leaks.seen_after(dataset, ancestors, "train", "dev"),
    )
    point = OperatingPoint(between_medians=model.between_medians)
    found = Results.measure(model, recipe.scoring, dataset, point, trainer.memo)
    history = trainer.progress.history
    found.metrics.epochs = len(history)
    found.metrics.best_epoch = schedule.best_epoch(config.train, history)
    return model.with_thresholds(found.thresholds), found


def _write(model: Model, found: Results, data: str, hold_out: str, folder: epath.Path) -> None:
    model.save(folder / run_folder.MODEL)
    found.metrics.about = describing.describe(folder, data, hold_out)
    found.write(folder)


def _report(folder: epath.Path, dataset: Dataset, memo: FeatureMemo | None) -> None:
    if (folder / run_folder.REPORT).exists():
        return
    try:
        from maskpad_jax.report import model_pages  # Its libraries would delay the first step.

        model_pages.publish_run(folder, dataset, memo)
    except Exception as error:  # Whatever went wrong, it must not cost the run.
        log.warning(
            f"The run is saved, but its report failed: {error!r}. "
            f"To try again, run: maskpad evaluate {folder}"
        )
