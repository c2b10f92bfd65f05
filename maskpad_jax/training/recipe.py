"""A config as typed settings, and what may change in it when a run resumes."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from maskpad_jax.data.augment import Augment
from maskpad_jax.data.building import DataSettings
from maskpad_jax.files.errors import require_choice, require_range
from maskpad_jax.files.jobs import log
from maskpad_jax.files.settings import INCIDENTAL, flattened
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.kernels import Compute
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.network import Weights, initial_weights
from maskpad_jax.model.scores import SCORES

# Besides the incidental ones: how long to go on, what suits the hardware, other commands' settings.
_FREE_TO_CHANGE = (
    *INCIDENTAL, "train.epochs", "model.conv", "model.precision",
    "convert.", "identify.", "embedder.", "environment.",
)  # fmt: skip


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    """A config's `train` section."""

    epochs: int
    batch_size: int
    learning_rate: float
    plateau_epochs: int
    plateau_factor: float
    label_smoothing: float
    stream_weight: float
    binary_labels: bool
    init_from: str
    checkpoint_minutes: float

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "plateau_epochs"):
            require_range(f"train.{name}", getattr(self, name), 1)
        for name in ("learning_rate", "stream_weight", "checkpoint_minutes"):
            require_range(f"train.{name}", getattr(self, name), 0)
        for name in ("plateau_factor", "label_smoothing"):
            require_range(f"train.{name}", getattr(self, name), 0, 1)


class Recipe:
    """Checks a whole config before any work starts."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = json.loads(json.dumps(config))  # a copy, as `config.json` will hold it
        self.seed: int = config["seed"]
        self.data = DataSettings(**config["data"])
        self.augment = Augment(config["augment"])
        self.train = TrainSettings(**config["train"])
        self.score: str = config["model"]["score"]
        self.compute = Compute.choose(config["model"]["conv"], config["model"]["precision"])
        require_range("seed", self.seed, 0, 2**31 - 1)
        require_choice("model.score", self.score, SCORES)
        self._source = Model.load(self.train.init_from) if self.train.init_from else None
        if self._source:
            self._adopt(self._source)
        self.architecture(Architecture.classes)

    def _adopt(self, source: Model) -> None:
        """Trained streams work only with the architecture that they were trained in."""
        for name, value in source.description()["architecture"].items():
            value = list(value) if isinstance(value, tuple) else value
            if name not in ("classes", "dropout") and self.config["model"][name] != value:
                log.info(f"model.{name} is {value}, as in {self.train.init_from}")
                self.config["model"][name] = value

    def architecture(self, classes: tuple[str, ...]) -> Architecture:
        return Architecture.from_config(self.config["model"], classes)

    def first_weights(self, architecture: Architecture) -> Weights:
        """Random weights or, when fine-tuning, the given model's streams under new heads."""
        trained = self._source.weights if self._source else {}
        streams = {name: value for name, value in trained.items() if name.startswith("streams.")}
        return initial_weights(architecture, self.seed) | streams


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """What has changed between two `config.json`s that would make them two experiments."""
    old = flattened(before)
    return [
        f"{key} was {old[key]!r} and is now {value!r}"
        for key, value in flattened(now).items()
        if old.get(key, value) != value and not key.startswith(_FREE_TO_CHANGE)
    ]
