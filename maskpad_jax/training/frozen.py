"""Features that are computed once: to standardise them, and to train only the heads on them."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from maskpad_jax import jobs
from maskpad_jax.data import pipeline
from maskpad_jax.data.augment import Augment
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.inference.jax_scorer import JaxScorer
from maskpad_jax.model import devices
from maskpad_jax.model.network import Weights

Features = dict[str, np.ndarray]  # by stream, with a row for each draw

ENOUGH_TO_STANDARDISE = 2048  # draws
_LEAST_SPREAD = 1e-6


def of_draws(
    scorer: JaxScorer,
    data: TrainingSet,
    augment: Augment,
    seed: int,
    count: int,
    poll: Callable[[], object],
) -> tuple[Features, np.ndarray]:
    """The pooled features and the class numbers of the first draws, whole on every host."""
    mesh, size = scorer.mesh, scorer.batch_size
    batch = pipeline.draws_in_turn(data, augment, seed, size, devices.own_rows(size, mesh))
    gather = jax.jit(lambda rows: rows, out_shardings=devices.replicated(mesh))
    steps, parts = range(-(-count // size)), []
    with (
        pipeline.in_workers(batch, mesh) as made,
        pipeline.prefetched(made, steps, mesh) as batches,
    ):
        for crops, targets, _ in jobs.progress(batches, "Computing features, by batch", len(steps)):
            parts.append(jax.device_get(gather((scorer.pooled(crops), targets))))
            poll()
    return jax.tree.map(lambda *rows: np.concatenate(rows)[:count], *parts)


def standardising(features: Features) -> Weights:
    """The draws are balanced, so their mean lies between the classes and a head needs no bias."""
    weights = {}
    for stream, rows in features.items():
        weights[f"centres.{stream}"] = rows.mean(0, float).astype(np.float32)
        weights[f"spreads.{stream}"] = rows.std(0, float).clip(_LEAST_SPREAD).astype(np.float32)
    return weights


def training_batch(
    features: Features, targets: np.ndarray, order: Any, batch_size: int, rows: range
) -> pipeline.Batches:
    """What `pipeline.training_batch` gives, with each crop's features in its place."""
    mask = np.array(rows) < batch_size

    def batch(step: int) -> tuple[Any, ...]:
        draws = [order[step * batch_size + row] for row in rows]
        return {stream: own[draws] for stream, own in features.items()}, targets[draws], mask

    return batch
