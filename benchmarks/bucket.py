"""Epochs of augmented batches from 600 shards in a slow bucket, against the same on disk."""

import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from unittest import mock

import fsspec

from benchmarks import inputs, stand_in
from maskpad_jax.data import building, pipeline
from maskpad_jax.model import devices
from tfds_builders import base

SHARDS, DELAY, DESCRIPTORS = 600, 0.04, 1024
_IMAGES, _BATCH = 1152, 36  # The first is the size of the demo's train split.


def measure(rounds: int) -> None:
    """In a new process, because the storage clients read their settings only once."""
    with tempfile.TemporaryDirectory() as home, stand_in.bucket(pathlib.Path(home), DELAY) as store:
        folders = {"TFDS_DATA_DIR": f"{home}/data", "XDG_CACHE_HOME": f"{home}/cache"}
        limited = ["sh", "-c", f'ulimit -n {DESCRIPTORS} && exec "$@"', "sh"]
        command = [*limited, sys.executable, "-m", __name__, str(rounds)]
        subprocess.run(command, env=os.environ | store | folders, check=True)


def _epoch(folder: str) -> float:
    """The seconds for one pass, from opening the dataset."""
    started = time.perf_counter()
    _pass(inputs.batches_of(folder, _BATCH))
    return time.perf_counter() - started


def _pass(batch: pipeline.Batches) -> float:
    started = time.perf_counter()
    with pipeline.prefetched(batch, range(_IMAGES // _BATCH), devices.data_mesh()) as batches:
        for _ in batches:
            pass
    return time.perf_counter() - started


def _compare(rounds: int) -> None:
    few = building.build(inputs.settings().data, ("train",))
    os.environ["TFDS_DATA_DIR"] += "-many"
    with mock.patch.object(base, "SHARD_BYTES", _IMAGES * (3 * 224**2 + 500) // SHARDS + 1):
        local = building.build(inputs.settings().data, ("train",))
    remote = "gs://store/data"
    fsspec.filesystem("gs").put(local, remote, recursive=True, batch_size=16)
    _epoch(few)  # to warm up
    print(
        f"\ninput from a bucket: {len(list(pathlib.Path(local).glob('*array_record*')))} shards, "
        f"{_IMAGES:,} images, {1000 * DELAY:.0f} ms a request, {DESCRIPTORS:,} descriptors\n"
        f"{'':40}{'images/s':>10}{'least':>10}{'most':>10}{'of local':>10}"
    )
    times = {"bucket, first epoch, with the copying": [_epoch(remote)]}
    folders = {"bucket, later epochs": remote, "local": local, "local, in the usual 2 shards": few}
    batches = {name: inputs.batches_of(folder, _BATCH) for name, folder in folders.items()}
    for _ in range(rounds):
        for name, batch in batches.items():
            times.setdefault(name, []).append(_pass(batch))
    for name, own in times.items():
        median = statistics.median(own)
        cells = "".join(f"{_IMAGES / seconds:10.0f}" for seconds in (median, max(own), min(own)))
        print(f"{name:40}{cells}{statistics.median(times['local']) / median:10.0%}")
    print(f"{len(os.listdir('/dev/fd'))} descriptors are open.")


if __name__ == "__main__":
    _compare(int(sys.argv[1]))
