"""Calling a pure function in other processes, so that Python's lock does not bound its speed.

grain's workers are started by `multiprocessing`, which runs the user's script again in each, and
they die of the signal on which a run must save. These run only this module, and end when their
connection closes, however their parent ends.
"""

import contextlib
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, BinaryIO

import cloudpickle
import cv2

from maskpad_jax import jobs
from maskpad_jax.jobs import log

# A terminal or a scheduler sends these to every process of a job.
_PARENTS_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1


class Workers:
    """`function`, for `count` threads to call at once. It must not need JAX.

    A call that finds no worker free is made in this process, so none waits for them to start.
    """

    def __init__(self, function: Callable[[int], Any], count: int) -> None:
        self.count, self._function = count, function
        self._all: list[_Worker] = []
        self._free: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._starter = threading.Thread(
            target=self._start, args=[cloudpickle.dumps(function)], daemon=True
        )
        self._starter.start()

    def __call__(self, argument: int) -> Any:
        try:
            worker = self._free.get_nowait()
        except queue.Empty:
            return self._function(argument)
        try:
            result = worker.call(argument)
        except (EOFError, OSError):
            result = self._function(argument)  # If the fault is the function's, this raises it.
            self._report(worker)
        else:
            self._free.put(worker)
        return result

    def wait_until_started(self) -> None:
        self._starter.join()

    def close(self) -> None:
        self._closing.set()
        self._starter.join()
        for worker in self._all:
            worker.process.kill()
        for worker in self._all:
            worker.release()

    def _start(self, function: bytes) -> None:
        # A child inherits its thread's mask, so it is deaf to these from its first instruction.
        signal.pthread_sigmask(signal.SIG_BLOCK, _PARENTS_SIGNALS)
        try:
            while len(self._all) < self.count and not self._closing.is_set():
                self._all.append(_Worker(function))
        except OSError as error:
            log.warning(f"Only {len(self._all)} of {self.count} input workers started: {error}")
        for worker in self._all:
            while not worker.connection.poll(0.05):
                if self._closing.is_set():
                    return
            try:
                worker.connection.recv()
                self._free.put(worker)
            except EOFError:
                self._report(worker)

    def _report(self, worker: "_Worker") -> None:
        if not self._closing.is_set():
            status = worker.process.wait()
            log.warning(f"An input worker ended with status {status}. Input may be slower.")


class _Worker:
    """Arguments go by the connection. The function and its results go by a file in memory.

    A result is then read in one call, during which other threads run. A pipe takes hundreds.
    """

    def __init__(self, function: bytes) -> None:
        self._in_use = threading.Lock()
        self.connection, theirs = multiprocessing.Pipe()
        with theirs, contextlib.ExitStack() as unless_started:
            self._file = unless_started.enter_context(_nameless_file())
            self._file.write(function)
            descriptors = theirs.fileno(), self._file.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=os.environ
                | {
                    "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
                    "OPENBLAS_NUM_THREADS": "1",
                    "JAX_PLATFORMS": "cpu",
                },
            )
            unless_started.pop_all()

    def call(self, argument: int) -> Any:
        with self._in_use:
            self.connection.send(argument)
            self.connection.recv()
            return _load(self._file)

    def release(self) -> None:
        self.process.wait()
        with self._in_use:
            self.connection.close()
            self._file.close()


def _nameless_file() -> BinaryIO:
    """Unlike /dev/shm, it leaves nothing behind, and a container does not hold it to 64 MB."""
    if sys.platform == "linux":
        return open(os.memfd_create("maskpad"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def _load(file: BinaryIO) -> Any:
    file.seek(0)
    return pickle.load(file)


def _serve(connection: Connection, file: BinaryIO) -> None:
    with jobs.hiding("jax"):  # grain imports it if it can, which takes a second and 150 MB.
        import grain  # noqa: F401
    cv2.setNumThreads(0)
    function = _load(file)
    try:
        while True:
            connection.send("ready")
            result = function(connection.recv())
            file.seek(0)
            pickle.dump(result, file, protocol=5)  # which writes arrays without copying them
    except Exception:  # Either the parent has gone, or it repeats the call and meets the error.
        sys.exit(1)


if __name__ == "__main__":
    with open(int(sys.argv[2]), "r+b", buffering=0) as shared:
        _serve(Connection(int(sys.argv[1])), shared)
