"""Synthetic inputs of any size, as files."""

import io
import itertools
import pathlib
from collections.abc import Iterable

import cv2
import numpy as np
import pillow_heif

from benchmarks import networks
from benchmarks.jobs import Network
from maskpad_jax import config_files
from maskpad_jax.faces.crops import Preprocessing
from maskpad_jax.io import pictures, storage, tables
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.network import initial_weights
from tfds_builders import synthetic
from tfds_builders.hifimask import TYPES


def _faces(width: int, height: int) -> list[np.ndarray]:
    drawn = (synthetic.draw((1, i, i % 4, 1, 1, 1), 0) for i in range(40))
    return [pictures.resize(face, width, height) for face in drawn]


def photos(folder: pathlib.Path, count: int, size: int = 224) -> pathlib.Path:
    faces = _faces(size, size)
    for i in range(count):
        file = folder / f"{TYPES[i % 4]}/{i // 4 % 20}/{i}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        shift = divmod(i // 40, 16)  # A copy would be computed only once.
        file.write_bytes(pictures.encode(np.roll(faces[i % 40], shift, (0, 1)), ".jpg"))
    return folder


def video(file: pathlib.Path, seconds: int) -> None:
    faces = _faces(640, 480)
    _film(file, (faces[frame // 25 % 40] for frame in range(25 * seconds)))


def clips(folder: pathlib.Path, count: int) -> None:
    """Videos of two seconds, in a folder for each class and person."""
    faces = _faces(640, 480)
    for i in range(count):
        frames = itertools.repeat(np.roll(faces[i % 40], 4 * (i // 40), 0), 50)
        _film(folder / f"{TYPES[i % 4]}/p{i // 4 % 10}/{i}.mp4", frames)


def _film(file: pathlib.Path, frames: Iterable[np.ndarray]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 25, (640, 480))
    for frame in frames:
        writer.write(frame)
    writer.release()


def heics(folder: pathlib.Path, count: int) -> None:
    """Copies of one photograph, in tiles as a phone writes it."""
    face, content = pictures.resize(_faces(224, 224)[0], 3024, 4032), io.BytesIO()
    options = {"enc_params": {"preset": "ultrafast"}, "tile_size": 512}
    pillow_heif.from_bytes("RGB", (3024, 4032), face.tobytes()).save(content, **options)
    for number in range(count):
        storage.write_whole(folder / f"{number}.heic", content.getvalue())


def scores(file: pathlib.Path, count: int) -> None:
    videos = np.arange(count) // 10
    noise = np.random.default_rng(count).normal(size=count)
    tables.write_table(file, {
        "path": [f"test/{i}.png" for i in range(count)],
        "label": [TYPES[v % 4] for v in videos.tolist()],
        "score": (noise + 3 * (videos % 4 == 0)).tolist(),
        "video": videos.tolist(),
        "subject": (videos % 75).tolist(),
        "sensor": (videos % 7).tolist(),
    })  # fmt: skip


def poses(folder: pathlib.Path, subjects: int) -> None:
    """UHDB31's tree at 256 px: 63 pictures of each subject."""
    faces = _faces(256, 306)
    for subject, pose, light in itertools.product(range(subjects), range(1, 22), (1, 3, 5)):
        file = folder / f"I0{light}/{90001 + subject}d31{pose:02}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pictures.encode(np.roll(faces[subject % 40], pose, 1), ".jpg"))


def embedder(file: pathlib.Path) -> None:
    """A thumbnail in place of a face model, so that the time measured is ours."""
    import onnx.parser

    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1,3,112,112] x) => (float[1,147] y) {'
        "small = AveragePool<kernel_shape=[16,16], strides=[16,16]>(x) y = Flatten(small)}"
    )
    storage.write_whole(file, model.SerializeToString())


def model(network: Network) -> Model:
    architecture, weights = networks.untrained(network)
    return Model(architecture, weights, Preprocessing(network.size, "none"), threshold=0.5)


def untrained(config: str) -> Model:
    """A recipe's network, with its published weights if it has any."""
    settings = config_files.load(config)
    architecture = Architecture.from_config(settings.model, ("live", "attack"))
    crop = Preprocessing(settings.data.image_size)
    return Model(architecture, initial_weights(architecture, 0), crop, threshold=0.5)


def camera(folder: pathlib.Path, count: int) -> list[np.ndarray]:
    """640x480 frames of the public-domain portrait that matplotlib ships, drifting sideways."""
    from matplotlib import cbook

    portrait = pictures.read_picture(str(cbook.get_sample_data("grace_hopper.jpg", False)))
    scene = np.pad(portrait[:480], ((0, 0), (64, 64), (0, 0)), "edge")
    frames = [np.roll(scene, shift, 1) for shift in range(count)]
    for number, frame in enumerate(frames):
        storage.write_whole(folder / f"{number:02}.jpg", pictures.encode(frame, ".jpg"))
    return frames
