"""The learning rate and the kept epoch. Both follow from the history, so they need no state."""

import math
from collections.abc import Mapping, Sequence

from maskpad_jax.config import TrainConfig


def epoch_rate(settings: TrainConfig, history: Sequence[Mapping[str, float]]) -> float:
    """The next epoch's learning rate, which `step_factor` then scales."""
    acers = [row["dev_acer"] for row in history] if settings.schedule == "plateau" else []
    return plateau_rate(
        acers, settings.learning_rate, settings.plateau_epochs, settings.plateau_factor
    )


def step_factor(settings: TrainConfig, step: int, steps_per_epoch: int) -> float:
    """A linear warm-up, and under the cosine schedule half a cosine from there to 0."""
    warmup = round(settings.warmup_epochs * steps_per_epoch)
    if step < warmup:
        return (step + 1) / warmup
    if settings.schedule != "cosine":
        return 1.0
    done = (step - warmup) / (settings.epochs * steps_per_epoch - warmup)
    return (1 + math.cos(math.pi * done)) / 2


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


def best_epoch(settings: TrainConfig, history: Sequence[Mapping[str, float]]) -> int:
    """The epoch to keep: that with the lowest dev ACER, and among ties the lowest dev log-loss."""
    candidates = history[-1:] if settings.keep_last else history
    return int(min(candidates, key=lambda row: (row["dev_acer"], row["dev_log_loss"]))["epoch"])
