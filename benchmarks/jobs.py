"""What is timed. It imports neither JAX nor PyTorch, so each contestant has only its own."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

Work = Callable[[], Any]


@dataclasses.dataclass(frozen=True)
class Network:
    streams: tuple[str, ...] = ("vanilla", "cdc")
    width: int = 64
    size: int = 224
    cpu_batch: int = 8  # in training. The paper's 36 would take minutes a turn.

    @classmethod
    def named(cls, name: str) -> "Network":
        """One of `NETWORKS`, or the paper's network as WIDTHxPIXELS."""
        return NETWORKS.get(name) or cls(cls.streams, *map(int, name.split("x")))


NETWORKS = {
    "paper": Network(),
    "small": Network(width=16, size=48, cpu_batch=32),
    "resnet18": Network(("resnet18",), cpu_batch=32),
    "pretrained": Network(("dinov2_small",)),
}


@dataclasses.dataclass(frozen=True)
class Job:
    batch: int
    network: Network = NETWORKS["paper"]
    precision: str = "auto"
    steps: int = 1  # in one call of the work, which waits only for the last, as a real loop does

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Random crops and labels."""
        rng, size = np.random.default_rng(0), self.network.size
        crops = rng.integers(0, 256, (self.batch, size, size, 3), np.uint8)
        return crops, rng.integers(0, 3, self.batch, np.int32)
