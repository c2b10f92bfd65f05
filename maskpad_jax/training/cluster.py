"""Starting JAX on one host or on many, and noticing hardware that would go unused."""

import contextlib
import dataclasses
import glob
import os
import threading
from collections.abc import Iterator

import jax
from jax._src import hardware_utils

from maskpad_jax import tpu_slice
from maskpad_jax.errors import InputError, install_command
from maskpad_jax.jobs import log
from maskpad_jax.training import launchers

MEETING_SECONDS = 300


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Where the hosts meet. On a TPU slice or under Slurm, JAX finds all three by itself."""

    coordinator: str | None = None
    hosts: int | None = None
    host_id: int | None = None


def join(cluster: Cluster | None) -> None:
    """Starts JAX for a run, on all the hosts of `cluster` or on this one alone."""
    if cluster:
        with _waiting_for_hosts():
            _initialise(cluster)
            warn_of_idle_accelerator()  # It starts the backends, which wait for every host too.
        return
    if (count := tpu_slice.hosts()) > 1:
        raise InputError(
            f"This is one of a TPU slice's {count} hosts. Run the command on each of them with "
            f"--distributed, or set TPU_PROCESS_BOUNDS={tpu_slice.ONE_HOST} to train on this one's "
            "chips alone."
        )
    start_alone("Start each of them with --distributed, or ask for one task.")


def start_alone(advice: str = "This command runs as one, so ask for one task.") -> None:
    """Starts JAX for a job that its copies would fight over. `advice` is for when it has some."""
    tpu_slice.keep_to_this_host()
    evidence = launchers.evidence_of_other_tasks()
    if not evidence and jax.process_count() > 1:
        evidence = f"JAX sees {jax.process_count()}"
    if evidence:
        raise InputError(f"This is one of several processes ({evidence}). {advice}")
    if launchers.lacks_srun() and (nodes := os.environ.get("SLURM_JOB_NUM_NODES", "1")) != "1":
        log.warning(f"This job has {nodes} nodes, and without srun only this one works.")
    warn_of_idle_accelerator()


def warn_of_idle_accelerator() -> None:
    if jax.default_backend() == "cpu" and (hardware := _accelerator()):
        log.warning(
            f"This machine has a {hardware[0]}, but JAX is running on the CPU. To use it, leave "
            f"JAX_PLATFORMS unset, and run: {hardware[1]}"
        )


def _initialise(cluster: Cluster) -> None:
    # That service would swallow SIGTERM. `Interrupts` handles it, along with Ctrl-C.
    jax.config.update("jax_enable_preemption_service", False)
    # Only host 0 writes the cache. Its cached step and the others' fresh one wait for each other
    # for ever.
    jax.config.update("jax_enable_compilation_cache", False)
    is_given = None not in dataclasses.astuple(cluster)
    is_local = (cluster.coordinator or "").startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            cluster.coordinator,
            cluster.hosts,
            cluster.host_id,
            local_device_ids=None if is_given else launchers.own_gpus(),
            cluster_detection_method="deactivate" if is_given else launchers.detection_method(),
            coordinator_bind_address=cluster.coordinator if is_local else None,
            initialization_timeout=MEETING_SECONDS + 60,
            shutdown_timeout_seconds=60,
        )
    except (ValueError, RuntimeError, ImportError) as error:
        raise InputError(f"Could not find the other hosts ({error}). {_how_to_meet()}") from None


def _how_to_meet() -> str:
    by_hand = "give --coordinator=HOST:PORT --hosts=N --host-id=I."
    if launchers.detection_method() == "mpi4py":
        return f"Under Open MPI 5, install mpi4py, or {by_hand}"
    if launchers.lacks_srun():
        return "Start the command with srun, or leave out --distributed to run it as one process."
    return f"Outside TPU slices, Slurm and Open MPI, {by_hand}"


@contextlib.contextmanager
def _waiting_for_hosts() -> Iterator[None]:
    """JAX's own time limit aborts the process with a C++ stack trace, so ours comes first."""

    def give_up() -> None:
        log.error(
            f"The other hosts did not all join in {MEETING_SECONDS} s. Start the same command on "
            "every host, and check that they can reach host 0."
        )
        os._exit(1)  # Nothing can interrupt the main thread's wait.

    log.info(f"Waiting up to {MEETING_SECONDS} s for this command to start on every host")
    timer = threading.Timer(MEETING_SECONDS, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _accelerator() -> tuple[str, str] | None:
    """The kind of accelerator on this machine, and how to install what drives it."""
    if glob.glob("/dev/nvidia[0-9]*"):
        return "GPU", f"{install_command('cuda')} (cuda12 for a V100, or a driver before 580)"
    chips, _ = hardware_utils.num_available_tpu_chips_and_device_id()
    if chips or os.environ.get("TPU_ACCELERATOR_TYPE"):
        return "TPU", install_command("tpu")
    return None
