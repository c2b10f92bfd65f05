"""How long the devices stand idle for want of a batch."""

import math
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")


class InputWait:
    """The host's wait for a batch counts only from when the devices finished the step before.

    Steps run behind the host, so its whole wait would be near 100% whenever input is the slower.
    """

    def __init__(self) -> None:
        self._waited = self._elapsed = 0.0
        self._watcher = ThreadPoolExecutor(1)
        self._finished: Future[float] | None = None

    def timing(self, batches: Iterable[T]) -> Iterator[T]:
        started = asked = time.perf_counter()
        for batch in batches:
            if not self._finished or self._finished.done():
                idle_since = max(asked, self._finished.result()) if self._finished else asked
                self._waited += time.perf_counter() - idle_since
            yield batch
            asked = time.perf_counter()
            self._elapsed = asked - started

    def step_began(self, result: Any) -> None:
        self._finished = self._watcher.submit(_time_when_ready, result)

    def share(self) -> float:
        """On the host that waited most, since it holds up the others. All of them must call it."""
        own = self._waited / self._elapsed if self._elapsed else math.nan
        if jax.process_count() == 1:
            return own
        return float(multihost_utils.process_allgather(np.array(own, np.float32)).max())


def _time_when_ready(result: Any) -> float:
    result.block_until_ready()
    return time.perf_counter()
