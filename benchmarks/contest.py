"""Timing contestants in turns, each in a process of its own.

Turns share out a noisy machine's bad moments, and separate processes give each its own peak
memory and thread pool. Compilation and warm-up are over before the first turn.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import resource
import statistics
import sys
import time
from multiprocessing.connection import Connection
from typing import Any
from unittest import mock

US = "maskpad"
TURN_SECONDS = 0.5
RSS_UNIT = 1 if sys.platform == "darwin" else 1024
STEPS_PER_EPOCH = 7  # where the training loop is timed
# What the `maskpad` command sets for itself. Every contestant gets it, and PyTorch its own switch.
_ENVIRONMENT = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "THP_MEM_ALLOC_ENABLE": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


def _start(target: Any, *arguments: Any) -> tuple[Any, Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs, *arguments))
    with mock.patch.dict(os.environ, _ENVIRONMENT | dict(os.environ)):
        process.start()
    theirs.close()
    return process, ours


def _describe(pipe: Connection) -> None:
    import importlib.metadata

    import jax

    device = jax.devices()[0]
    name = f"{os.cpu_count()} CPU cores" if device.platform == "cpu" else device.device_kind
    versions = ", ".join(f"{p} {importlib.metadata.version(p)}" for p in ("jax", "torch"))
    pipe.send({"platform": device.platform, "name": name, "versions": versions})


def describe_device() -> dict[str, str]:
    """Asked in another process, so that this one holds no accelerator."""
    process, pipe = _start(_describe)
    description = pipe.recv()
    process.join()
    return description


def _contestant(pipe: Connection, entry: str, name: str, job: dict[str, int]) -> None:
    module, function = entry.split(".")
    work = getattr(importlib.import_module(f"benchmarks.{module}"), function)(name, **job)
    work()
    pipe.send("ready")
    while pipe.recv() == "go":
        work()  # Its memory and caches have gone cold while the others had their turns.
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
            work()
            calls += 1
        pipe.send(elapsed / calls / job["batch"])
    pipe.send(_peak_bytes())


def _peak_bytes() -> int:
    """On the accelerator if there is one, and otherwise the whole process's."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if (jax := sys.modules.get("jax")) and jax.default_backend() != "cpu":
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    return RSS_UNIT * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def hold(
    title: str, entry: str, job: dict[str, int], peers: list[str], args: argparse.Namespace
) -> None:
    """`entry` names a function from a contestant's name and the job to the work that is timed."""
    print(
        f"\n{title}\n{'':32}{'ms/image':>10}{'least':>10}{'most':>10}"
        f"{'images/s':>10}{'x ours':>8}{'peak MB':>9}",
        flush=True,
    )
    running = {}
    for name in [US, *(peer for peer in peers if re.search(args.only, peer))]:
        process, pipe = _start(_contestant, entry, name, job)
        try:
            pipe.recv()
            running[name] = process, pipe
        except EOFError:
            print(f"{name:32}failed, as shown above")
    times: dict[str, list[float]] = {name: [] for name in running}
    for _ in range(args.rounds):
        for name, (_, pipe) in running.items():
            pipe.send("go")
            times[name].append(pipe.recv())
            time.sleep(0.05)  # so that its threads have stopped spinning
    ours = statistics.median(times.get(US, [float("nan")]))
    for name, (process, pipe) in running.items():
        pipe.send("stop")
        median, peak = statistics.median(times[name]), pipe.recv()
        cells = "".join(
            f"{1000 * t:10.3g}" if t < 1 else f"{1000 * t:10.0f}"
            for t in (median, min(times[name]), max(times[name]))
        )
        print(
            f"{name:32}{cells}{1 / median:10.1f}{median / ours:8.2f}{peak / 1e6:9.0f}", flush=True
        )
        process.join()
