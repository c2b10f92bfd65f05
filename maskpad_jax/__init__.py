"""Tells live faces from 3D masks: `maskpad_jax.load("runs/dual").predict("photo.jpg")`."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from maskpad_jax import forks  # noqa: F401  It must be imported before a fork to see one.
from maskpad_jax.errors import InputError

if TYPE_CHECKING:
    from maskpad_jax.inference.predictor import Predictor
    from maskpad_jax.model.backbones.backbone import Backbone, Scaling
    from maskpad_jax.model.backbones.registry import register_backbone
    from maskpad_jax.model.ops.cdc import CentralDifferenceConv
    from maskpad_jax.workflows.api import evaluate, train

__all__ = [
    "Backbone",
    "CentralDifferenceConv",
    "InputError",
    "Scaling",
    "evaluate",
    "load",
    "register_backbone",
    "train",
]
__version__ = "0.1.0"

# Imported when they are first used, because importing JAX takes a second.
_LAZY = {
    "Backbone": "model.backbones.backbone",
    "CentralDifferenceConv": "model.ops.cdc",
    "Scaling": "model.backbones.backbone",
    "register_backbone": "model.backbones.registry",
    "train": "workflows.api",
    "evaluate": "workflows.api",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def load(
    model: str | os.PathLike[str], detector: str | None = None, precision: str = "auto"
) -> "Predictor":
    """Opens a run folder, a model file, or an ONNX export, which needs no JAX.

    Faces are found as they were in training, unless `detector` is `yunet`, `none` (the pictures
    are already cropped) or a CSV of boxes. `precision` is `float32`, `bfloat16`, or `auto`, which
    on a CPU is float32.
    """
    from maskpad_jax.inference.predictor import Predictor

    return Predictor.load(model, detector, precision)
