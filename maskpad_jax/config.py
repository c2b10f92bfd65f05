"""Every setting, with its type, its default and its limits. docs/configuration.md explains them."""

import dataclasses
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from maskpad_jax import config_changes, labels
from maskpad_jax.errors import InputError, require_choice, require_range, require_scaling

if TYPE_CHECKING:
    from ml_collections import ConfigDict

# These make no difference to an experiment. The dataset's digests stand in for its paths.
INCIDENTAL = ("data.root", "data.detector", "train.checkpoint_minutes")
DEFAULT_PROTOCOL = "challenge"  # HiFiMask's. For a layout, it means the whole dataset.
PRECISIONS = "auto", "float32", "bfloat16"
CONCAT = "concat"  # the head on all the streams


@dataclasses.dataclass(frozen=True)
class SourceConfig:
    """One of several datasets in a run. Each setting is `data`'s of the same name."""

    name: str = "folder"
    root: str = ""
    layout: str = ""
    protocol: str = DEFAULT_PROTOCOL
    live: tuple[str, ...] = ()
    pattern: str = ""
    # None means `data`'s own.
    detector: str | None = None
    min_confidence: float | None = None
    frames_per_video: int | None = None


@dataclasses.dataclass(frozen=True)
class DataConfig:
    name: str = "hifimask"
    root: str = ""
    layout: str = ""
    protocol: str = DEFAULT_PROTOCOL
    live: tuple[str, ...] = ()
    pattern: str = ""
    image_size: int = 224
    detector: str = "yunet"
    crop_scale: float | None = None  # None means `widest_crop`, narrowed if the data calls for it.
    widest_crop: float = 1.5
    min_confidence: float | None = None  # None means the detector's own cut.
    frames_per_video: int = 10
    hold_out: str = ""  # `column=value`
    sources: dict[str, SourceConfig] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        require_range("data.image_size", self.image_size, 8, 1024)
        require_range("data.widest_crop", self.widest_crop, 0.1, 10)
        if self.crop_scale is not None:
            require_range("data.crop_scale", self.crop_scale, 0.1, 10)
        require_range("data.min_confidence", self.min_confidence or 0, 0, 1)
        require_range("data.frames_per_video", self.frames_per_video, 1)
        names: dict[str, str] = {}
        for name in self.sources:
            # It becomes the start of its subjects' names, which are compared by their identity.
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise InputError(
                    f"A source's name is lower-case letters, digits and _: not {name}."
                )
            if (other := names.setdefault(labels.identity(name), name)) != name:
                raise InputError(f"The sources {other} and {name} need names that differ more.")
        for key in ("root", "layout", "protocol", "live", "pattern") if self.sources else ():
            if getattr(self, key) != getattr(SourceConfig, key):
                raise InputError(
                    f"With data.sources, each has its own {key}. In place of data.{key}, set "
                    f"data.sources.NAME.{key}, where NAME is {' or '.join(self.sources)}."
                )

    @property
    def requested_crop(self) -> float:
        """The crop's scale before any narrowing: the user's, or else the recipe's."""
        return self.crop_scale or self.widest_crop


@dataclasses.dataclass(frozen=True)
class AugmentConfig:
    """The probability of each augmentation."""

    flip: float = 0.0
    rotate: float = 0.0
    colour_jitter: float = 0.0
    brightness_contrast: float = 0.0
    motion_blur: float = 0.0
    gaussian_noise: float = 0.0
    grid_shuffle: float = 0.0
    cutout: float = 0.0
    backdrop: float = 0.0
    zoom: float = 0.0
    white_balance: float = 0.0
    low_resolution: float = 0.0
    compression: float = 0.0

    def __post_init__(self) -> None:
        for name, probability in vars(self).items():
            require_range(f"augment.{name}", probability, 0, 1)


@dataclasses.dataclass(frozen=True)
class NetworkConfig:
    """What the network computes. A model file keeps these."""

    streams: tuple[str, ...] = ("vanilla", "cdc")  # in the order that their features are joined
    dropout: float = 0.2
    logit_scale: float = 0.125
    standardise: bool = False  # the pooled features, before the heads
    # ResNet9's. Its input is (pixel - mean) / std, with the channels in this order.
    width: int = 64
    theta: float = 1.0
    celu_alpha: float = 0.075
    norm_epsilon: float = 1e-5
    channel_order: str = "rgb"
    input_mean: tuple[float, ...] = (127.5, 127.5, 127.5)
    input_std: tuple[float, ...] = (127.5, 127.5, 127.5)
    # DINOv2's, counted from 1.
    pooled_blocks: tuple[int, ...] = (12,)

    def __post_init__(self) -> None:
        for name in ("streams", "pooled_blocks"):
            if not 0 < len(values := getattr(self, name)) == len(set(values)):
                raise InputError(f"model.{name} is {values}; give one or more, each once.")
        for stream in self.streams:
            require_stream_name(stream)
        require_scaling("model.input_", self.input_mean, self.input_std)
        require_choice("model.channel_order", self.channel_order, ("rgb", "bgr"))
        require_range("model.width", self.width, 1, 512)
        require_range("model.theta", self.theta, 0, 1)
        require_range("model.dropout", self.dropout, 0, 0.99)
        require_range("model.celu_alpha", self.celu_alpha, 1e-6)
        require_range("model.norm_epsilon", self.norm_epsilon, 1e-12)
        require_range("model.logit_scale", self.logit_scale, 1e-6)
        require_range("model.pooled_blocks", min(self.pooled_blocks), 1)


