"""Embedding every picture of one resolution, and the gallery's 3D views. Both are cached."""

import dataclasses
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from etils import epath

from maskpad_jax.data import uhdb31
from maskpad_jax.data.uhdb31 import View
from maskpad_jax.faces import detection
from maskpad_jax.files import jobs, meshes, pictures, storage
from maskpad_jax.files.errors import InputError, UnreadableError
from maskpad_jax.files.jobs import log
from maskpad_jax.files.meshes import LANDMARKS, Mesh
from maskpad_jax.files.pictures import Picture
from maskpad_jax.recognition import lifting
from maskpad_jax.recognition.embedders import OnnxEmbedder

Arrays = dict[str, np.ndarray]

# In MediaPipe's canonical face, the vertices of the four eye corners, nose tip and mouth corners.
_CANONICAL_VERTICES, _CANONICAL_POINTS = 468, [33, 133, 362, 263, 1, 61, 291]


def five_points(seven: np.ndarray) -> np.ndarray:
    """A detector's five points, from the four eye corners, nose tip and mouth corners."""
    eyes = (seven[..., 0:4:2, :] + seven[..., 1:4:2, :]) / 2
    return np.concatenate([eyes, seven[..., 4:, :]], -2)


@dataclasses.dataclass(frozen=True)
class Measurer:
    embed: OnnxEmbedder
    detector: str
    key_landmarks: list[int]  # where the seven of `five_points` are among the twelve
    cache: epath.Path

    def __post_init__(self) -> None:
        if len(self.key_landmarks) != 7 or not all(0 <= i < LANDMARKS for i in self.key_landmarks):
            raise InputError("identify.key_landmarks takes seven numbers from 0 to 11.")

    def pictures(self, views: Sequence[View]) -> Arrays:
        """Each view's `embedding`, true `landmarks`, and the detector's `box` and five `points`."""
        detect = detection.open_detector(self.detector)

        def measure(view: View) -> Arrays:
            found = {
                "embedding": np.full(self.embed.length, np.nan),
                "landmarks": np.full((LANDMARKS, 2), np.nan),
                "box": np.full(4, np.nan),
                "points": np.full((5, 2), np.nan),
            }
            try:
                picture, found["landmarks"] = view.load()
            except UnreadableError as error:
                log.warning(f"Unreadable, so a miss: {view.image.path} ({error})")
                return found
            for face in detect(picture, view.image.path)[:1]:
                found |= {"embedding": self.embed(picture, face), "box": np.array(face.box)}
                found |= {} if face.landmarks is None else {"points": face.landmarks}
            return found

        return self._cached("Embedding", views, measure, [])

    def rendered(
        self, gallery: Sequence[View], scans: dict[str, tuple[str, str]], generic: bool
    ) -> np.ndarray:
        """Embeddings of each gallery picture lifted onto its mesh and seen from the 21 poses.

        `scans` has each subject's mesh and landmark files. A `generic` mesh is fitted first.
        """
        detect = detection.open_detector(self.detector)

        def measure(view: View) -> Arrays:
            found = np.full((len(uhdb31.POSES), self.embed.length), np.nan)
            scan = scans.get(view.shot.subject)
            for pose, picture in enumerate(
                self.views_of(view, *scan, generic, detect) if scan else ()
            ):
                for face in detect(picture, "")[:1]:
                    found[pose] = self.embed(picture, face)
            return {"embedding": found}

        stamps = [generic, [(s, *map(uhdb31.stamp, files)) for s, files in scans.items()]]
        return self._cached("Rendering", gallery, measure, stamps)["embedding"]

    def views_of(
        self,
        view: View,
        mesh_file: str,
        landmark_file: str,
        generic: bool,
        detect: detection.Detector,
    ) -> list[Picture]:
        try:
            picture, pixels = view.load()
        except UnreadableError:
            return []
        mesh = meshes.read_mesh(mesh_file)
        points = meshes.read_landmarks(landmark_file) if landmark_file else None
        if generic or points is None or np.isfinite(pixels).all(1).sum() < 6:
            points = five_points(
                _canonical_points(mesh, mesh_file) if points is None else points[self.key_landmarks]
            )
            pixels = five_points(pixels[self.key_landmarks])
            if not np.isfinite(pixels).all():
                face = next(iter(detect(picture, view.image.path)), None)
                if not face or face.landmarks is None:
                    return []
                pixels = face.landmarks
        # A texture much finer than the views would alias in them.
        scale = min(
            1, 0.5 * lifting.VIEW_SIZE / np.nanmax(np.nanmax(pixels, 0) - np.nanmin(pixels, 0))
        )
        picture = pictures.resize(
            picture, round(scale * picture.shape[1]), round(scale * picture.shape[0])
        )
        camera = lifting.Camera.estimate(points, scale * pixels, picture.shape[1], picture.shape[0])
        if generic:
            mesh, points = lifting.fit(mesh, points, camera, scale * pixels)
        head = lifting.Head(mesh)
        texture = head.texture_from(picture, camera)
        return [
            head.render(camera.orbit(points, uhdb31.yaw_of(p), uhdb31.pitch_of(p)), texture)
            for p in uhdb31.POSES
        ]

    def _cached(
        self, title: str, views: Sequence[View], measure: Callable[[View], Arrays], more: Any
    ) -> Arrays:
        sources = [
            (
                view.shot,
                view.resolution,
                *(uhdb31.stamp(f.file) for f in (view.image, view.landmarks) if f),
            )
            for view in views
        ]
        key = [
            title,
            self.embed.key,
            self.detector,
            uhdb31.stamp(self.detector),
            self.key_landmarks,
            sources,
            more,
        ]
        file = self.cache / f"{uhdb31.digest(key)}.npz"
        if not file.exists():
            title = f"{title} at {views[0].resolution} px"
            rows = list(jobs.progress(jobs.in_parallel(measure, views), title, len(views)))
            content = io.BytesIO()
            arrays: Any = {
                name: np.array([row[name] for row in rows], np.float32) for name in rows[0]
            }
            np.savez(content, **arrays)
            storage.write_whole(file, content.getvalue())
        return dict(np.load(io.BytesIO(file.read_bytes())))


def _canonical_points(mesh: Mesh, file: str) -> np.ndarray:
    if len(mesh.vertices) != _CANONICAL_VERTICES:
        raise InputError(
            f"{file} needs its twelve 3D landmarks beside it, in a .lm3 file of the same name."
        )
    return mesh.vertices[_CANONICAL_POINTS]
