"""Process-wide settings that only the command makes. docs/architecture.md has the library's."""

import gc
import logging
import os
import platform
import sys
import warnings
from typing import Any

_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def use_huge_pages() -> None:
    """Starts this same command again in place, with glibc asked for huge pages.

    XLA allocates its scratch memory afresh for every step, and faulting it in 4 kB at a time takes
    a quarter of a training step on a CPU. glibc reads the setting only as a process starts.
    """
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        os.execve(sys.executable, sys.orig_argv, environment)


def collect_seldom() -> None:
    """Importing, tracing and drawing make millions of lasting objects, and little garbage.

    Any rarer, and what garbage there is could hold on to many pictures.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def skip_last_collection() -> None:
    """Collecting JAX's garbage at exit takes 0.4 s. PyTorch's compiler complains if it is left."""
    if "torch" not in sys.modules:
        gc.freeze()


def configure() -> None:
    """Keeps compiled code between runs, and libraries' chatter off the terminal."""
    from maskpad_jax.io import storage

    for name, value in {
        "JAX_COMPILATION_CACHE_DIR": str(storage.cache_folder() / "xla"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.05",
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "OPENCV_LOG_LEVEL": "SILENT",
        "OPENCV_FFMPEG_LOGLEVEL": "-8",
    }.items():
        os.environ.setdefault(name, value)
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms:
        os.environ["JAX_PLATFORMS"] += ",cpu"  # Exact metrics need float64, which TPUs lack.
    for library in ("absl", "asyncio"):  # Their errors reach us as exceptions too.
        logging.getLogger(library).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    sys.unraisablehook = _unless_orbax_s_aftermath
    log = logging.getLogger("maskpad")
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def choose_devices(command: str) -> None:
    """Only `train` can work with other hosts, and some commands have no use for an accelerator.

    Those leave it alone, because a run may be holding it.
    """
    from maskpad_jax import tpu_slice

    if command in ("prepare", "metrics", "compare") and "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"
    elif command != "train":
        tpu_slice.keep_to_this_host()


def _unless_orbax_s_aftermath(failure: Any) -> None:
    """After a failed save or restore, each array still in flight would print a traceback."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return prefix + record.getMessage()
