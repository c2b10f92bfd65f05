"""TFDS builders. Importing this package registers them, so `tfds.builder(name, root=...)` works."""

from tfds_builders.folder import Folder
from tfds_builders.hifimask import Hifimask
from tfds_builders.synthetic import Synthetic

__all__ = ["Folder", "Hifimask", "Synthetic"]
