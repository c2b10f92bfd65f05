"""From stored 224 px crops to an augmented batch, at the paper's probabilities."""

import contextlib
import itertools
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import jax

from benchmarks.contest import US
from benchmarks.jobs import Job
from maskpad_jax import config_files
from maskpad_jax.config import Config
from maskpad_jax.data import building, pipeline
from maskpad_jax.data.augment import Augment
from maskpad_jax.data.records import Dataset
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.data.workers import Workers
from maskpad_jax.io import pictures
from maskpad_jax.model import devices

_BATCH, _CHIPS, _TURN_SECONDS = 36, 8, 0.6


def settings() -> Config:
    return config_files.load("demo", ["--config.data.image_size=224"])


def batches_of(built: str, size: int) -> pipeline.Batches:
    config = settings()
    data = TrainingSet.of(Dataset.open(built).splits["train"], config)
    return pipeline.training_batch(data, Augment(config.augment), 0, size, range(size))


def load(name: str, job: Job) -> Callable[[], Any]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(0)
    batches = _batches(name, job.batch)
    return lambda: next(batches)


def _batches(name: str, batch: int) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TFDS_DATA_DIR"] = folder
        built = building.build(settings().data, ("train",))
        if name == US:
            make = batches_of(built, batch)
            mesh = devices.data_mesh()
            # Without prefetching, which would work on between turns.
            yield from (devices.put_rows(make(step), mesh) for step in itertools.count())
        train = Dataset.open(built).splits["train"]
        files = [pathlib.Path(folder, f"{row}.png") for row in range(len(train))]
        for row, file in enumerate(files):
            file.write_bytes(pictures.encode(train[row]))
        while True:
            yield from _data_loader(files, batch)


def _data_loader(files: list[pathlib.Path], batch: int) -> Any:
    import albumentations as A
    import torch

    augment = A.Compose([
        A.HorizontalFlip(),
        A.Rotate(30, border_mode=cv2.BORDER_REFLECT_101),
        A.ColorJitter(hue=0.05),
        A.RandomBrightnessContrast(),
        A.MotionBlur(7),
        A.GaussNoise((2 / 255, 8 / 255)),
        A.RandomGridShuffle(),
        A.CoarseDropout((1, 1), (0.1, 0.3), (0.1, 0.3)),
    ])  # fmt: skip

    class Crops(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(files)

        def __getitem__(self, index: int) -> Any:
            return augment(image=cv2.imread(str(files[index]), cv2.IMREAD_COLOR_RGB))["image"], 0

    return torch.utils.data.DataLoader(Crops(), batch, shuffle=True, drop_last=True)


def measure_scaling(rounds: int) -> None:
    """Each number of cores in a new process, which sizes its threads and workers for itself."""
    cores = sorted(os.sched_getaffinity(0))
    print(
        f"\ninput pipeline to the device, 224 px, batch {_BATCH}, as for {_CHIPS} chips\n"
        f"{'cores':>6}{'workers':>9}{'images/s':>10}{'least':>8}{'most':>8}{'x one':>7}"
        f"{'main us':>9}{'serial us':>11}{'bound/s':>9}",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        built, one = _in_new_process(cores, folder), 0.0
        for count in sorted({len(cores), *(2**n for n in range(len(cores).bit_length()))}):
            found = _in_new_process(cores[:count], folder, built, str(rounds))
            rates, one = found["rates"], one or statistics.median(found["rates"])
            median, serial = statistics.median(rates), found["serial"]
            print(
                f"{count:6}{found['workers']:9}{median:10.0f}{min(rates):8.0f}{max(rates):8.0f}"
                f"{median / one:7.2f}{1e6 * found['main']:9.0f}"
                + (f"{1e6 * serial:11.1f}{1 / serial:9.0f}" if serial else ""),
                flush=True,
            )
    print(
        "main: the main process's CPU time an image. Most is copying, on many threads at once.\n"
        "serial: that time for crops of one pixel, which leaves the Python, plus the time to hand "
        "whole crops\nto the device. It bounds any number of cores."
    )


def _in_new_process(cores: list[int], folder: str, *arguments: str) -> Any:
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    command = [*pinned, sys.executable, "-m", __name__, *arguments]
    as_the_command = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    environment = as_the_command | os.environ | {"TFDS_DATA_DIR": folder}
    return json.loads(subprocess.check_output(command, env=environment))


def _scaling(built: str, rounds: int) -> dict[str, Any]:
    count, batch = pipeline.worker_count(_CHIPS), batches_of(built, _BATCH)
    rates, main = _turns(batch, count, rounds)
    crops, *rest = batch(0)
    tiny = crops[:, :1, :1].copy(), *rest
    serial = _turns(lambda _: tiny, count, 1)[1] + _handing_over(batch(0)) if count else None
    return {"workers": count, "rates": rates, "main": main, "serial": serial}


def _handing_over(rows: Any) -> float:
    """The seconds that an image takes to reach the device, on the one thread that sends them."""
    mesh = devices.lone_mesh()
    times = timeit.repeat(lambda: jax.block_until_ready(devices.put_rows(rows, mesh)), number=20)
    return statistics.median(times) / 20 / _BATCH


def _turns(batch: pipeline.Batches, workers: int, rounds: int) -> tuple[list[float], float]:
    """Each turn's images a second, and this process's CPU seconds an image."""
    with contextlib.ExitStack() as stack:
        if workers:
            batch = stack.enter_context(contextlib.closing(Workers(batch, workers)))
            batch.wait_until_started()
        batches = stack.enter_context(pipeline.prefetched(batch, range(10**9), devices.lone_mesh()))
        for _ in range(3):  # to warm up, and to empty the buffers
            _turn(batches)
        rates, costs = zip(*(_turn(batches) for _ in range(rounds)), strict=True)
    return list(rates), statistics.median(costs)


def _turn(batches: Iterator[Any]) -> tuple[float, float]:
    started, cpu, images = time.perf_counter(), time.process_time(), 0
    while (elapsed := time.perf_counter() - started) < _TURN_SECONDS:
        jax.block_until_ready(next(batches))
        images += _BATCH
    return images / elapsed, (time.process_time() - cpu) / images


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(json.dumps(building.build(settings().data, ("train",))))
    else:
        print(json.dumps(_scaling(sys.argv[1], int(sys.argv[2]))))
