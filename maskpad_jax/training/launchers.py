"""What Slurm and Open MPI tell a process about the others, and which GPUs are then its own."""

import glob
import os
import re


def evidence_of_other_tasks() -> str:
    """`SLURM_NTASKS` is none: a batch script has it too, and is one process without `srun`."""
    for name in ("OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"):
        if os.environ.get(name, "1") not in ("", "1"):
            return f"{name}={os.environ[name]}"
    return ""


def lacks_srun() -> bool:
    """Whether this is a Slurm job's own script or shell, and no task that a launcher started."""
    is_task = {"SLURM_STEP_NODELIST", "OMPI_COMM_WORLD_SIZE"} & os.environ.keys()
    return "SLURM_JOB_ID" in os.environ and not is_task


def detection_method() -> str | None:
    """JAX 0.10 knows Open MPI only by a variable that version 5 has dropped."""
    is_5 = "OMPI_COMM_WORLD_SIZE" in os.environ and "OMPI_MCA_orte_hnp_uri" not in os.environ
    return "mpi4py" if is_5 else None


def own_gpus() -> list[int] | None:
    """This task's equal share of the GPUs that it sees, or None to leave the choice to JAX.

    JAX gives task i the i-th GPU. That idles the rest if there are fewer tasks than GPUs, and
    fails if Slurm shows each task only its own.
    """
    if os.environ.get("JAX_LOCAL_DEVICE_IDS") or not (place := _place_on_this_node()):
        return None
    (rank, tasks), seen = place, _visible_gpus()
    if _sees_only_its_own(seen):
        rank, tasks = 0, 1
    share = seen // tasks
    return list(range(rank * share, (rank + 1) * share)) or None


def _sees_only_its_own(seen: int) -> bool:
    per_task = os.environ.get("SLURM_GPUS_PER_TASK", "").split(":")[-1]  # "2", or "v100:2"
    return seen == 1 or str(seen) == per_task or seen < int(os.environ.get("SLURM_GPUS_ON_NODE", 0))


def _visible_gpus() -> int:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return len(glob.glob("/dev/nvidia[0-9]*"))
    return len(listed.split(",")) if listed else 0


def _place_on_this_node() -> tuple[int, int] | None:
    """This task's rank among its node's tasks, and their number."""
    if tasks := os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return int(os.environ["OMPI_COMM_WORLD_LOCAL_RANK"]), int(tasks)
    # "4(x2),3" is four tasks on each of two nodes, and three on the last.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    if by_node := [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]:
        return int(os.environ["SLURM_LOCALID"]), by_node[int(os.environ["SLURM_NODEID"])]
    return None
