"""Whole commands on synthetic inputs, each on a small job and on one ten times as large."""

import os
import pathlib
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import cv2
import numpy as np

from maskpad_jax.files import pictures, tables
from tfds_builders import synthetic
from tfds_builders.hifimask import TYPES

_FLAGS = "--config=small --config.data.detector=none --config.data.root=photos{n}"
_TRAIN = f"train {_FLAGS} --config.train.epochs=1 --workdir=run{{n}}"
_COMMANDS = {
    "prepare, {pictures:,} pictures": f"prepare {_FLAGS}",
    "train one epoch and report, {pictures:,} pictures": _TRAIN,
    "report again, {pictures:,} pictures": "evaluate run{n}",
    "evaluate, {pictures:,} pictures": f"evaluate run0 {_FLAGS} --workdir=scored{{n}}",
    "predict, {pictures:,} pictures": "predict run0 photos{n}",
    "predict, a video of {n} min": "predict run0 video{n}.mp4",
    "metrics, {scores:,} scores": "metrics scores0.csv scores{n}.csv",
}
_ONCE = {
    "--help": "--help",
    "predict, one picture": "predict run0 photos0/live/0/0.png",
    "convert to ONNX": "convert run0 model.onnx",
    "convert to PyTorch": "convert run0 model.pt",
}


def _write_inputs(folder: pathlib.Path, n: int) -> dict[str, int]:
    """`n` = 0 is for warming the compilation cache."""
    sizes = {"n": n, "pictures": max(200, 1000 * n), "scores": max(4645, 173_620 * n)}
    rng = np.random.default_rng(n)
    drawn = [synthetic.draw((1, i, i % 4, 1, 1, 1), 0) for i in range(40)]
    for i in range(sizes["pictures"]):
        file = folder / f"photos{n}/{TYPES[i % 4]}/{i // 4 % 20}/{i}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pictures.encode(np.roll(drawn[i % 40], i // 40 % 9, 0)))
    writer = cv2.VideoWriter(
        str(folder / f"video{n}.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (96, 96)
    )
    for frame in range(max(25, 1500 * n)):
        writer.write(drawn[frame // 25 % 40])
    writer.release()
    video = np.arange(sizes["scores"]) // 10
    tables.write_table(folder / f"scores{n}.csv", {
        "path": [f"test/{i}.png" for i in range(len(video))],
        "label": [TYPES[v % 4] for v in video.tolist()],
        "score": (rng.normal(size=len(video)) + 3 * (video % 4 == 0)).tolist(),
        "video": video.tolist(),
        "subject": (video % 75).tolist(),
        "sensor": (video % 7).tolist(),
    })  # fmt: skip
    return sizes


def _run(command: str, folder: pathlib.Path) -> str:
    """The command's seconds and peak memory, as two columns."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        environment = os.environ | {"TFDS_DATA_DIR": str(folder / "tfds")}
        process = subprocess.Popen(
            [sys.executable, "-m", "maskpad_jax", *command.split()],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            raise RuntimeError(f"maskpad {command} failed:\n{output.read()}")
    return f"{time.perf_counter() - start:9.1f}{usage.ru_maxrss / 1000:9.0f}"


def measure() -> None:
    print(f"\n{'commands, with small.py':50}{'seconds':>9}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        # In another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            warm_up, *jobs = pool.map(_write_inputs, [folder] * 3, (0, 1, 10))
        for command in (
            _TRAIN,
            _ONCE["predict, one picture"],
        ):
            _run(command.format(**warm_up), folder)
        for title, command in _ONCE.items():
            print(f"{title:50}{_run(command, folder)}", flush=True)
        for title, command in _COMMANDS.items():
            for sizes in jobs:
                print(
                    f"{title.format(**sizes):50}{_run(command.format(**sizes), folder)}", flush=True
                )
