"""One host of a TPU slice, whose runtime waits for all the others unless it is told not to.

It does so even for work on the CPU, because JAX starts all of its backends at once.
"""

import functools
import importlib.util
import os
import pathlib
import sys

from maskpad_jax.jobs import log

ONE_HOST = "1,1,1"
_CHIPS_OF_A_HOST = "2,2,1"  # Only a machine that is a whole slice has another number.


def hosts() -> int:
    """How many hosts the runtime would wait for, with this one. It does not start the runtime."""
    if os.environ.get("TPU_PROCESS_BOUNDS") == ONE_HOST:
        return 1
    return _addresses().count(",") + 1


def keep_to_this_host() -> None:
    """Makes this host's chips a slice of their own, unless the program has started JAX itself."""
    if _has_started() or "," not in _addresses():
        return
    log.info("This is one host of a TPU slice. Working without the others.")
    chips = os.environ.get("TPU_CHIPS_PER_HOST_BOUNDS", _CHIPS_OF_A_HOST)
    chips = os.environ.setdefault("TPU_CHIPS_PER_PROCESS_BOUNDS", chips)
    # The runtime has an older and a newer name for each of these.
    os.environ.update(
        TPU_HOST_BOUNDS=ONE_HOST,
        TPU_PROCESS_BOUNDS=ONE_HOST,
        TPU_CHIPS_PER_HOST_BOUNDS=chips,
        TPU_WORKER_ID="0",
        CLOUD_TPU_TASK_ID="0",
        TPU_WORKER_HOSTNAMES="localhost",
    )
    for name in ("TPU_PROCESS_ADDRESSES", "TPU_PROCESS_ADDRESSES_PATH"):
        os.environ.pop(name, None)


def _has_started() -> bool:
    jax, bridge = sys.modules.get("jax"), sys.modules.get("jax._src.xla_bridge")
    return bool(jax and bridge and (bridge._backends or jax.distributed.is_initialized()))


def _addresses() -> str:
    """The hosts, with commas between them, from the places where JAX looks and in its order."""
    if file := os.environ.get("TPU_PROCESS_ADDRESSES_PATH"):
        return pathlib.Path(file).read_text()
    listed = os.environ.get("TPU_PROCESS_ADDRESSES") or os.environ.get("TPU_WORKER_HOSTNAMES")
    return listed or _addresses_in_metadata()


@functools.cache
def _addresses_in_metadata() -> str:
    """Compute Engine says nothing in the environment. Only a machine with TPU chips asks it."""
    if not (importlib.util.find_spec("libtpu") or os.environ.get("TPU_LIBRARY_PATH")):
        return ""
    from jax._src.clusters import cloud_tpu_cluster

    if not cloud_tpu_cluster.running_in_cloud_tpu_vm or "TPU_SKIP_MDS_QUERY" in os.environ:
        return ""
    try:
        text, status = cloud_tpu_cluster.get_metadata("worker-network-endpoints")
    except OSError:  # A container may have the chips and no metadata server.
        return ""
    return text if status == 200 else ""
