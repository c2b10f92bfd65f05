"""The five points that a detector finds, and how well it finds them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from maskpad_jax.data.uhdb31 import Shot
from maskpad_jax.recognition import protocols

Fives = Float[np.ndarray, "pictures 5 2"]


def five_of(landmarks: np.ndarray, places: Sequence[int]) -> np.ndarray:
    """From the landmarks at these places: the four eye corners, nose tip and mouth corners."""
    seven = landmarks[..., list(places), :]
    eyes = (seven[..., 0:4:2, :] + seven[..., 1:4:2, :]) / 2
    return np.concatenate([eyes, seven[..., 4:, :]], -2)


def pupil_distances(points: Fives) -> Float[np.ndarray, " pictures"]:
    return np.linalg.norm(points[:, 0] - points[:, 1], axis=1)


def hits(
    boxes: Float[np.ndarray, "pictures 4"], landmarks: Float[np.ndarray, "pictures 12 2"]
) -> Bool[np.ndarray, " pictures"]:
    """A hit is a main face whose box holds the landmarks' centre or, without them, any face."""
    corner, size, centre = boxes[:, :2], boxes[:, 2:], _mean_of_known(landmarks)
    return np.isfinite(boxes[:, 0]) & ~((centre < corner) | (centre > corner + size)).any(1)


def errors(shots: Sequence[Shot], found: Fives, truth: Fives) -> Float[np.ndarray, " pictures"]:
    """In units of the subject's frontal distance between pupils, which in profile is near 0."""
    frontal = {
        shot.subject: distance
        for shot, distance in zip(shots, pupil_distances(truth), strict=True)
        if protocols.role(shot) == protocols.GALLERY
    }
    units = [frontal.get(shot.subject) or np.nan for shot in shots]
    return _mean_of_known(np.linalg.norm(found - truth, axis=2)) / units


def _mean_of_known(by_point: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(by_point).mean(1).filled(np.nan)
