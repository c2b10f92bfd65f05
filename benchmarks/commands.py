"""Whole commands on synthetic inputs, each on a small job and on one ten times as large."""

import os
import pathlib
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.contest import RSS_UNIT
from benchmarks.jobs import Network

_SMALL = "--config=small --config.data.detector=none"
_FLAGS = f"{_SMALL} --config.data.root=photos{{n}}"
_TRAIN = f"train {_FLAGS} --config.train.epochs=1 --workdir=run{{n}}"
_PREDICT = "predict run0 photos{n}"
_METRICS = "metrics scores0.csv scores{n}.csv"
_CALL = "import maskpad_jax; maskpad_jax.load('run0').predict('photos{n}')"
_COMMANDS = {
    "prepare, {pictures:,} pictures": f"prepare {_FLAGS}",
    "train one epoch and report, {pictures:,} pictures": _TRAIN,
    "report again, {pictures:,} pictures": "evaluate run{n}",
    "evaluate, {pictures:,} pictures": f"evaluate run0 {_FLAGS} --workdir=scored{{n}}",
    "predict, {pictures:,} pictures": _PREDICT,
    "the same from Python, {pictures:,} pictures": _CALL,
    "predict, a frame a second, {n} min of video": "predict run0 video{n}.mp4 --frames={seconds}",
    "predict, {heics} HEIC photographs of 12 megapixels": "predict run0 heic{n}",
    "watch, {n} min of video": "import maskpad_jax; "
    "list(maskpad_jax.load('run0').watch('video{n}.mp4'))",
    "serve, 8 clients, {pictures:,} pictures": "import benchmarks.client as c; "
    "c.serve_folder('run0', 'photos{n}')",
    "prepare, {clips} videos": f"prepare {_SMALL} --config.data.root=clips{{n}}",
    "prepare, those pictures and videos as two sources": "prepare --config=small "
    "--config.data.sources.a.root=photos{n} --config.data.sources.a.detector=none "
    "--config.data.sources.b.root=clips{n} --config.data.sources.b.detector=none",
    "crossval, three folds of one epoch, {pictures:,} pictures": f"crossval {_FLAGS} "
    "--config.train.epochs=1 --hold-out=label --workdir=folds{n}",
    "compare two runs, {pictures:,} pictures": "compare run{n} scored{n}",
    "metrics, {scores:,} scores": _METRICS,
    "convert to ONNX, width {width}": "convert model{n}.safetensors model.onnx --force",
    "convert to PyTorch, width {width}": "convert model{n}.safetensors model.pt --force",
    "crosscheck, width {width}, 48 px": "crosscheck model{n}.safetensors",
    "identify, {subjects} subjects": "identify --config.data.root=poses{n} --workdir=ranks{n} "
    "--config.data.detector=none --embedder=embedder.onnx",
}
_ONCE = {
    "--help": "--help",
    "predict, one picture": "predict run0 photos0/live/0/0.jpg",
    "predict, one picture, full size": "predict full.safetensors photos0/live/0/0.jpg",
}
# It saves after every step, which shows when the first is done.
_START = (
    "train --config=dual --config.data.name=folder --config.data.root=photos1 "
    "--config.data.detector=none --config.train.batch_size=8 --config.train.checkpoint_minutes=0"
)


def _write_inputs(folder: pathlib.Path, n: int) -> dict[str, int]:
    """`n` = 0 warms the compilation cache. Ten times the weights is 3.2 times the width."""
    from benchmarks import samples  # It imports JAX, which the parent must not.

    sizes = {
        "n": n,
        "pictures": max(200, 1000 * n),
        "seconds": max(1, 60 * n),
        "scores": max(4645, 173_620 * n),
        "width": max(1, round(20.3 * n**0.5)),
        "subjects": 8 * n,
        "heics": 4 * n,
        "clips": 40 * n,
    }
    samples.photos(folder / f"photos{n}", sizes["pictures"])
    samples.video(folder / f"video{n}.mp4", sizes["seconds"])
    samples.heics(folder / f"heic{n}", sizes["heics"])
    samples.clips(folder / f"clips{n}", sizes["clips"])
    samples.scores(folder / f"scores{n}.csv", sizes["scores"])
    samples.model(Network(width=sizes["width"], size=48)).save(folder / f"model{n}.safetensors")
    samples.poses(folder / f"poses{n}", sizes["subjects"])
    samples.model(Network()).save(folder / "full.safetensors")
    samples.embedder(folder / "embedder.onnx")
    return sizes


def _run(command: str, folder: pathlib.Path, until: str = "") -> str:
    return "{:9.1f}{:9.0f}".format(*timed(command, folder, until))


def timed(command: str, folder: pathlib.Path, until: str = "") -> tuple[float, float]:
    """Seconds and peak MB. A file that matches `until` ends it early."""
    is_code = command.startswith("import ")
    arguments = ["-c", command] if is_code else ["-m", "maskpad_jax", *command.split()]
    environment = os.environ | {
        "PYTHONPATH": str(pathlib.Path(__file__).parents[1]),
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # as the command sets for itself
        "TFDS_DATA_DIR": str(folder / "tfds"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "xla"),
    }
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if until and any(folder.glob(until)):
                os.kill(process.pid, signal.SIGKILL)
            time.sleep(0.01)
        _, status, usage = ended
        if status not in (0, signal.SIGKILL if until else 0):
            output.seek(0)
            raise RuntimeError(f"{command} failed:\n{output.read()}")
    return time.perf_counter() - start, usage.ru_maxrss * RSS_UNIT / 1e6


def measure(only: str) -> None:
    print(f"\n{'commands, with small.py':56}{'seconds':>9}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        # In another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            warm_up, *jobs = pool.map(_write_inputs, [folder] * 3, (0, 1, 10))
        for command in (_TRAIN, _PREDICT, _METRICS, *_ONCE.values()):
            _run(command.format(**warm_up), folder)
        for title, command in _ONCE.items():
            print(f"{title:56}{_run(command, folder)}", flush=True)
        for start in ("first", "warm"):
            columns = _run(f"{_START} --workdir={start}", folder, f"{start}/checkpoints/1*")
            print(f"{f'a {start} start through one step, full size':56}{columns}", flush=True)
        for title, command in _COMMANDS.items():
            for sizes in jobs if re.search(only, title) else ():
                columns = _run(command.format(**sizes), folder)
                print(f"{title.format(**sizes):56}{columns}", flush=True)
