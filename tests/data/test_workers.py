import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from maskpad_jax import jobs
from maskpad_jax.config import AugmentConfig, Config
from maskpad_jax.data import building, pipeline, workers
from maskpad_jax.data.augment import AUGMENTATIONS, Augment
from maskpad_jax.data.records import Dataset
from maskpad_jax.data.training_set import TrainingSet
from maskpad_jax.errors import DamagedError
from maskpad_jax.model import devices
from tests import support


@contextlib.contextmanager
def started(function, count=1):
    with contextlib.closing(workers.Workers(function, count)) as pool:
        pool.wait_until_started()
        yield pool


@pytest.fixture
def warnings(monkeypatch):
    monkeypatch.setattr(workers.log, "warning", (said := []).append)
    return said


@pytest.mark.parametrize(("count", "settings"), [
    (1, {}),
    (2, {"draws": 27, "binary_labels": True}),
    (3, {"simulated_attacks": 0.2}),
])  # fmt: skip
def test_any_number_of_workers_make_the_same_bytes(photos, count, settings):
    split = Dataset.open(building.build(support.data_settings(photos))).splits["train"]
    data = TrainingSet.of(split, Config().updated({"train": settings}))
    augment = Augment(AugmentConfig(**dict.fromkeys(AUGMENTATIONS, 0.5)))
    batch, steps = pipeline.training_batch(data, augment, 3, 9, range(2, 12)), range(5, 35)
    parent = os.getpid()

    def elsewhere(step):
        assert os.getpid() != parent
        return batch(step)

    with (
        started(elsewhere, count) as pool,
        pipeline.prefetched(pool, steps, devices.lone_mesh()) as batches,
    ):
        found = [[array.tobytes() for array in arrays] for arrays in batches]
    assert found == [[array.tobytes() for array in batch(step)] for step in steps]


@pytest.mark.parametrize(("cores", "chips", "count"), [
    (2, 0, 0), (100, 0, 0), (1, 1, 0), (2, 1, 2), (16, 8, 16), (100, 1, 16), (100, 8, 32),
])  # fmt: skip
def test_only_accelerators_get_workers(monkeypatch, cores, chips, count):
    monkeypatch.setattr(jobs, "cores", lambda: cores)
    assert pipeline.worker_count(chips) == count
    with pipeline.in_workers(abs, devices.lone_mesh("cpu")) as made:
        assert made is abs


def test_a_worker_outlasts_a_job_s_signals_and_ends_with_its_pool():
    with started(lambda _: os.getpid()) as pool:
        worker = psutil.Process(pool(0))
        assert worker.pid != os.getpid()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            worker.send_signal(number)
        assert pool(0) == worker.pid
    assert not worker.is_running()


def test_a_killed_worker_costs_only_speed(warnings):
    with started(lambda n: (n, os.getpid())) as pool:
        worker = pool(0)[1]
        assert worker != os.getpid()
        os.kill(worker, signal.SIGKILL)
        assert [pool(1), pool(2)] == [(1, os.getpid()), (2, os.getpid())]
    assert len(warnings) == 1 and "status -9" in warnings[0]


def test_an_error_in_a_worker_reaches_the_caller_alone(warnings, capfd):
    def fail(_):
        raise DamagedError("a bad shard")

    with started(fail) as pool, pytest.raises(DamagedError, match="a bad shard"):
        pool(0)
    assert not warnings and not capfd.readouterr().err


def test_a_script_needs_no_guard_and_its_death_leaves_no_worker(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, sys\n"
        "from maskpad_jax.data.workers import Workers\n"
        "def look(_):\n"
        "    import grain\n"
        "    return os.getpid(), 'jaxlib' in sys.modules\n"
        "pool = Workers(look, 1)\n"
        "pool.wait_until_started()\n"
        "print(os.getpid(), *pool(0), flush=True)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    # The worker holds these pipes too, so this returns only once it has ended.
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"PYTHONPATH": str(support.ROOT)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    parent, worker, has_jax = done.stdout.split()
    assert parent != worker and has_jax == "False" and not done.stderr


_STOPPED_WITH_WORKERS = """
import os, signal, sys, psutil
from maskpad_jax.cli.main import main
from maskpad_jax.data import pipeline
from maskpad_jax.training import logbook

def stop_the_job(*_):
    print(len(psutil.Process().children()), "workers")
    os.killpg(0, signal.SIGTERM)

os.setsid()
plain = pipeline.prefetched
pipeline.worker_count = lambda chips: 2
pipeline.prefetched = lambda batch, *rest: (
    getattr(batch, "wait_until_started", int)(), plain(batch, *rest)
)[1]
logbook.Logbook.add = stop_the_job
print(main({flags}), psutil.Process().children())
"""


@pytest.mark.slow
def test_a_run_with_workers_saves_on_a_signal_and_ends_as_one_without(run, photos, tmp_path):
    flags = support.train_flags(photos, tmp_path)
    assert support.python(_STOPPED_WITH_WORKERS.format(flags=flags)) == "2 workers\n143 []\n"
    support.succeed(*flags)
    assert (tmp_path / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()
