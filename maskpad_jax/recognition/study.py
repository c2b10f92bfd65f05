"""`maskpad identify`: every protocol at every resolution, with each kind of gallery."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from maskpad_jax.data import uhdb31
from maskpad_jax.data.uhdb31 import Catalogue, View
from maskpad_jax.faces import detection
from maskpad_jax.files import meshes, run_folder, storage
from maskpad_jax.files.errors import InputError, require_choice, some
from maskpad_jax.files.jobs import log
from maskpad_jax.metrics import display
from maskpad_jax.recognition import pages, protocols
from maskpad_jax.recognition.embedders import EmbedderSettings, OnnxEmbedder, StoredEmbeddings
from maskpad_jax.recognition.measuring import Arrays, Measurer, five_points
from maskpad_jax.report.poses import PoseGrid

Metrics = dict[str, Any]
Scans = dict[str, tuple[str, str]]


def identify(config: Mapping[str, Any], workdir: storage.PathLike, embedder: str | None) -> str:
    """Writes `metrics.json` and `report.html`, and returns the main tables as text."""
    data, folder = config["data"], storage.locate(workdir)
    require_choice("For identification, data.name", data["name"], ("uhdb31",))
    if (folder / run_folder.CONFIG).exists():
        raise InputError(f"{folder} is a training run's folder. Choose another --workdir.")
    catalogue, resolutions = uhdb31.open_catalogue(data["root"], data["protocol"], data["pattern"])
    for note in (notes := catalogue.notes()):
        log.info(note)
    if embedder and embedder.lower().endswith(".npz"):
        stored = StoredEmbeddings(embedder)
        name, results = stored.name, _from_stored(stored, catalogue, resolutions)
    else:
        if detection.kind_of(data["detector"]) == "boxes":
            raise InputError(
                "One CSV of boxes cannot serve five resolutions. Use data.detector=yunet or none."
            )
        cv2.setNumThreads(0)  # We run a thread on each core ourselves.
        model = OnnxEmbedder(embedder, EmbedderSettings(**config["embedder"]))
        measurer = Measurer(
            model, data["detector"], list(config["identify"]["key_landmarks"]), folder / "cache"
        )
        scans = _scans(catalogue, config["identify"]["generic_mesh"], notes)
        name, results = (
            model.name,
            {r: _from_pictures(measurer, catalogue.views(r), scans) for r in resolutions},
        )
    largest = max(results)
    if unenrolled := results[largest]["unenrolled"]:
        notes.append(
            "These subjects have no gallery embedding, so their probes are misses: "
            f"{some(unenrolled)}."
        )
    metrics = {
        **results[largest]["methods"]["2D-2D"],
        "resolution": largest,
        "gallery": results[largest]["gallery"],
        "embedder": name,
        "by_resolution": {str(resolution): found for resolution, found in results.items()},
        "notes": notes,
    }
    storage.write_json(folder / run_folder.METRICS, metrics)
    page = pages.identification_page(folder.name, metrics)
    page.write(folder / run_folder.REPORT, folder / "figures")
    log.info(f"Wrote {folder / run_folder.REPORT}")
    return display.as_text([part for part in page.parts if isinstance(part, display.Grid)], notes)


def _scans(catalogue: Catalogue, generic_mesh: str, notes: list[str]) -> dict[str, Scans]:
    """For each 3D method that can run, each subject's mesh and landmark files."""
    frontal = {
        shot.subject: (mesh.file, marks)
        for shot, mesh, marks in catalogue.scans()
        if shot.pose == uhdb31.FRONTAL
    }
    found = {"3D-2D": {subject: files for subject, files in frontal.items() if files[1]}}
    subjects = sorted({shot.subject for shot in catalogue.images})
    if frontal and (lacking := [subject for subject in subjects if subject not in found["3D-2D"]]):
        notes.append(
            "For 3D-2D, these subjects lack a frontal mesh with landmarks, and keep their "
            f"picture alone: {some(lacking)}."
        )
    if generic_mesh:
        generic_mesh = os.path.expanduser(generic_mesh)
        meshes.read_mesh(generic_mesh)  # so that a bad one stops us now
        found["generic mesh"] = dict.fromkeys(
            subjects, (generic_mesh, meshes.landmarks_beside(generic_mesh))
        )
    return {method: scans for method, scans in found.items() if scans}


