import asyncio
import errno
import json
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from etils import epath

from maskpad_jax import config_files
from maskpad_jax.data import records, selection
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.errors import InputError
from maskpad_jax.model.model_file import Model
from maskpad_jax.report import model_pages
from maskpad_jax.training import checkpoints, lock, loop
from maskpad_jax.training.recipe import Recipe
from tests import support
from tests.model import tiny_backbones
from tests.support import train_flags

RUN_FOLDER_DOCS = (support.ROOT / "docs/evaluation.md").read_text().split("##")[1]


def assert_same_results(folder, expected):
    for name in ("model.safetensors", "scores/dev.csv", "scores/test.csv"):
        assert (folder / name).read_bytes() == (expected / name).read_bytes(), name
    histories = [
        [row | {"images_per_second": 0, "input_wait": 0} for row in support.rows(f / "history.csv")]
        for f in (folder, expected)
    ]
    assert histories[0] == histories[1]


@pytest.fixture(autouse=True)
def failing_report(run, monkeypatch):
    """It saves time, and every test here shows that a failed report costs nothing."""
    monkeypatch.setattr(model_pages, "publish", lambda *_: 1 / 0)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "copy")


def newest(folder):
    return max((folder / "checkpoints").glob("[0-9]"))


def test_a_run_folder_holds_what_the_docs_promise(run):
    promised = re.findall(r"`([\w.]+)[^`]*`", "".join(re.findall(r"(?m)^\|.*?\|", RUN_FOLDER_DOCS)))
    assert {path.name for path in run.glob("[a-z]*")} == set(promised) - {"submission.txt"}
    test, found = support.rows(run / "scores/test.csv"), support.metrics(run)
    assert list(test[0])[:5] == ["path", "label", "score", "status", "subject"]
    assert len({row["path"] for row in test}) == len(test) == 21
    assert f"test/live/s5/{support.ODD_NAMES[0]}" in {row["path"] for row in test}
    assert found["dev"]["acer"] == pytest.approx(
        support.column(run / "history.csv", "dev_acer").min()
    )
    assert Model.load(run).threshold == found["threshold"]
    assert json.loads((run / "config.json").read_text())["environment"]["devices"] == ["cpu"]
    assert b"dev_acer" in max((run / "tensorboard").iterdir()).read_bytes()


def send_at(monkeypatch, stage, steps, *numbers):
    """Has this process signal itself when training reaches a stage on one of these steps."""
    original = getattr(loop.Trainer, stage)

    def signalled(trainer, *arguments):
        for number in numbers if trainer.progress.step in steps else ():
            os.kill(os.getpid(), number)
        return original(trainer, *arguments)

    monkeypatch.setattr(loop.Trainer, stage, signalled)


@pytest.mark.parametrize(("stage", "numbers", "step"), [
    ("_read_losses", [signal.SIGTERM, signal.SIGHUP], 10),
    ("_evaluate", [signal.SIGINT], 14),
])  # fmt: skip
def test_a_signal_saves_and_the_same_command_ends_as_if_it_had_not_come(
    run, photos, tmp_path, maskpad, monkeypatch, stage, numbers, step
):
    with monkeypatch.context() as patch:
        send_at(patch, stage, (10, 14), *numbers)
        assert maskpad(*train_flags(photos, tmp_path))[0] == 128 + numbers[0]
    status, _, err = maskpad(*train_flags(photos, tmp_path))
    assert status == 0 and f"Resuming at step {step}, after 1 whole" in err
    assert "its report failed" in err
    assert_same_results(tmp_path, run)


def test_every_option_resumes_exactly_after_sighup_which_nohup_ignores(
    photos, tmp_path, maskpad, monkeypatch
):
    """With the manual's config file, whose backbone it registers, beside a pretrained one."""
    (file := tmp_path / "strided.py").write_text(tiny_backbones.EXAMPLE)
    train = {"optimizer": "adamw", "schedule": "cosine", "warmup_epochs": 0.5, "weight_decay": 0.1}
    train |= {"clip_norm": 1, "average_decay": 0.9, "tuned_blocks": 1, "pretrained_rate": 0.1}
    changes = {f"train__{key}": value for key, value in train.items()}
    changes |= {"model__streams": "tiny_dino,strided", "model__pooled_blocks": "1,2"}

    def command(name, epochs=2):
        flags = train_flags(photos, tmp_path / name, train__epochs=epochs, **changes)
        return maskpad("train", f"--config={file}", *flags[2:])

    with monkeypatch.context() as patch:
        send_at(patch, "_read_losses", (10,), signal.SIGHUP)
        inherited = signal.signal(signal.SIGHUP, lambda *_: None)
        try:
            assert command("stopped")[0] == 128 + signal.SIGHUP
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            assert command("nohup")[0] == 0
        finally:
            signal.signal(signal.SIGHUP, inherited)
    assert "train.epochs was 2 and is now 3" in command("stopped", 3)[2]
    assert "Resuming at step 10" in command("stopped")[2]
    assert_same_results(tmp_path / "stopped", tmp_path / "nohup")