def require_stream_name(name: str) -> None:
    """It becomes part of the names of weights and of a score file's columns."""
    if name == CONCAT or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(
            f"{name!r} cannot be one of model.streams. A backbone's name is lower-case letters, "
            f"digits and _, and is not {CONCAT}."
        )


@dataclasses.dataclass(frozen=True)
class ModelConfig(NetworkConfig):
    score: str = "probability"
    conv: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("model.score", self.score, ("probability", "tempered"))


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    epochs: int = 80
    batch_size: int = 36
    optimizer: str = "adam"
    learning_rate: float = 6.7e-4
    momentum: float = 0.9  # SGD's
    weight_decay: float = 0.0
    clip_norm: float = 0.0  # 0 means no clipping.
    schedule: str = "plateau"
    warmup_epochs: float = 0.0
    plateau_epochs: int = 10
    plateau_factor: float = 0.2
    average_decay: float = 0.0  # 0 means no weight average.
    tuned_blocks: int | None = None  # A pretrained stream's other blocks are frozen. None is all.
    pretrained_rate: float = 1.0  # times the learning rate
    label_smoothing: float = 0.1
    stream_weight: float = 0.5
    binary_labels: bool = False
    balance_classes: bool = True
    balance_sources: bool = False
    simulated_attacks: float = 0.0  # their share of the draws
    draws: int = 0  # 0 means that each epoch draws afresh.
    keep_last: bool = False  # the last epoch, and not dev's best
    between_medians: float | None = None  # None puts the threshold at dev's EER.
    init_from: str = ""
    checkpoint_minutes: float = 10.0

    def __post_init__(self) -> None:
        require_choice("train.optimizer", self.optimizer, ("adam", "adamw", "sgd"))
        require_choice("train.schedule", self.schedule, ("plateau", "cosine", "constant"))
        for name in ("epochs", "batch_size", "plateau_epochs"):
            require_range(f"train.{name}", getattr(self, name), 1)
        for name in (
            "learning_rate", "weight_decay", "clip_norm", "warmup_epochs", "tuned_blocks",
            "pretrained_rate", "stream_weight", "draws", "checkpoint_minutes",
        ):  # fmt: skip
            require_range(f"train.{name}", getattr(self, name) or 0, 0)
        for name in ("momentum", "plateau_factor", "label_smoothing", "between_medians"):
            require_range(f"train.{name}", getattr(self, name) or 0, 0, 1)
        require_range("train.simulated_attacks", self.simulated_attacks, 0, 0.4)
        require_range("train.average_decay", self.average_decay, 0, 0.99999)


@dataclasses.dataclass(frozen=True)
class ConvertConfig:
    classes: tuple[str, ...] = ("live", "resin", "transparent")  # in a PyTorch checkpoint's order


@dataclasses.dataclass(frozen=True)
class IdentifyConfig:
    generic_mesh: str = ""
    key_landmarks: tuple[int, ...] = (0, 1, 2, 3, 4, 10, 11)


@dataclasses.dataclass(frozen=True)
class EmbedderConfig:
    """What a face model's input must be. The defaults are SFace's."""

    size: int = 112
    alignment: str = "landmarks"
    crop_scale: float = 1.0
    channel_order: str = "rgb"
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        require_range("embedder.size", self.size, 1, 1024)
        require_choice("embedder.alignment", self.alignment, ("landmarks", "box"))
        require_choice("embedder.channel_order", self.channel_order, ("rgb", "bgr"))
        require_range("embedder.crop_scale", self.crop_scale, 0.1, 10)
        require_scaling("embedder.", self.mean, self.std)


@dataclasses.dataclass(frozen=True)
class Config:
    seed: int = 0
    data: DataConfig = DataConfig()
    augment: AugmentConfig = AugmentConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    convert: ConvertConfig = ConvertConfig()
    identify: IdentifyConfig = IdentifyConfig()
    embedder: EmbedderConfig = EmbedderConfig()

    def __post_init__(self) -> None:
        require_range("seed", self.seed, 0, 2**31 - 1)

    def flat(self) -> dict[str, Any]:
        return config_changes.flattened(dataclasses.asdict(self))

    def updated(self, settings: Mapping[str, Any]) -> "Config":
        """With these settings, nested or under dotted names. Text is parsed as a flag's is."""
        return config_changes.applied(self, settings)


def as_for_one_source(key: str) -> str:
    """`data.root` for `data.sources.oulu.root`, and any other key as it is."""
    return re.sub(r"^data\.sources\.[^.]+", "data", key)


def defaults() -> "ConfigDict":
    """What a config file starts from. Its types are checked later, by `Config.updated`."""
    from ml_collections import ConfigDict

    def section(values: dict[str, Any]) -> ConfigDict:
        nested = {k: section(v) if isinstance(v, dict) else v for k, v in values.items()}
        return ConfigDict(nested, type_safe=False)

    config = section(dataclasses.asdict(Config())).lock()
    config.data.sources.unlock()
    return config


def assignment(key: str, value: object) -> str:
    """`key=value`, as it follows `--config.` on a command line."""
    return f"{key}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"
