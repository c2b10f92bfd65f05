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

import numpy as np

from benchmarks.jobs import Job
from maskpad_jax import tpu_slice

US = "maskpad"
TURN_SECONDS = 0.5
STEADY = 0.025  # Turns go on until the ratio's standard error is this share of it.
OUTCLASSED = 1.3  # A peer that takes this many times as long as the fastest gets no more turns.
RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# What the `maskpad` command sets for itself. Every contestant gets it, and PyTorch its own switch.
_ENVIRONMENT = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "THP_MEM_ALLOC_ENABLE": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


def _start(target: Any, *arguments: Any) -> tuple[Any, Connection]:
    tpu_slice.keep_to_this_host()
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


def _contestant(pipe: Connection, entry: str, name: str, job: Job) -> None:
    module, function = entry.split(".")
    work = getattr(importlib.import_module(f"benchmarks.{module}"), function)(name, job)
    work()
    pipe.send("ready")
    while pipe.recv() == "go":
        work()  # Its memory and caches have gone cold while the others had their turns.
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
            work()
            calls += 1
        pipe.send(elapsed / calls / job.batch / job.steps)
    pipe.send(_peak_bytes())


def _peak_bytes() -> int:
    """On the accelerator if there is one, and otherwise the whole process's."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if (jax := sys.modules.get("jax")) and jax.default_backend() != "cpu":
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    return RSS_UNIT * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def hold(title: str, entry: str, job: Job, peers: list[str], args: argparse.Namespace) -> None:
    """`entry` names a function from a contestant's name and the job to the work that is timed."""
    print(
        f"\n{title}\n{'':32}{'ms/image':>10}{'turns':>7}{'images/s':>10}{'x ours':>14}"
        f"{'peak MB':>9}",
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
            if name == US:
                return
    times = _take_turns({name: pipe for name, (_, pipe) in running.items()}, args.rounds)
    for name, (process, pipe) in running.items():
        pipe.send("stop")
        median, (ratio, error) = statistics.median(times[name]), _ratio(times, name)
        spread = f" ± {error:4.0%}" if name != US and error < 1 else ""
        print(
            f"{name:32}{float(f'{1000 * median:.3g}'):10g}{len(times[name]):7}{1 / median:10.1f}"
            f"{ratio:7.2f}{spread:7}{pipe.recv() / 1e6:9.0f}",
            flush=True,
        )
        process.join()


def _take_turns(pipes: dict[str, Connection], least: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in pipes}
    rivals = [name for name in pipes if name != US]
    for rounds in range(1, 4 * least + 1):
        for name in [name for name in pipes if name == US or name in rivals]:
            pipes[name].send("go")
            times[name].append(pipes[name].recv())
            time.sleep(0.05)  # so that its threads have stopped spinning
        best = min((min(times[name]) for name in rivals), default=0)
        rivals = [name for name in rivals if min(times[name]) < OUTCLASSED * best]
        if rounds >= least and not any(_ratio(times, name)[1] > STEADY for name in rivals):
            break
    return times


def _ratio(times: dict[str, list[float]], name: str) -> tuple[float, float]:
    """Its time over ours in the same rounds, and that ratio's relative standard error."""
    logs = np.log([theirs / ours for theirs, ours in zip(times[name], times[US], strict=False)])
    error = logs.std(ddof=1) / np.sqrt(len(logs)) if len(logs) > 1 else np.inf
    return float(np.exp(np.median(logs))), float(error)