def test_python_s_own_optimiser_trains_off_the_main_thread_in_an_event_loop(photos, tmp_path):
    """A notebook has an event loop running, and a server trains on another thread."""
    flags = train_flags(photos, tmp_path, model__streams="strided", train__epochs=1)
    config = config_files.load("small", flags[3:])
    splits = selection.prepare(config.data)[0].splits
    data = TrainingSet.of(splits["train"], config), splits["dev"], epath.Path(tmp_path)

    async def train(optimizer):
        trainer = loop.Trainer(Recipe(config, optimizer), *data)
        trainer.fit()
        return trainer.progress.history

    with ThreadPoolExecutor(1) as thread:
        first, again = (thread.submit(asyncio.run, train(optax.lion)).result() for _ in range(2))
    assert len(first) == 1 and again == first
    with pytest.raises(InputError, match="another optimizer"):
        loop.Trainer(Recipe(config), *data)


def test_a_finished_run_says_so_and_takes_more_epochs(run, photos, tmp_path, maskpad):
    support.succeed(*train_flags(photos, tmp_path, train__epochs=2))
    assert "is finished" in maskpad(*train_flags(photos, tmp_path, train__epochs=2))[2]
    support.succeed(*train_flags(photos, tmp_path))
    assert_same_results(tmp_path, run)


def test_a_run_killed_in_its_final_evaluation_finishes_it(run, photos, copy):
    for name in ("metrics.json", "model.safetensors", "scores/test.csv"):
        (copy / name).unlink()
    support.succeed(*train_flags(photos, copy))
    assert_same_results(copy, run)


def test_a_changed_recipe_or_dataset_is_refused_but_a_moved_dataset_is_not(
    photos, copy, tmp_path, maskpad
):
    status, _, err = maskpad(*train_flags(photos, copy, model__theta=0.7))
    assert status == 2 and "model.theta was 1.0 and is now 0.7" in err
    moved = shutil.copytree(photos, tmp_path / "moved", copy_function=shutil.copy)
    assert maskpad(*train_flags(moved, copy))[0] == 0
    support.save(moved / "train/live/s1/0.png")
    assert "dataset.train was" in maskpad(*train_flags(moved, copy))[2]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1]])
def test_a_damaged_checkpoint_falls_back_loudly(run, photos, copy, maskpad, damage):
    (copy / "metrics.json").unlink()
    largest = max(
        (f for f in newest(copy).rglob("*") if f.is_file() and f.parent.name == "d"),
        key=lambda f: f.stat().st_size,
    )
    largest.write_bytes(damage(largest.read_bytes()))
    status, _, err = maskpad(*train_flags(photos, copy))
    assert status == 0 and "DAMAGED" in err and "after 2 whole epochs" in err
    assert (copy / "checkpoints/damaged/3-1/record").exists()
    assert_same_results(copy, run)


