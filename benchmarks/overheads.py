"""What training and prediction do around their steps, against the bare steps."""

import itertools
import os
import pathlib
import tempfile
from collections.abc import Iterator

from benchmarks import networks, samples
from benchmarks.contest import US
from benchmarks.jobs import Job, Work
from maskpad_jax import config_files
from maskpad_jax.data import selection
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.inference.predictor import Predictor
from maskpad_jax.io import storage
from maskpad_jax.training.loop import Trainer
from maskpad_jax.training.recipe import Recipe


def train(name: str, job: Job) -> Work:
    """The loop's work is an epoch of `job.steps`."""
    return networks.train(name, job) if name == US else _epochs(job).__next__


def _epochs(job: Job) -> Iterator[None]:
    width, size, batch = job.network.width, job.network.size, job.batch
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TFDS_DATA_DIR"] = folder
        root = samples.photos(pathlib.Path(folder, "photos"), 10 * batch, size)
        settings = config_files.load("small", [f"--config.data.root={root}"])
        settings = settings.updated({
            "data": {"image_size": size, "detector": "none"},
            "model.width": width,
            "train.batch_size": batch,
        })  # fmt: skip
        splits = selection.prepare(settings.data)[0].splits
        data = TrainingSet.of(splits["train"], settings)
        trainer = Trainer(Recipe(settings), data, splits["dev"], storage.locate(folder))
        trainer.steps_per_epoch = job.steps
        for epoch in itertools.count(1):
            trainer.train_epoch(epoch, 1e-4)
            yield


def predict(name: str, job: Job) -> Work:
    if name == US:
        return networks.infer(name, job)
    folder, predictor = tempfile.TemporaryDirectory(), Predictor(samples.model(job.network))
    samples.photos(pathlib.Path(folder.name), job.batch, job.network.size)
    return lambda: predictor.predict(folder.name)
