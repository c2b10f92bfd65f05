"""TFDS builders. Importing this package registers them, so `tfds.builder(name, root=...)` works."""

from tfds_builders.folder import Folder
from tfds_builders.hifimask import Hifimask
from tfds_builders.synthetic import Synthetic
from tfds_builders.uhdb31 import Uhdb31

__all__ = ["Folder", "Hifimask", "Synthetic", "Uhdb31"]