def _from_stored(
    stored: StoredEmbeddings, catalogue: Catalogue, resolutions: list[int]
) -> dict[int, Metrics]:
    """Only resolutions that have files of their own can have embeddings."""
    results = {}
    for resolution in resolutions:
        views = catalogue.views(resolution)
        vectors = np.array([stored(view.image.path, view.image.file) for view in views])
        vectors[[view.image.resolution != resolution for view in views]] = np.nan
        if any(
            view.image.resolution == resolution
            and stored(view.image.path, view.image.file) is not stored.missing
            for view in views
        ):
            results[resolution] = _match(views, vectors, {})
    if not results:
        example = catalogue.views(resolutions[0])[0].image.path
        raise InputError(f"No path in {stored.name} is one of the dataset's, such as {example}.")
    return results


def _from_pictures(measurer: Measurer, views: list[View], scans: dict[str, Scans]) -> Metrics:
    gallery = _gallery(views)
    measured = measurer.pictures(views)
    rendered = {
        method: measurer.rendered(gallery, files, method != "3D-2D")
        for method, files in scans.items()
    }
    return _match(views, measured["embedding"], rendered) | _geometry(
        views, measured, measurer.key_landmarks
    )


def _gallery(views: Sequence[View]) -> list[View]:
    gallery = [view for view in views if protocols.role(view.shot) == protocols.GALLERY]
    if len(gallery) < 2 or len(gallery) == len(views):
        raise InputError(
            "Identification needs a gallery (pose 11, light I03) of two or more subjects, and "
            "probes. "
            f"There are {len(gallery)} gallery pictures and {len(views) - len(gallery)} probes."
        )
    return gallery


def _match(
    views: Sequence[View], vectors: np.ndarray, rendered: Mapping[str, np.ndarray]
) -> Metrics:
    shots, gallery = [view.shot for view in views], _gallery(views)
    roles = np.array(list(map(protocols.role, shots)))
    pictures = vectors[roles == protocols.GALLERY][:, None]
    places = {view.shot.subject: place for place, view in enumerate(gallery)}
    own = np.array([places.get(shot.subject, 0) for shot in shots])
    is_enrolled = np.array([shot.subject in places for shot in shots])
    methods = {}
    for method, more in ({"2D-2D": pictures[:, :0]} | dict(rendered)).items():
        ranks = np.where(
            is_enrolled, protocols.ranks(vectors, np.concatenate([pictures, more], 1), own), np.inf
        )
        methods[method] = protocols.summarise(shots, ranks, len(gallery))
        methods[method]["pose"]["grid"] = _by_pose(
            views, np.where(roles == "pose", ranks == 1, np.nan)
        )
    usable = {
        view.shot.subject
        for view, v in zip(gallery, pictures, strict=True)
        if np.isfinite(v).all() and v.any()
    }
    return {
        "gallery": len(gallery),
        "unenrolled": sorted({s.subject for s in shots} - usable),
        "methods": methods,
    }


def _geometry(views: Sequence[View], measured: Arrays, key_landmarks: list[int]) -> Metrics:
    """The inter-pupil distances, and the detector's hits and errors against the true landmarks."""
    truth, (x, y, width, height) = (
        five_points(measured["landmarks"][:, key_landmarks]),
        measured["box"].T,
    )
    distances = np.linalg.norm(truth[:, 0] - truth[:, 1], axis=1)
    # A hit is a main face whose box holds the landmarks' centre or, with no landmarks, any face.
    cx, cy = np.ma.masked_invalid(measured["landmarks"]).mean(1).filled(np.nan).T
    is_hit = np.isfinite(x) & ~((cx < x) | (cx > x + width) | (cy < y) | (cy > y + height))
    # In profile the pupils nearly coincide, so errors are in units of the frontal distance.
    frontal = {
        v.shot.subject: d
        for v, d in zip(views, distances, strict=True)
        if protocols.role(v.shot) == protocols.GALLERY
    }
    misses = (
        np.ma.masked_invalid(np.linalg.norm(measured["points"] - truth, axis=2))
        .mean(1)
        .filled(np.nan)
    )
    errors = np.where(
        is_hit, misses / [frontal.get(view.shot.subject) or np.nan for view in views], np.nan
    )
    return {
        "detector": {
            "hit_rate": _by_pose(views, is_hit.astype(float)),
            "landmark_error": _by_pose(views, errors),
        },
        "inter_pupil_distances": distances[np.isfinite(distances)].astype(float).round(2).tolist(),
    }


def _by_pose(views: Sequence[View], values: np.ndarray) -> Metrics:
    """The mean of the values that are not NaN, in each cell of the 3x7 grid."""
    poses = np.array([view.shot.pose for view in views] + list(uhdb31.POSES))
    values = np.r_[values, np.full(len(uhdb31.POSES), np.nan)]
    return vars(PoseGrid.of(uhdb31.yaw_of(poses), uhdb31.pitch_of(poses), values))  # type: ignore[arg-type]
