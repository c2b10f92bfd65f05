"""Batches from grain, prefetched to the devices.

A training batch is a pure function of the seed and the step, whatever the number of threads,
workers or hosts. So resuming is a slice, and a checkpoint holds no iterator.
"""

import contextlib
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import grain
import numpy as np
from jax.sharding import Mesh

from maskpad_jax import jobs
from maskpad_jax.data import camera
from maskpad_jax.data.augment import Augment
from maskpad_jax.data.records import Split
from maskpad_jax.data.shards import Crops
from maskpad_jax.data.training_set import Pool, TrainingSet
from maskpad_jax.data.workers import Workers
from maskpad_jax.model import devices

Batches = Callable[[int], tuple[np.ndarray, ...]]

_WORKERS_PER_CHIP = 16
_MOST_WORKERS = 32  # array_record starts 64 threads in each, and some clusters allow a user 4,096.


def _draws(data: TrainingSet, augment: Augment, seed: int) -> grain.MapDataset:
    """An endless stream of augmented crops with their class numbers.

    Its functions are sent to workers with all that they refer to, so they do not refer to `data`.
    """
    crops, repeats = data.split.crops.fetched(), data.draws > 0

    def passes(pool: Pool) -> grain.MapDataset:
        targets = np.array([data.target(row, pool.is_simulated) for row in pool.rows], np.int32)
        places = grain.MapDataset.range(len(pool.rows)).shuffle(seed).repeat()
        return places.map_with_index(
            lambda n, i: (pool.rows[i], targets[i], n // len(pool.rows), pool.is_simulated)
        )

    def example(
        draw: tuple[int, int, int, bool], rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        row, target, visit, is_simulated = draw
        crop = crops[row]
        if repeats:  # By the picture, so that folds share crops, and with them their features.
            rng = np.random.default_rng([seed, zlib.crc32(crop.data), visit, is_simulated])
        crop = camera.simulated_attack(crop, rng) if is_simulated else crop
        return augment(crop, rng), target

    shares = [pool.share for pool in data.pools]
    return grain.MapDataset.mix(list(map(passes, data.pools)), shares).random_map(
        example, seed=seed
    )


def training_batch(
    data: TrainingSet, augment: Augment, seed: int, batch_size: int, rows: range
) -> Batches:
    """A function from a step to these rows of its batch: crops, class numbers and a mask."""
    examples = _draws(data, augment, seed)
    if data.draws:
        order = draw_order(data, seed)
        examples = order.map(examples.__getitem__)
    return _batches(examples, data.split.crops, batch_size, rows)


def draw_order(data: TrainingSet, seed: int) -> grain.MapDataset:
    """Which of the first `data.draws` draws comes at each place in training."""
    return grain.MapDataset.range(data.draws).shuffle(seed).repeat()


def draws_in_turn(
    data: TrainingSet, augment: Augment, seed: int, batch_size: int, rows: range
) -> Batches:
    """Batches of the draws that `draw_order` numbers."""
    return _batches(_draws(data, augment, seed), data.split.crops, batch_size, rows)


def _batches(examples: grain.MapDataset, stored: Crops, batch_size: int, rows: range) -> Batches:
    def batch(step: int) -> tuple[np.ndarray, ...]:
        crops, targets = stored.blank(len(rows)), np.zeros(len(rows), np.int32)
        mask = np.array(rows) < batch_size
        for i in range(mask.sum()):
            crops[i], targets[i] = examples[step * batch_size + rows[i]]
        return crops, targets, mask

    return batch


def evaluation_batch(split: Split, batch_size: int, rows: range) -> Callable[[int], np.ndarray]:
    """The same for a split in its own order. The last batch is padded with black crops."""
    stored = split.crops.fetched()

    def batch(step: int) -> np.ndarray:
        crops = stored.blank(len(rows))
        for i, row in enumerate(rows):
            if step * batch_size + row < len(split):
                crops[i] = stored[step * batch_size + row]
        return crops

    return batch


def worker_count(chips: int) -> int:
    """For a host with this many accelerators. A CPU is far slower at the network than at input."""
    cores = jobs.cores()
    return min(cores, _WORKERS_PER_CHIP * chips, _MOST_WORKERS) if cores > 1 else 0


@contextlib.contextmanager
def in_workers(batch: Batches, mesh: Mesh) -> Iterator[Batches]:
    """The same batches, made in other processes if the devices could outrun this one.

    Over a quarter of augmentation is Python, which threads cannot share out. Plain reading is not.
    """
    if not (count := worker_count(0 if devices.is_cpu(mesh) else len(mesh.local_devices))):
        yield batch
        return
    with contextlib.closing(Workers(batch, count)) as workers:
        yield workers


@contextlib.contextmanager
def prefetched(batch: Callable[[int], Any], steps: range, mesh: Mesh) -> Iterator[Iterator[Any]]:
    """Makes the batches of these steps on many threads, and keeps two ready on the devices."""
    cv2.setNumThreads(0)  # OpenCV's own threads would fight with grain's.
    threads = batch.count if isinstance(batch, Workers) else min(16, max(1, jobs.cores() // 2))
    batches = grain.MapDataset.range(steps.start, steps.stop).map(batch)
    on_host = batches.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
    on_devices = on_host.map(lambda rows: devices.put_rows(rows, mesh))
    iterator = iter(
        grain.experimental.ThreadPrefetchIterDataset(on_devices, prefetch_buffer_size=2)
    )
    with contextlib.closing(iterator):
        yield iterator
