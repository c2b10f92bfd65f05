"""Slurm and Open MPI, by the variables that they set."""

import os

import pytest

from maskpad_jax.training import cluster, launchers
from tests.support import finish, start, train_flags

BATCH_SCRIPT = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
OPEN_MPI_5 = {
    "OMPI_COMM_WORLD_SIZE": "2",
    "OMPI_COMM_WORLD_RANK": "1",
    "OMPI_COMM_WORLD_LOCAL_SIZE": "2",
    "OMPI_COMM_WORLD_LOCAL_RANK": "1",
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SLURM_", "OMPI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TPU_SKIP_MDS_QUERY", "1")
    return lambda values: [monkeypatch.setenv(name, value) for name, value in values.items()]


def task(rank, tasks, node=0, **slurm):
    values = {"LOCALID": rank, "STEP_TASKS_PER_NODE": tasks, "NODEID": node} | slurm
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


@pytest.mark.parametrize(("variables", "visible", "own"), [
    (task(0, "1(x2)", 1, GPUS_ON_NODE=4), "0,1,2,3", [0, 1, 2, 3]),
    (task(3, "4(x2)", 1, GPUS_ON_NODE=4), "0,1,2,3", [3]),
    (task(1, "4(x2),2", 2, GPUS_ON_NODE=4), "4,5,6,7", [2, 3]),
    (task(3, "4", GPUS_ON_NODE=4), "3", [0]),  # --gpus-per-task=1
    (task(1, "2", GPUS_ON_NODE=4), "2,3", [0, 1]),  # --gpus-per-task=2
    (task(1, "2", GPUS_PER_TASK="v100:2"), "0,1", [0, 1]),
    (task(1, "2"), "", None),
    (task(1, "2") | {"JAX_LOCAL_DEVICE_IDS": "3"}, "0,1,2,3", None),
    (task(0, "1") | OPEN_MPI_5, "0,1,2,3", [2, 3]),
    ({}, "0,1", None),
])  # fmt: skip
def test_tasks_share_their_node_s_gpus(environment, variables, visible, own):
    environment(variables | {"CUDA_VISIBLE_DEVICES": visible})
    assert launchers.own_gpus() == own


def test_a_batch_script_without_srun_is_one_process(environment, maskpad, tmp_path):
    environment(BATCH_SCRIPT | {"SLURM_JOB_NUM_NODES": "2"})
    cluster.join(None)
    assert "without srun only this one" in maskpad(*train_flags(tmp_path / "none", tmp_path))[2]


def test_a_command_without_the_flag_is_not_told_to_use_it(environment, maskpad):
    environment({"SLURM_STEP_NUM_TASKS": "2"})
    status, _, err = maskpad("crossval", "--config=demo", "--hold-out=label")
    assert status == 2 and "ask for one task" in err and "--distributed" not in err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "advice"), [(BATCH_SCRIPT, "with srun"), (OPEN_MPI_5, "install mpi4py")]
)
def test_hosts_that_cannot_be_found_get_their_launcher_s_advice(tmp_path, variables, advice):
    (hide := tmp_path / "hide.py").write_text("import sys\nsys.modules['mpi4py'] = None")
    flags = *train_flags(tmp_path, tmp_path), "--distributed", f"--backbones={hide}"
    output = finish(start(*flags, **variables), 2)
    assert advice in output and "Traceback" not in output
