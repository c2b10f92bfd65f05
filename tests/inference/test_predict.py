import concurrent.futures
import csv
import shutil

import jax
import numpy as np
import pytest
import torch

import maskpad_jax
from maskpad_jax.data import building
from maskpad_jax.data.records import Dataset
from maskpad_jax.errors import InputError
from maskpad_jax.inference.predictor import Predictor
from maskpad_jax.interop import reference, tensors
from maskpad_jax.io import pictures
from maskpad_jax.metrics.score_file import ScoreTable
from maskpad_jax.model.model_file import Model
from tests import support
from tests.support import SIZE, noise, rows, save


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.safetensors"
    support.tiny_model().save(path)
    return path


@pytest.fixture(scope="module")
def model(file):
    return maskpad_jax.load(file)


def test_the_model_file_alone_gives_the_run_s_scores_without_the_training_libraries(
    run, photos, tmp_path
):
    shutil.copy(run / "model.safetensors", tmp_path)
    *scores, heavy = support.python(
        f"import sys, maskpad_jax\n"
        f"for p in maskpad_jax.load('{tmp_path}/model.safetensors').predict('{photos}/test'): "
        "print(p.score)\n"
        "print({'tensorflow_datasets', 'grain', 'orbax', 'torch'} & sys.modules.keys())"
    ).splitlines()
    np.testing.assert_allclose(
        np.array(scores, float), support.column(run / "scores/test.csv", "score"), atol=1e-5
    )
    assert heavy == "set()"


def test_red_is_red_at_the_network_s_input_by_every_route(model, tmp_path):
    red = np.full((SIZE, SIZE, 3), (255, 0, 0), np.uint8)
    network = tensors.to_reference(model.model.architecture, model.model.weights).eval()
    as_red, as_blue = (
        reference.probability(
            network(torch.tensor(rgb).reshape(1, 3, 1, 1).expand(1, 3, SIZE, SIZE))["concat"]
        ).item()
        for rgb in ([1.0, -1, -1], [-1, -1, 1.0])
    )
    png, video = (
        save(tmp_path / "red.png", red),
        support.save_video(tmp_path / "red.mp4", [red] * 3),
    )
    *exact, lossy = (p.score for p in model.predict([red, png, str(png), png.read_bytes(), video]))
    assert (
        exact == pytest.approx([as_red] * 4, abs=1e-5)
        and abs(lossy - as_red) < abs(as_blue - as_red) / 5
    )


@pytest.mark.parametrize(
    "image", [noise(9, 9) / 255, noise(9, 9)[..., :2], np.zeros((0, 9, 3), np.uint8), 7]
)
def test_anything_but_uint8_pixels_is_refused(model, image):
    with pytest.raises(InputError, match="uint8"):
        model.predict(image)


def test_one_in_one_out_and_many_in_a_list_out(model):
    batch = noise(11, 20, 20)
    many = model.predict(batch)
    assert [p.score for p in many] == pytest.approx(
        [model.predict(image).score for image in batch], abs=1e-6
    )
    assert model.predict([]) == [] and all(p.is_live == (p.score >= 0.3) for p in many)


def test_a_blank_frame_has_no_face(model):
    blank = model.predict(np.zeros((50, 50, 3), np.uint8))
    assert (blank.decision, blank.score, blank.is_live) == ("no_face", None, False)


def test_threads_agree_from_the_first_call_and_new_sizes_compile_nothing(file):
    model, images = maskpad_jax.load(file), [noise(20 + i, 45 - i, seed=i) for i in range(20)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, images[:8]))
    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        listener := lambda event, *_, **__: compilations.append(event)
    )
    alone = [model.predict(image) for image in images]
    jax.monitoring.unregister_event_duration_listener(listener)
    assert together == alone[:8] and not compilations


@pytest.mark.parametrize(("split", "edge"), [("test", 0), ("test", 6), ("train", 0), ("train", 6)])
def test_prediction_crops_as_a_build_does_but_for_black_edges_in_train(tmp_path, split, edge):
    pixels = noise(60, 80) * (np.arange(80) >= edge)[:, None]
    picture = save(tmp_path / f"data/{split}/live/a.png", pixels)
    boxes = tmp_path / "data/boxes.csv"
    boxes.write_text(
        f"path,x,y,width,height,confidence\n{split}/live/a.png,-7.3,31.6,40.2,44,0.95\n"
    )
    (manifest := tmp_path / "data/m.csv").write_text(
        f"path,label,split\n{split}/live/a.png,live,{split}"
    )
    built = building.build(support.data_settings(manifest, detector=str(boxes)))
    ((result, _),) = Predictor(support.tiny_model(), str(boxes)).results(picture, False, 1)
    is_same = (result.crops[0] == Dataset.open(built).splits[split][0]).all()
    assert is_same == ((split, edge) != ("train", 6))


