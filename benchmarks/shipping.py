"""What a deployed model must do, on 640x480 frames of a real face, beside the targets."""

import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import maskpad_jax
from benchmarks import client, commands
from benchmarks.jobs import Network

_KINDS = "float32", "int8"
_FRAMES, _ROUNDS, _REQUESTS = 48, 3, 10_000


def _write_inputs(folder: pathlib.Path, source: str | None) -> None:
    """Size and speed do not depend on the calibration, so this int8 file has next to none."""
    from benchmarks import samples  # It imports JAX, which the parent must not.
    from maskpad_jax.interop import onnx_export, onnx_int8
    from maskpad_jax.io import pictures
    from maskpad_jax.model.model_file import Model

    model = Model.load(source) if source else samples.untrained("pretrained")
    frames = samples.camera(folder / "frames", _FRAMES)
    size, export = model.preprocessing.image_size, onnx_export.build(model).SerializeToString()
    (folder / "float32.onnx").write_bytes(export)
    crops = [pictures.resize(frames[0], size, size)]
    (folder / "int8.onnx").write_bytes(onnx_int8.quantised(export, crops))
    onnx_export.write(samples.model(Network(width=2, size=16)), folder / "tiny.onnx")


def _medians(works: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Seconds for each. They take turns, to share out a noisy machine's bad moments."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(_ROUNDS):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in times.items()}


def _line(what: str, found: str, target: str) -> None:
    print(f"{what:36}{found:48}{target}", flush=True)


def _cold(folder: pathlib.Path, kind: str) -> None:
    command = f"predict {kind}.onnx frames/00.jpg --detector=yunet"
    runs = [commands.timed(command, folder) for _ in range(5)]
    seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
    _line(f"predict from cold, {kind}", f"{seconds:.2f} s, {megabytes:.0f} MB", "1 s, 400 MB")


def _watch(model: Any, frames: list[Any], kind: str) -> None:
    taken = []

    def camera() -> Iterator[Any]:
        for frame in frames:
            taken.append(frame)
            yield frame

    if not next(model.watch(camera())).box:
        raise RuntimeError("No face was found, so the network would not be timed.")
    rate = len(frames) / _medians({kind: lambda: list(model.watch(frames))})[kind]
    found = f"{rate:.1f} frames/s; first answer after {len(taken)}"
    _line(f"watch, {kind}", found, "20 frames/s; after 1")


def _int8(folder: pathlib.Path, models: dict[str, Any], frame: Any) -> None:
    from maskpad_jax.io import pictures

    size = models["int8"].model.preprocessing.image_size
    crop = pictures.resize(frame, size, size)[None]

    def ten_faces(kind: str) -> Callable[[], object]:
        return lambda: [models[kind].model.scorer.score(crop) for _ in range(10)]

    slow, quick = _medians({kind: ten_faces(kind) for kind in _KINDS}).values()
    large, small = ((folder / f"{kind}.onnx").stat().st_size for kind in _KINDS)
    found = f"{slow / quick:.2f} times as fast ({100 * quick:.1f} ms), {small / large:.2f} the size"
    _line("int8 against float32", found, "2 times, 0.33")


def _server(file: pathlib.Path, model: Any, bodies: list[bytes]) -> None:
    with client.serving(file, "--detector=yunet") as server:
        if {status for status, _ in server.predict_all(bodies[:8])} != {200}:
            raise RuntimeError("The server refused a frame.")
        works = {
            "predict": lambda: model.predict(bodies),
            "served": lambda: server.predict_all(bodies),
        }
        alone, served = _medians(works).values()
    found = f"{alone / served:.0%} of predict's {len(bodies) / alone:.1f} pictures/s"
    _line(f"server, 8 clients, {file.stem}", found, "85%")


def _soak(file: pathlib.Path) -> None:
    from benchmarks import soak

    with client.serving(file, *soak.LIMITS) as server:
        found = soak.soak(server, file, _REQUESTS)
    _line(
        f"{_REQUESTS:,} requests, tiny model", f"{found.wrong} wrong; {found.statuses}", "0; no 500"
    )
    _line("  the server's MB at each tenth", " ".join(map(str, found.megabytes)), "flat")


def measure(source: str | None) -> None:
    print()
    _line("shipping", source or "the pretrained recipe's network", "target")
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        # In another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write_inputs, folder, source).result()
        for kind in _KINDS:
            _cold(folder, kind)
        from maskpad_jax.io import pictures

        bodies = [file.read_bytes() for file in sorted((folder / "frames").iterdir())]
        frames = list(map(pictures.decode, bodies))
        models = {kind: maskpad_jax.load(folder / f"{kind}.onnx", "yunet") for kind in _KINDS}
        for kind in _KINDS:
            _watch(models[kind], frames, kind)
        _int8(folder, models, frames[0])
        _server(folder / "int8.onnx", models["int8"], 2 * bodies)
        _soak(folder / "tiny.onnx")
