"""Long jobs over many files: doing them on every core, and saying how far they are."""

import collections
import contextlib
import itertools
import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("maskpad")
_SECONDS_BETWEEN_LINES = 30
_SECONDS_FOR_A_LAST_ITEM = 1


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Shows our log on standard error for a while, unless the program has given it a level."""
    if log.level != logging.NOTSET:
        yield
        return
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on a thread for each core. It keeps the order, and runs only a little ahead."""
    workers = cores()
    pending: collections.deque[Future[R]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        yield batch


def as_they_come(function: Callable[[T], R], items: Iterable[T], size: int) -> Iterator[list[R]]:
    """`in_parallel` for items that may be slow to come: batches of up to `size` of those that have.

    The items are taken on a thread of their own, at most a batch ahead.
    """
    arrived: queue.SimpleQueue[Future[R] | BaseException | None] = queue.SimpleQueue()
    room, closed = threading.Semaphore(size), threading.Event()

    def take(pool: ThreadPoolExecutor) -> None:
        try:
            for item in items:
                arrived.put(pool.submit(function, item))
                room.acquire()
                if closed.is_set():
                    break
            arrived.put(None)
        except BaseException as error:  # It is raised in its turn, after the items before it.
            arrived.put(error)

    with ThreadPoolExecutor(cores()) as pool:
        (taker := threading.Thread(target=take, args=[pool], daemon=True)).start()
        try:
            batch: list[Future[R]] = []
            while isinstance(latest := arrived.get(), Future):
                batch.append(latest)
                if len(batch) == size or arrived.empty():
                    room.release(len(batch))
                    yield [future.result() for future in batch]
                    batch = []
            if batch:
                yield [future.result() for future in batch]
            if latest:
                raise latest
        finally:
            closed.set()
            room.release()
            # Our caller may now close its camera, which must not be in the middle of a read.
            taker.join(_SECONDS_FOR_A_LAST_ITEM)


def progress(items: Iterable[T], title: str, total: int, done: int = 0) -> Iterator[T]:
    """Shows a bar on a terminal, and elsewhere logs a plain line twice a minute."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from tqdm import tqdm  # Slow to import, and `predict` shows no bar.

        yield from tqdm(items, title, total, leave=False, initial=done, dynamic_ncols=True)
        return
    last = time.monotonic()
    for count, item in enumerate(items, done + 1):
        yield item
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log.info(f"{title}: {count:,} of {total:,}")


@contextlib.contextmanager
def hiding(module: str) -> Iterator[None]:
    """Unless it is imported already, importing it fails meanwhile, as if it were not installed."""
    if module in sys.modules:
        yield
        return
    sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[module]
