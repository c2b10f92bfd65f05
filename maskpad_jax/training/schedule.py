"""The learning rate and the kept epoch. Both follow from the history, so they need no state."""

import math
from collections.abc import Mapping, Sequence


def plateau_rate(dev_acers: Sequence[float], rate: float, epochs: int, factor: float) -> float:
    """Multiplies the rate by `factor` after each `epochs` in a row with no better dev ACER.

    This is PyTorch's `ReduceLROnPlateau(patience=epochs - 1, threshold=0, eps=0)`. optax's own
    counts steps, not epochs.
    """
    best, waited = math.inf, 0
    for acer in dev_acers:
        best, waited = (acer, 0) if acer < best else (best, waited + 1)
        if waited == epochs:
            rate, waited = rate * factor, 0
    return rate


def best_epoch(history: Sequence[Mapping[str, float]]) -> int:
    """The epoch with the lowest dev ACER. The lower dev log-loss breaks a tie."""
    return int(min(history, key=lambda row: (row["dev_acer"], row["dev_log_loss"]))["epoch"])