def test_a_full_disk_is_reported_and_the_last_checkpoint_survives(
    photos, copy, maskpad, monkeypatch
):
    write_text = epath.Path(copy).__class__.write_text

    def full(path, *arguments, **options):
        if "checkpoints" in path.parts and path.name == "metadata":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_text(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(epath.Path(copy).__class__, "write_text", full)
        status, _, err = maskpad(*train_flags(photos, copy, train__epochs=4))
    assert status == 1 and "No space left on device" in err
    assert checkpoints.Checkpoints(epath.Path(copy)).restore().progress.step == 21


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(
    photos, copy, maskpad, monkeypatch
):
    monkeypatch.setattr(loop.schedule, "plateau_rate", lambda *_: 1e38)
    status, _, err = maskpad(
        *train_flags(photos, copy, train__epochs=4, train__checkpoint_minutes=9)
    )
    assert status == 1 and "diverged" in err
    assert checkpoints.Checkpoints(epath.Path(copy)).restore().progress.step == 21


def test_a_second_job_in_the_folder_is_refused(photos, tmp_path, maskpad):
    with lock.exclusive(epath.Path(tmp_path)):
        status, _, err = maskpad(*train_flags(photos, tmp_path))
    assert status == 2 and "Another job" in err


def test_a_lease_refuses_a_rival_and_outlives_no_dead_job(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.5)
    file = epath.Path(tmp_path / ".lease")
    file.write_text("a killed job")
    with lock._Lease(file), pytest.raises(InputError, match="Another job"), lock._Lease(file):
        pass
    assert not file.exists()


def test_unreadable_pictures_are_skipped_in_train_and_rejected_in_test(photos, tmp_path, maskpad):
    root = shutil.copytree(photos, tmp_path / "photos")
    for path in ("train/live/s1/0.png", "test/live/s5/6.png"):
        (root / path).write_bytes((root / path).read_bytes()[:99])
    status, _, err = maskpad(*train_flags(root, tmp_path / "run", train__epochs=1))
    assert (
        status == 0
        and "skipped: train/live/s1/0.png" in err
        and "rejected: test/live/s5/6.png" in err
    )
    scores = support.rows(tmp_path / "run/scores/test.csv")
    unreadable = [(row["path"], row["score"]) for row in scores if row["status"] == "unreadable"]
    assert len(scores) == 21 and unreadable == [("test/live/s5/6.png", "0.0")]


def test_fine_tuning_keeps_the_streams_and_renews_the_heads(run, photos, tmp_path):
    support.succeed(
        *train_flags(
            photos,
            tmp_path,
            train__init_from=run,
            train__binary_labels=True,
            train__epochs=1,
            train__learning_rate=0,
            model__width=9,
        )
    )
    source, tuned = Model.load(run), Model.load(tmp_path)
    assert tuned.architecture.classes == ("live", "attack")
    assert tuned.weights["heads.concat"].shape == (32, 2)
    for name in (name for name in source.weights if name.endswith(("kernel", "scale", "bias"))):
        np.testing.assert_array_equal(tuned.weights[name], source.weights[name])


@pytest.mark.parametrize("name", ["metrics.json", "config.json"])
def test_a_truncated_file_of_a_run_is_written_again_or_named(run, photos, copy, maskpad, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:99])
    assert maskpad("compare", copy)[0] == 2
    status, _, err = maskpad(*train_flags(photos, copy))
    assert f"{name} is damaged" in err and status == 2 * (name == "config.json")
    if status:
        (copy / name).unlink()  # as the message says
        support.succeed(*train_flags(photos, copy))
    assert_same_results(copy, run)


@pytest.mark.parametrize("name", ["config.json", "history.csv"])
def test_a_file_of_the_user_s_is_not_replaced(photos, tmp_path, maskpad, name):
    (tmp_path / name).write_text('{"seed": 1}')
    assert maskpad(*train_flags(photos, tmp_path))[0] == 2
    assert (tmp_path / name).read_text() == '{"seed": 1}'


def test_a_sweep_resumes_and_never_opens_the_test_split(photos, tmp_path, maskpad, monkeypatch):
    opened, start = set(), records.Split.__init__

    def note(split, *arguments, **options):
        start(split, *arguments, **options)
        opened.add(split.name)

    monkeypatch.setattr(records.Split, "__init__", note)
    flags = ["sweep", *train_flags(photos, tmp_path, train__epochs=1)[1:]]
    support.succeed(*flags, "--trials=1")
    status, out, err = maskpad(*flags, "--trials=2")
    trials = json.loads((tmp_path / "trials.json").read_text())
    assert status == 0 and "Trial 1" in err and "Trial 0" not in err
    assert opened & {"train", "dev", "test"} == {"train", "dev"}
    assert trials[0]["settings"] != trials[1]["settings"]
    best = min(trials, key=lambda trial: (trial["dev_acer"], trial["dev_log_loss"]))
    assert f"learning_rate={best['settings']['train.learning_rate']} " in out
    assert "holds a sweep" in maskpad(*train_flags(photos, tmp_path))[2]


@pytest.mark.slow
def test_bfloat16_reaches_the_demo_s_accuracy(tmp_path):
    support.succeed(
        "train",
        "--config=demo",
        f"--workdir={tmp_path}",
        "--config.model.precision=bfloat16",
        "--config.data.image_size=32",
        "--config.train.epochs=5",
    )
    scores = support.column(tmp_path / "scores/dev.csv", "score")
    assert support.metrics(tmp_path)["dev"]["acer"] < 0.1
    # Scores that had been through bfloat16 would all survive another rounding to it.
    assert (scores != scores.astype(jnp.bfloat16).astype(float)).mean() > 0.9
