"""Every number of a training step and of inference.

A trace runs from the input to the loss and back, so the first difference is at the faulty layer.
"""

import re
from collections.abc import Sequence

import numpy as np

from maskpad_jax.config import TrainConfig
from maskpad_jax.interop import weight_names
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.network import Weights

Trace = dict[tuple[str, str], np.ndarray]  # by quantity and layer
Batches = Sequence[tuple[np.ndarray, np.ndarray]]  # crops and labels

OUTPUT, LOSS, GRADIENT, STATISTIC = "output", "loss", "gradient", "statistic"
INFERENCE, TRAINED = "inference", "after Adam"
LEARNING_RATE = TrainConfig.learning_rate


def by_layer(architecture: Architecture, quantity: str, weights: Weights) -> dict:
    """Gradients are listed from the heads backwards, as they are computed."""
    names = [name for name in weight_names.torch_names(architecture) if name in weights]
    return {
        (quantity, _short(name)): weights[name]
        for name in (reversed(names) if quantity == GRADIENT else names)
    }


def _short(name: str) -> str:
    return re.sub(r"(streams|blocks|conv)\.", "", name).replace("heads", "head")


def without_idle_taps(architecture: Architecture, weights: Weights) -> Weights:
    """Leaves out the centre taps of CDC kernels at theta = 1, where they have no effect.

    Their gradient is exactly 0 here. PyTorch's is rounding noise, which Adam amplifies.
    """
    return {
        name: np.delete(np.reshape(value, (9, -1)), 4, 0)
        if architecture.theta == 1 and value.ndim == 4 and name.startswith("streams.cdc.")
        else value
        for name, value in weights.items()
    }
