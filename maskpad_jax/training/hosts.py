"""Many hosts running one command: joining them, and leaving some jobs to the first."""

import dataclasses
import glob
import os
import secrets
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from maskpad_jax.files import storage
from maskpad_jax.files.errors import InputError, RunError
from maskpad_jax.files.jobs import log

_POLL_SECONDS = 0.2
_SHARING_SECONDS = 10  # A network file system may take a moment to show another host's file.


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Where the hosts meet. On a TPU slice or under Slurm, JAX finds all three by itself."""

    coordinator: str | None = None
    hosts: int | None = None
    host_id: int | None = None


def join(cluster: Cluster | None) -> None:
    """Starts JAX, on all the hosts of `cluster` or on this one alone."""
    if cluster:
        _initialise(cluster)
    elif evidence := _evidence_of_other_hosts():
        raise InputError(
            f"This is one of several processes ({evidence}). Start each of them with "
            "--distributed, or ask for one task."
        )
    if jax.default_backend() == "cpu" and (hardware := _accelerator()):
        log.warning(
            f"This machine has a {hardware[0]}, but JAX is running on the CPU. To use it, run "
            f'pip install ".[{hardware[1]}]" in your checkout, and leave JAX_PLATFORMS unset.'
        )


def _initialise(cluster: Cluster) -> None:
    # That service would swallow SIGTERM. `Interrupts` handles it, along with Ctrl-C.
    jax.config.update("jax_enable_preemption_service", False)
    # Only host 0 writes the cache. Its cached step and the others' fresh one wait for each other
    # for ever.
    jax.config.update("jax_enable_compilation_cache", False)
    given = [value is not None for value in dataclasses.astuple(cluster)]
    is_local = (cluster.coordinator or "").startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            cluster.coordinator,
            cluster.hosts,
            cluster.host_id,
            cluster_detection_method="deactivate" if all(given) else None,
            coordinator_bind_address=cluster.coordinator if is_local else None,
            shutdown_timeout_seconds=60,
        )
    except ValueError as error:
        raise InputError(
            f"Could not find the other hosts ({error}). Outside TPU slices, Slurm and Open MPI, "
            "give --coordinator=HOST:PORT --hosts=N --host-id=I."
        ) from None


def _evidence_of_other_hosts() -> str:
    for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"):
        if os.environ.get(name, "1") not in ("", "1"):
            return f"{name}={os.environ[name]}"
    if "SLURM_PROCID" in os.environ and os.environ.get("SLURM_NTASKS", "1") != "1":
        return f"SLURM_NTASKS={os.environ['SLURM_NTASKS']}"
    for name in ("TPU_WORKER_HOSTNAMES", "TPU_PROCESS_ADDRESSES"):
        if "," in os.environ.get(name, ""):
            return f"{name}={os.environ[name]}"
    # A TPU VM may say nothing in its environment. Its runtime finds the slice all the same.
    return f"JAX sees {jax.process_count()} processes" if jax.process_count() > 1 else ""


def _accelerator() -> tuple[str, str] | None:
    """The kind of accelerator on this machine, and the extra that drives it."""
    if glob.glob("/dev/nvidia[0-9]*"):
        return "GPU", "cuda"
    if glob.glob("/dev/accel[0-9]*") or os.environ.get("TPU_ACCELERATOR_TYPE"):
        return "TPU", "tpu"
    return None


def is_lead() -> bool:
    return jax.process_index() == 0


class Hosts:
    """The hosts of one run, which must share its folder."""

    def __init__(self, folder: epath.Path) -> None:
        if jax.process_count() == 1:
            return
        token = multihost_utils.broadcast_one_to_all(np.uint32(secrets.randbits(32)))
        self._message = folder / f".hosts-{token}.json"
        self._lead_writes({})
        deadline = time.monotonic() + _SHARING_SECONDS
        while not (is_shared := self._message.exists()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        blind = np.flatnonzero(~multihost_utils.process_allgather(np.array(is_shared)))
        self._lead_removes()
        if blind.size:
            raise InputError(
                f"Hosts {blind.tolist()} cannot see host 0's {folder}. Give every host the same "
                "--workdir, in a gs:// bucket or on a shared file system."
            )

    def lead_does(self, job: Callable[[], Any]) -> Any:
        """Runs `job` on the first host. Every host gets its JSON result, or its error.

        The others wait on a file, because a collective would time out during a long build.
        """
        if jax.process_count() == 1:
            return job()
        if is_lead():
            try:
                outcome = {"result": job()}
            except (InputError, RunError, OSError) as error:
                outcome = {"error": str(error), "is_input": isinstance(error, InputError)}
            self._lead_writes(outcome)
        while not self._message.exists():
            time.sleep(_POLL_SECONDS)
        outcome = storage.read_json(self._message)
        self._lead_removes()
        if "error" in outcome:
            raise (InputError if outcome["is_input"] else RunError)(outcome["error"])
        return outcome["result"]

    def _lead_writes(self, message: dict[str, Any]) -> None:
        if is_lead():
            storage.write_json(self._message, message)

    def _lead_removes(self) -> None:
        """Once all have read the message. The next has a new name, which no cache has seen."""
        multihost_utils.sync_global_devices("read")
        if is_lead():
            self._message.unlink()
        stem, _, number = self._message.stem.partition("+")
        self._message = self._message.with_name(f"{stem}+{int(number or 0) + 1}.json")
