"""What a config means for training, and what may change in it when a run resumes."""

import dataclasses

from maskpad_jax.config import INCIDENTAL, Config, as_for_one_source
from maskpad_jax.jobs import log
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.network import Weights, initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.training.optimizers import Optimizer
from maskpad_jax.training.step import Loss, Step

# Besides the incidental ones: what suits the hardware, and other commands' settings. Any other
# setting, and so any new one, is held fixed.
_FREE_TO_CHANGE: tuple[str, ...] = (
    *INCIDENTAL, "model.conv", "model.precision",
    "convert.", "identify.", "embedder.",
)  # fmt: skip


class Recipe:
    """Checks a whole config before any work starts."""

    def __init__(
        self, config: Config, optimizer: Optimizer | None = None, loss: Loss | None = None
    ) -> None:
        """`optimizer` and `loss` replace the config's. docs/extending.md describes them."""
        self.config, self.optimizer, self.loss = config, optimizer, loss
        self.compute = Compute.choose(config.model.conv, config.model.precision, training=True)
        self.scoring = Compute.choose(config.model.conv, config.model.precision)  # of dev and test
        self.source = Model.load(config.train.init_from) if config.train.init_from else None
        if self.source:
            self._adopt(self.source)
        step, train = self.step(Architecture.classes), self.config.train
        # A loss of the user's may look at the streams' maps.
        self.trains_only_heads = not loss and all(
            n.startswith("heads.") for n in step.trained_shapes()
        )
        if not step.pretrained and (train.tuned_blocks is not None or train.pretrained_rate != 1):
            log.warning("No stream is pretrained, so all are trained in full, at the one rate.")

    @property
    def sets_the_rate(self) -> bool:
        """Otherwise the optimiser has a rate of its own, which we cannot see."""
        return self.optimizer is None or callable(self.optimizer)

    def _adopt(self, source: Model) -> None:
        """Trained streams work only with the architecture that they were trained in."""
        for name, value in dataclasses.asdict(source.architecture).items():
            if name not in ("classes", "dropout") and getattr(self.config.model, name) != value:
                log.info(f"model.{name} is {value}, as in {self.config.train.init_from}")
                self.config = self.config.updated({f"model.{name}": value})

    def step(self, classes: tuple[str, ...]) -> Step:
        architecture = Architecture.from_config(self.config.model, classes)
        return Step(architecture, self.compute, self.config, self.optimizer, self.loss)

    def first_weights(self, architecture: Architecture) -> Weights:
        """When fine-tuning, the given model's streams under new heads."""
        trained = self.source.weights if self.source else None
        return initial_weights(architecture, self.config.seed, trained)


def differences(before: Config, now: Config) -> list[str]:
    """What has changed between two configs that would make them two experiments."""
    old, free = before.flat(), _FREE_TO_CHANGE
    if now.train.schedule != "cosine":  # A cosine's length sets the rate of every step.
        free = (*free, "train.epochs")
    changes = [
        f"{key} was {old[key]!r} and is now {value!r}"
        for key, value in now.flat().items()
        if old.get(key, value) != value and not as_for_one_source(key).startswith(free)
    ]
    were, are = (sorted(config.data.sources) for config in (before, now))
    return changes + [f"data.sources were {were} and are now {are}"] * (were != are)
