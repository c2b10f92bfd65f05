"""Augmentations that imitate other rooms and cameras, and attacks made from live pictures."""

import cv2
import numpy as np
from numpy.random import Generator

from maskpad_jax.io.pictures import Picture


def backdrop(x: Picture, rng: Generator) -> Picture:
    """A plain wall in place of all but an oval for the head and another for the shoulders.

    Prints are often of studio portraits. Without this, a plain wall is learnt as a sign of one.
    """
    size = rng.uniform(0.8, 1)
    head = _oval(x, 0.47, 0.38 * size, 0.47 * size)
    kept = np.maximum(head, _oval(x, 1.05, 0.55, 0.25))
    corners = rng.uniform(100, 250) + rng.normal(0, 12, 3) + rng.normal(0, 8, (2, 2, 1))
    wall = cv2.resize(corners.clip(0, 255).astype(np.uint8), x.shape[1::-1])
    return cv2.blendLinear(x, wall, kept, 1 - kept)


def _oval(x: Picture, middle: float, half_width: float, half_height: float) -> np.ndarray:
    """1 inside and 0 outside, with a soft edge. Lengths are shares of the picture's sides."""
    down, across = (np.linspace(0, 1, side, dtype=np.float32) for side in x.shape[:2])
    radius = np.hypot((down[:, None] - middle) / half_height, (across - 0.5) / half_width)
    return np.clip(10 * (1 - radius) + 0.5, 0, 1)


def zoom(x: Picture, rng: Generator) -> Picture:
    """Keeps 70% to 100% of the side, anywhere, with each axis stretched by up to 8%."""
    shares = np.minimum(rng.uniform(0.7, 1) * rng.uniform(0.92, 1.08, 2), 1)
    height, width = kept = np.round(shares * x.shape[:2]).astype(int)
    top, left = rng.integers(x.shape[:2] - kept, endpoint=True)
    return cv2.resize(x[top : top + height, left : left + width], x.shape[1::-1])


def white_balance(x: Picture, rng: Generator) -> Picture:
    """A gain within 15% for each channel, times an exposure of 0.6 to 1.2."""
    return cv2.transform(x, np.diag(rng.uniform(0.85, 1.15, 3) * rng.uniform(0.6, 1.2)))


def low_resolution(x: Picture, rng: Generator) -> Picture:
    """Down to between a quarter and all of the side, and back."""
    scale = rng.uniform(0.25, 1)
    small = cv2.resize(x, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, x.shape[1::-1])


def compression(x: Picture, rng: Generator) -> Picture:
    """JPEG at a quality of 30 to 95."""
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 96))]
    content = cv2.imencode(".jpg", cv2.cvtColor(x, cv2.COLOR_RGB2BGR), quality)[1]
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def simulated_attack(x: Picture, rng: Generator) -> Picture:
    return moire(x, rng) if rng.random() < 0.75 else without_texture(x, rng)


def without_texture(x: Picture, rng: Generator) -> Picture:
    """Smooth between its edges, as a mask or a poor print is, with 70% to all of its contrast."""
    smooth = cv2.bilateralFilter(cv2.medianBlur(x, 5), 7, rng.uniform(25, 70), 5)
    contrast = rng.uniform(0.7, 1)
    return (contrast * smooth + (1 - contrast) * smooth.mean((0, 1))).astype(np.uint8)


def moire(x: Picture, rng: Generator) -> Picture:
    """A photographed screen's curved, coloured bands: 4 to 16 px apart, and 4% to 12% deep."""
    rows, columns = np.indices(x.shape[:2], np.float32)
    bend, period, angle = rng.uniform(-1, 1), rng.uniform(4, 16), rng.uniform(0, np.pi)
    along = columns * np.cos(angle) + rows * np.sin(angle) + bend * (rows**2 + columns**2) / 900
    depth, phases = rng.uniform(0.04, 0.12), rng.uniform(0, 3, 3)
    bands = np.sin((2 * np.pi * along[..., None] / period + phases).astype(np.float32))
    return np.clip(x * (1 + depth * bands), 0, 255).astype(np.uint8)
