"""Triangle meshes in PLY, OBJ, VRML or glTF, and the landmark files that go with them."""

import pathlib
import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from maskpad_jax.files import tables
from maskpad_jax.files.errors import InputError, require_extra

MESH_SUFFIXES = (".ply", ".obj", ".wrl", ".vrml", ".glb")
LANDMARK_SUFFIXES = (".lm", ".lm2", ".lm3", ".lmk", ".pts", ".txt")
LANDMARKS = 12


class Mesh(NamedTuple):
    vertices: Float[np.ndarray, "vertices 3"]
    triangles: Int[np.ndarray, "triangles 3"]


def read_mesh(path: str) -> Mesh:
    """The shape alone, with its vertices in the file's order."""
    try:
        mesh = (
            _read_vrml(path)
            if path.lower().endswith((".wrl", ".vrml"))
            else _read_with_trimesh(path)
        )
        is_whole = mesh.triangles.size and 0 <= mesh.triangles.min() <= mesh.triangles.max() < len(
            mesh.vertices
        )
    except InputError:
        raise
    except (OSError, ValueError, LookupError, NotImplementedError) as error:
        raise InputError(f"Cannot read the mesh {path}: {error}.") from None
    if not is_whole:
        raise InputError(f"The mesh {path} has no triangles, or they name vertices that it lacks.")
    return Mesh(np.asarray(mesh.vertices, np.float32), np.asarray(mesh.triangles, np.int32))


def _read_with_trimesh(path: str) -> Mesh:
    require_extra("recognition", "trimesh")
    import trimesh

    mesh = trimesh.load_mesh(path, process=False, maintain_order=True, skip_materials=True)
    return Mesh(mesh.vertices, mesh.faces)


def _read_vrml(path: str) -> Mesh:
    """Each `Coordinate` node with its `coordIndex`, in VRML 1 or 2. Transforms are not applied."""
    text = re.sub(r"#.*", "", tables.read_text(path)).replace(",", " ")
    points = re.findall(r"\bCoordinate3?\s*\{\s*point\s*\[([^]]*)]", text)
    vertices: list[np.ndarray] = []
    triangles = []
    for coordinates, indices in zip(
        points, re.findall(r"\bcoordIndex\s*\[([^]]*)]", text), strict=True
    ):
        offset = sum(map(len, vertices))
        vertices.append(np.array(coordinates.split(), float).reshape(-1, 3))
        for polygon in indices.split("-1"):
            corners = [offset + int(index) for index in polygon.split()]
            triangles += [(corners[0], *corners[i : i + 2]) for i in range(1, len(corners) - 1)]
    return Mesh(np.concatenate(vertices), np.array(triangles))


def read_landmarks(path: str) -> Float[np.ndarray, "12 2_or_3"]:
    """Rows of `[label] x y [z]`, with `#` comments. A 2D point that is hidden becomes NaN.

    A first column that counts the rows is a label. Hidden points are written as nan or negative.
    """
    rows: list[list[float]] = []
    for number, line in enumerate(tables.read_text(path).splitlines(), 1):
        cells = re.findall(r"[^\s,;]+", line.partition("#")[0])
        values = [
            float(c)
            for c in cells
            if re.fullmatch(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan)", c)
        ]
        if len(values) < 2 and not (rows and len(cells) > 1):  # a header, a count, a brace
            continue
        if len(values) > 4 or (rows and len(values) != len(rows[0])):
            raise InputError(
                f"{path}, line {number}: expected [label] x y [z], but found {line[:80]!r}."
            )
        rows.append(values)
    if len(rows) != LANDMARKS:
        raise InputError(f"{path} has {len(rows)} landmarks, not {LANDMARKS}.")
    points = np.array(rows, np.float32)
    if points.shape[1] == 4 or (points.shape[1] == 3 and (np.diff(points[:, 0]) == 1).all()):
        points = points[:, 1:]
    if points.shape[1] == 2:
        points[~(points >= 0).all(1)] = np.nan
    return points


def landmarks_beside(mesh: str) -> str:
    """The landmark file that shares a mesh's name, if there is one."""
    files = (pathlib.Path(mesh).with_suffix(suffix) for suffix in LANDMARK_SUFFIXES)
    return next((str(f) for f in files if f.exists() and read_landmarks(str(f)).shape[1] == 3), "")
