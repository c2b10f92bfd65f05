import itertools

import numpy as np
import onnx
import pytest

from maskpad_jax.recognition import embedders, protocols
from tests import support

SHOTS = list(itertools.product(range(90001, 90078), range(1, 22), ("I01", "I03", "I05")))


def path_of(subject, pose, light):
    return f"UHDB31.R0128/{light}/{subject}d31{pose:02}.bmp"


@pytest.fixture(scope="module")
def tree(once):
    """The whole 77 x 21 x 3, of stand-in pictures: each subject is a pattern of noise."""

    def write(root):
        for subject, pose, light in SHOTS:
            support.save(root / path_of(subject, pose, light), support.noise(8, 8, seed=subject))

    return once("uhdb31", write)


def identify(root, folder, embedder, *flags):
    support.succeed(
        "identify",
        f"--config.data.root={root}",
        f"--workdir={folder}",
        f"--embedder={embedder}",
        *flags,
    )
    return support.metrics(folder)


def flatten_model(path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> '
        "g (float[1,3,8,8] x) => (float[1,192] y) { y = Flatten(x) }"
    )
    onnx.save(model, path)
    return path


def test_planted_mistakes_land_in_their_cells(tree, tmp_path):
    vectors = {shot: np.eye(77)[shot[0] - 90001] for shot in SHOTS}
    vectors[90001, 1, "I03"] = np.eye(77)[5]  # yaw -90, pitch 30
    vectors[90002, 15, "I03"] = vectors[90003, 15, "I03"] = np.zeros(77)  # yaw 30, pitch -30
    del vectors[90004, 11, "I05"]
    np.savez(
        tmp_path / "e.npz",
        paths=[path_of(*shot) for shot in vectors],
        embeddings=list(vectors.values()),
    )
    found = identify(tree, tmp_path, tmp_path / "e.npz")
    assert found["gallery"] == 77
    assert [(found[p]["probes"], found[p]["rank1"]) for p in protocols.PROTOCOLS] == [
        (1540, 1537 / 1540),
        (154, 153 / 154),
        (3080, 1),
    ]
    expected = np.ones((3, 7))
    expected[0, 0], expected[2, 4], expected[1, 3] = 76 / 77, 75 / 77, np.nan
    np.testing.assert_allclose(np.array(found["pose"]["grid"]["rates"], float), expected)
    assert "UR3D2D" in (tmp_path / "report.html").read_text()


def test_any_onnx_model_embeds_and_its_embeddings_are_cached(tree, tmp_path, monkeypatch):
    flags = (
        "--config.data.detector=none",
        "--config.embedder.size=8",
        "--config.embedder.mean=128,128,128",
    )
    model = flatten_model(tmp_path / "flat.onnx")
    assert identify(tree, tmp_path, model, *flags)["combination"]["rank1"] == 1
    monkeypatch.setattr(embedders.OnnxEmbedder, "__call__", None)
    assert identify(tree, tmp_path, model, *flags)["pose"]["rank1"] == 1


@pytest.mark.parametrize("value", [0.37, 0, np.nan])
def test_embeddings_that_say_nothing_never_score(value):
    vectors = np.full((9, 33), value, np.float32)
    assert (protocols.ranks(vectors, vectors[:, None], np.arange(9)) > 1).all()


def test_alignment_undoes_a_similarity():
    face = np.zeros((112, 112, 3), np.uint8)
    face[30:70, 20:60] = 200
    x, y = embedders._TEMPLATE.real, embedders._TEMPLATE.imag
    turned = np.rot90(face).repeat(3, 0).repeat(3, 1)
    aligned = embedders._align(turned, 3 * np.c_[y, 111 - x] + 1, 112)
    assert np.abs(aligned.astype(int) - face).mean() < 1


def test_false_rejections_are_given_by_pose_light_and_resolution(tmp_path, maskpad):
    for pose, light in itertools.product((2, 11), ("I01", "I03")):
        picture = support.noise(306, 256) * (
            pose == 11
        )  # Profiles are blank, so they have no face.
        support.save(tmp_path / f"data/{light}/90001d31{pose:02}.bmp", picture)
    support.tiny_model(threshold=0.0).save(tmp_path / "m.safetensors")
    status, out, _ = maskpad(
        "evaluate",
        tmp_path / "m.safetensors",
        "--config=uhdb31",
        f"--config.data.root={tmp_path}/data",
        f"--workdir={tmp_path}/out",
    )
    by = support.metrics(tmp_path / "out")["test"]["by"]
    rates = {
        column: {value: r["as_deployed"]["bpcer"] for value, r in by[column].items()}
        for column in ("yaw", "light", "resolution")
    }
    assert rates == {
        "yaw": {"-90": 1, "0": 0},
        "light": {"I01": 0.5, "I03": 0.5},
        "resolution": {"128": 0.5, "256": 0.5},
    }
    assert status == 0 and ["0°", "100.00", "0.00"] in [line.split() for line in out.splitlines()]
