"""A config's settings under the dotted names that users type."""

from collections.abc import Mapping
from typing import Any

# These make no difference to an experiment. The dataset's digests stand in for its paths.
INCIDENTAL = ("data.root", "data.detector", "train.checkpoint_minutes")


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config's values under keys such as `train.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        is_section = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def assignment(key: str, value: object) -> str:
    """`key=value`, as it follows `--config.` on a command line."""
    return f"{key}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"
