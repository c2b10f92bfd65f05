"""Real processes on loopback: many hosts, signals and kills."""

import os
import random
import shutil
import signal
import socket
import time

import numpy as np
import pytest

from tests import support
from tests.support import finish, start, train_flags
from tests.training.test_checkpoints import contents
from tests.training.test_run import assert_same_results

pytestmark = pytest.mark.slow


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_hosts(*flags_by_host, **environment):
    cluster = f"--coordinator=127.0.0.1:{free_port()}", f"--hosts={len(flags_by_host)}"
    return [
        start(*flags, *cluster, f"--host-id={i}", JAX_NUM_CPU_DEVICES=2, **environment)
        for i, flags in enumerate(flags_by_host)
    ]


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition() and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.002)


def without_report(folder):
    """A run that finds a report makes none, which saves these tests a third of their time."""
    folder.mkdir(exist_ok=True)
    (folder / "report.html").touch()
    return folder


def assert_close(folder, expected):
    """Rounding may change a pooling window's winner, and from then on Adam parts two runs a little.

    So only the first epoch is held tightly. `test_step.py` holds a step to 1e-10, in float64.
    """
    losses = [support.column(run / "history.csv", "loss") for run in (folder, expected)]
    assert (abs(losses[0] - losses[1]) <= [1e-5, 1e-3, 1e-3]).all(), losses
    for file in ("scores/dev.csv", "scores/test.csv"):
        scores = (support.column(run / file, "score") for run in (folder, expected))
        np.testing.assert_allclose(*scores, atol=1e-4, rtol=0)


def test_two_hosts_stop_on_one_step_and_give_the_results_of_one(run, photos, tmp_path):
    folder = tmp_path / "run"
    flags = train_flags(photos, folder, train__checkpoint_minutes=0)
    hosts = start_hosts(flags, flags, TFDS_DATA_DIR=tmp_path / "tfds")
    wait_for(lambda: (folder / "checkpoints/2").exists(), hosts[0])
    hosts[1].send_signal(signal.SIGTERM)
    outputs = [finish(host, 143) for host in hosts]
    assert [output.count("Building") for output in outputs] == [1, 0]
    assert len({output.split("Stopping at step")[1].split(".")[0] for output in outputs}) == 1
    flags = train_flags(photos, folder)
    outputs = [finish(host) for host in start_hosts(flags, flags, TFDS_DATA_DIR=tmp_path / "tfds")]
    assert ["Result on" in output for output in outputs] == [True, False]
    assert (folder / "report.html").exists()
    assert_close(folder, run)


def test_a_checkpoint_from_eight_devices_resumes_on_one_and_on_two_hosts(run, photos, tmp_path):
    finish(
        start(
            *train_flags(photos, without_report(tmp_path / "a"), train__epochs=1),
            JAX_NUM_CPU_DEVICES=8,
        )
    )
    (tmp_path / "a/metrics.json").unlink()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    support.succeed(*train_flags(photos, tmp_path / "a"))
    outputs = [finish(host) for host in start_hosts(*[train_flags(photos, tmp_path / "b")] * 2)]
    assert "Resuming at step 7" in outputs[0]
    assert_close(tmp_path / "a", run)
    assert_close(tmp_path / "b", run)


UNREADABLE_CHECKPOINT = """
import errno
from maskpad_jax.training import snapshots

def read(folder):
    raise OSError(errno.EIO, "Input/output error")

snapshots.read = read
"""


def test_if_one_host_cannot_restore_both_stop_and_the_checkpoints_stay(run, photos, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    (fault := tmp_path / "fault.py").write_text(UNREADABLE_CHECKPOINT)
    flags, before = train_flags(photos, folder, train__epochs=4), contents(folder / "checkpoints")
    outputs = [finish(host, 1) for host in start_hosts(flags, [*flags, f"--backbones={fault}"])]
    assert "another host could not read" in outputs[0] and "Input/output error" in outputs[1]
    assert contents(folder / "checkpoints") == before


def test_two_hosts_go_back_together_from_a_damaged_checkpoint(run, photos, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    (folder / "checkpoints/3/record/metadata").write_text("{")
    (folder / "metrics.json").unlink()
    outputs = [finish(host) for host in start_hosts(*[train_flags(photos, folder)] * 2)]
    assert all("Going back to 2" in output for output in outputs)
    assert_close(folder, run)


def test_a_host_that_waits_alone_gives_up_and_says_why(photos, tmp_path):
    (brief := tmp_path / "brief.py").write_text(
        "from maskpad_jax.training import cluster\ncluster.MEETING_SECONDS = 1"
    )
    flags = f"--coordinator=127.0.0.1:{free_port()}", "--hosts=2", "--host-id=0"
    host = start(*train_flags(photos, tmp_path), *flags, f"--backbones={brief}")
    assert "Start the same command on every host" in finish(host, 1)


def test_hosts_that_do_not_share_the_run_folder_all_say_so(photos, tmp_path):
    for host in start_hosts(
        train_flags(photos, tmp_path / "a"), train_flags(photos, tmp_path / "b")
    ):
        assert "Hosts [1] cannot see" in finish(host, 2)


@pytest.mark.parametrize(
    ("name", "value"), [("SLURM_STEP_NUM_TASKS", "4"), ("TPU_WORKER_HOSTNAMES", "a,b")]
)
def test_forgetting_the_flag_on_a_cluster_is_an_error(
    photos, tmp_path, maskpad, monkeypatch, name, value
):
    monkeypatch.setenv(name, value)
    status, _, err = maskpad(*train_flags(photos, tmp_path))
    assert status == 2 and "--distributed" in err


def test_an_idle_accelerator_is_pointed_out(maskpad, tmp_path, monkeypatch):
    monkeypatch.setenv("TPU_ACCELERATOR_TYPE", "v5litepod-1")
    assert "JAX is running on the CPU" in maskpad(*train_flags(tmp_path / "none", tmp_path))[2]


def test_killed_runs_end_bit_for_bit_as_an_unbroken_one(run, photos, tmp_path):
    """Kills in the build, in a save, and at random. MASKPAD_TEST_KILLS asks for more."""
    rng, folder, data = random.Random(0), without_report(tmp_path / "run"), tmp_path / "tfds"
    flags = train_flags(photos, folder, train__checkpoint_minutes=0)

    def saves():
        return {path.name for path in folder.glob("checkpoints/*")}

    kills = 0
    while kills < int(os.environ.get("MASKPAD_TEST_KILLS", 3)):
        before, process = saves(), start(*flags, TFDS_DATA_DIR=data)
        if kills == 0:
            wait_for(lambda: any(data.glob("*/*/incomplete.*")), process)
        else:
            wait_for(lambda before=before: any("tmp" in name for name in saves() - before), process)
            time.sleep(0 if kills % 3 == 1 else rng.uniform(0, 1.5))
        process.kill()
        output = process.communicate()[0]
        assert process.returncode in (0, -signal.SIGKILL), output
        kills += process.returncode != 0
        if (folder / "metrics.json").exists():  # It got to the end, so start another.
            assert_same_results(folder, run)
            shutil.rmtree(folder)
            without_report(folder)
    finish(start(*train_flags(photos, folder), TFDS_DATA_DIR=data))
    assert_same_results(folder, run)
    assert not list(data.glob("*/*/incomplete.*"))