def test_a_bad_file_gets_its_row_and_sets_the_status(file, tmp_path, maskpad, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", "cut.jpg", "Zoë, take 2.JPG", "gone.png", "p.HEIC", "bad.mp4"]
    for name in names[:3]:
        save(tmp_path / name, noise(64, 64))
    for name in ("cut.jpg", "p.HEIC", "bad.mp4"):
        (tmp_path / name).write_bytes(
            (tmp_path / names[2]).read_bytes()[: 900 if name == "cut.jpg" else 9]
        )
    status, out, err = maskpad("predict", file, *names)
    assert status == 1 and "p.HEIC is unreadable" in err
    assert [(r["path"], r["decision"] == "unreadable") for r in rows(out)] == list(
        zip(["'=1+1.png", *names[1:]], [False, True, False, True, True, True], strict=True)
    )
    (tmp_path / "s.csv").write_text(
        maskpad("predict", file, names[0])[1].replace("decision", "label")
    )
    assert ScoreTable.read(tmp_path / "s.csv").path.tolist() == names[:1]


def test_a_video_ends_with_the_mean_of_the_frames_that_show_a_face(file, tmp_path, maskpad):
    frames = [noise(32, 32, seed=i) * (i >= 10) for i in range(30)]
    status, out, _ = maskpad(
        "predict", file, support.save_video(tmp_path / "v.mp4", frames), "--frames=3"
    )
    blank, first, second, pooled = rows(out)
    assert (
        status == 0
        and [row["frame"] for row in rows(out)] == ["5", "15", "25", ""]
        and blank["decision"] == "no_face"
    )
    assert float(pooled["score"]) == pytest.approx(
        (float(first["score"]) + float(second["score"])) / 2
    )


def test_every_face_is_scored_drawn_and_explained_on_request(file, tmp_path, maskpad):
    picture, boxes = save(tmp_path / "two.png", noise(400, 400) // 4), tmp_path / "boxes.csv"
    boxes.write_text(
        "path,x,y,width,height,confidence\ntwo.png,10,50,50,50,1\ntwo.png,200,200,99,99,1\n"
    )
    flags = "predict", file, picture, f"--detector={boxes}"
    assert [row["x"] for row in rows(maskpad(*flags)[1])] == ["200.0"]
    out = maskpad(*flags, "--all-faces", f"--annotate={tmp_path}/out", f"--explain={tmp_path}/out")[
        1
    ]
    drawn, explained = map(pictures.read_picture, sorted((tmp_path / "out").iterdir()))
    assert [row["x"] for row in rows(out)] == ["200.0", "10.0"]
    assert drawn[250, 200].max() > 100 > drawn[250, 250].max() and explained.shape == (
        2 * 224,
        3 * 224,
        3,
    )


def test_a_model_trained_on_boxes_asks_for_a_detector():
    with pytest.raises(InputError, match="--detector"):
        Predictor(support.tiny_model(detector="boxes"))


def test_evaluate_uses_the_model_s_threshold_and_calibrates_on_request(
    file, photos, tmp_path, maskpad
):
    flags = "evaluate", file, "--config=small", f"--config.data.root={photos}"
    support.succeed(*flags, f"--workdir={tmp_path}/a")
    support.succeed(*flags, f"--workdir={tmp_path}/b", "--apcer=0.6")
    plain, strict = support.metrics(tmp_path / "a"), support.metrics(tmp_path / "b")
    assert plain["threshold"] == 0.3 and not (tmp_path / "a/model.safetensors").exists()
    assert (
        strict["dev"]["apcer_worst"] <= 0.6
        and Model.load(tmp_path / "b").threshold == strict["threshold"]
    )
    assert "already holds a model" in maskpad(*flags, f"--workdir={tmp_path}/b", "--calibrate")[2]


def test_evaluate_scores_all_of_an_unsplit_folder_whatever_the_labels_say(
    run, photos, tmp_path, maskpad
):
    swapped = shutil.copytree(photos / "test", tmp_path / "swapped")
    for old, new in (("live", "print"), ("resin", "real")):
        (swapped / old).rename(swapped / new)
    flags = "evaluate", run, "--config=small", f"--config.data.root={swapped}"
    assert maskpad(*flags, f"--workdir={run}")[0] == 2
    support.succeed(*flags, f"--workdir={tmp_path}/out")
    np.testing.assert_allclose(
        *(support.column(f / "scores/test.csv", "score") for f in (tmp_path / "out", run)),
        atol=1e-5,
    )


def test_scores_stay_in_float32_unless_bfloat16_is_asked_for(maskpad, tmp_path):
    support.tiny_model().save(model := tmp_path / "model.safetensors")
    support.save(picture := tmp_path / "face.png", support.noise(support.SIZE, support.SIZE))

    def score(*flags):
        status, out, _ = maskpad("predict", model, picture, *flags)
        assert status == 0
        return float(next(csv.DictReader(out.splitlines()))["score"])

    exact, narrow = score("--precision=float32"), score("--precision=bfloat16")
    assert 0 < abs(narrow - exact) < 0.02
    assert score() == (exact if jax.default_backend() == "cpu" else narrow)
    loaded = maskpad_jax.load(model, precision="bfloat16")
    assert loaded.predict(picture).score == pytest.approx(narrow, abs=1e-6)
    with pytest.raises(maskpad_jax.InputError, match="precision is 'half'"):
        maskpad_jax.load(model, precision="half")
