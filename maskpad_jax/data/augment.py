"""The paper's seven augmentations, and a flip, on OpenCV. The strengths are ours."""

import dataclasses
import functools
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from maskpad_jax.config import AugmentConfig
from maskpad_jax.data import camera
from maskpad_jax.io.pictures import Picture

_LUMA = np.array([0.299, 0.587, 0.114])
_NOISE_MARGIN = 256
_NOISE_LEVELS = (2, 4, 6, 8)


def flip(x: Picture, _rng: Generator) -> Picture:
    return cv2.flip(x, 1)


def rotate(x: Picture, rng: Generator) -> Picture:
    """By up to 30 degrees either way, mirroring the borders."""
    height, width = x.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), rng.uniform(-30, 30), 1)
    return cv2.warpAffine(x, matrix, (width, height), borderMode=cv2.BORDER_REFLECT_101)


def colour_jitter(x: Picture, rng: Generator) -> Picture:
    """Brightness, contrast and saturation by up to 20%, and hue by up to 18 degrees.

    All four are linear in RGB, so together they are one matrix and one pass over the picture.
    """
    brightness, contrast, saturation = rng.uniform(0.8, 1.2, 3)
    angle = np.radians(rng.uniform(-18, 18))
    about_grey = cv2.Rodrigues(np.full(3, angle / np.sqrt(3)))[0]
    linear = brightness * contrast * (saturation * about_grey + (1 - saturation) * _LUMA)
    offset = brightness * (1 - contrast) * (_LUMA @ cv2.mean(x)[:3])
    return cv2.transform(x, np.column_stack([linear, [offset] * 3]).astype(np.float32))


def brightness_contrast(x: Picture, rng: Generator) -> Picture:
    """A gain within 20%, and an offset within 20% of the range."""
    gain, offset = rng.uniform(-0.2, 0.2, 2)
    return cv2.addWeighted(x, 1 + gain, x, 0, 255 * offset)


def motion_blur(x: Picture, rng: Generator) -> Picture:
    """Along a line in any direction, 3 to 7 px long at 224 px and in proportion at other sizes."""
    radius = rng.integers(1, max(1, round(3 * len(x) / 224)), endpoint=True)
    angle = rng.uniform(0, np.pi)
    dx, dy = round(radius * np.cos(angle)), round(radius * np.sin(angle))
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    cv2.line(kernel, (radius - dx, radius - dy), (radius + dx, radius + dy), 1.0)
    return cv2.filter2D(x, -1, kernel / kernel.sum())


def gaussian_noise(x: Picture, rng: Generator) -> Picture:
    """With a deviation of 2 to 8 grey levels.

    Drawing a picture's worth of normal numbers takes longer than all the other augmentations
    together, so this cuts a window, at one of 262,144 places, from fields drawn once.
    """
    height, width = x.shape[:2]
    field = _noise_field(height, width, _NOISE_LEVELS[rng.integers(len(_NOISE_LEVELS))])
    top, left = rng.integers(_NOISE_MARGIN, size=2)
    return cv2.addWeighted(x, 1, field[top : top + height, left : left + width], 1, -128)


@functools.cache
def _noise_field(height: int, width: int, deviation: int) -> Picture:
    shape = (height + _NOISE_MARGIN, width + _NOISE_MARGIN, 3)
    return np.random.default_rng(deviation).normal(128, deviation, shape).round().astype(np.uint8)


def grid_shuffle(x: Picture, rng: Generator) -> Picture:
    """Permutes the cells of a 3x3 grid."""
    height, width = x.shape[0] // 3, x.shape[1] // 3
    cells = [
        np.s_[i * height : (i + 1) * height, j * width : (j + 1) * width]
        for i in range(3)
        for j in range(3)
    ]
    out = x.copy()
    for cell, source in zip(cells, rng.permutation(9), strict=True):
        out[cell] = x[cells[source]]
    return out


def cutout(x: Picture, rng: Generator) -> Picture:
    """Blacks out a square with 10% to 30% of the picture's side."""
    side = max(1, round(rng.uniform(0.1, 0.3) * min(x.shape[:2])))
    top, left = (rng.integers(length - side, endpoint=True) for length in x.shape[:2])
    out = x.copy()
    out[top : top + side, left : left + side] = 0
    return out


# In the order that they are applied.
_PAPERS = (
    flip, rotate, colour_jitter, brightness_contrast,
    motion_blur, gaussian_noise, grid_shuffle, cutout,
)  # fmt: skip
_CAMERAS = (
    camera.backdrop,
    camera.zoom,
    camera.white_balance,
    camera.low_resolution,
    camera.compression,
)
AUGMENTATIONS: dict[str, Callable[[Picture, Generator], Picture]] = {
    function.__name__: function for function in (*_PAPERS, *_CAMERAS)
}


@dataclasses.dataclass(frozen=True)
class Augment:
    """Applies each augmentation with its own probability."""

    probabilities: AugmentConfig

    def __call__(self, x: Picture, rng: Generator) -> Picture:
        # Each chain draws its own numbers, so that a new chain changes no stored run's batches.
        for chain in (_PAPERS, _CAMERAS):
            for function, draw in zip(chain, rng.random(len(chain)), strict=True):
                if draw < getattr(self.probabilities, function.__name__):
                    x = function(x, rng)
        return x
