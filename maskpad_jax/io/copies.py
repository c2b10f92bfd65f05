"""Copies of a bucket's files on this host's disk, shared by all of a user's processes."""

import base64
import dataclasses
import functools
import os
import pathlib
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import filelock
import fsspec
import google_crc32c

from maskpad_jax import fingerprints, jobs
from maskpad_jax.errors import InputError, RunError
from maskpad_jax.io import storage
from maskpad_jax.jobs import log

_DOWNLOADS = 16  # at once. They wait for the network, so the number of cores does not matter.
_LOCK = ".lock"


@dataclasses.dataclass(frozen=True)
class Copy:
    url: str
    size: int
    crc32c: str  # in hexadecimal. Unlike an MD5, every object has one.
    folder: pathlib.Path

    @functools.cached_property
    def path(self) -> pathlib.Path:
        """Named for its content, so that a file replaced in the bucket is not mistaken for it."""
        return self.folder / f"{self.url.rpartition('/')[2]}.{self.crc32c}"

    def is_made(self) -> bool:
        """It is asked whenever a shard is opened, so it makes one call."""
        try:
            return os.stat(self.path).st_size == self.size
        except FileNotFoundError:
            return False


def folder_for(remote: storage.PathLike) -> pathlib.Path:
    return storage.cache_folder() / "buckets" / fingerprints.digest(os.fspath(remote))


def listed(remote: storage.PathLike) -> list[Copy]:
    """For each file that is now in a bucket's folder. Copies of any other file are deleted."""
    folder = folder_for(remote)
    # Read before the bucket is, so that a newer listing's copies are not among them.
    held = set(folder.glob("[!.]*"))
    found = [
        Copy(f"gs://{file['name']}", file["size"], base64.b64decode(file["crc32c"]).hex(), folder)
        for file in fsspec.filesystem("gs").ls(os.fspath(remote), detail=True)
        if file["type"] == "file"
    ]
    for outdated in held - {copy.path for copy in found}:
        outdated.unlink(missing_ok=True)
    return found


def make(copies: Iterable[Copy]) -> None:
    """Downloads those that are not here yet. A call that is cut short keeps its whole files."""
    missing = [copy for copy in copies if not copy.is_made()]
    if not missing:
        return
    root = missing[0].folder.parent
    root.mkdir(parents=True, exist_ok=True)
    root.chmod(0o700)  # They are faces.
    # One lock for all datasets, since two processes must not count on the same free room.
    with _taken(filelock.FileLock(root / _LOCK)):
        for partial in root.glob("*/.*.partial"):
            partial.unlink()
        if missing := [copy for copy in missing if not copy.is_made()]:
            _require_room(root, sum(copy.size for copy in missing))
            _download_all(missing)


def _taken(lock: filelock.BaseFileLock) -> filelock.AcquireReturnProxy:
    try:
        return lock.acquire(timeout=1)
    except filelock.Timeout:
        log.info(f"Waiting for another job that is copying to {os.path.dirname(lock.lock_file)}")
        return lock.acquire()


def _require_room(root: pathlib.Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(root).free):
        raise InputError(
            f"This host's copy of the dataset needs {storage.in_units(needed)} more, and {root} "
            f"has {storage.in_units(free)} free. Make room, or set XDG_CACHE_HOME to a folder on "
            "a larger local disk."
        )


def _download_all(copies: list[Copy]) -> None:
    size = storage.in_units(sum(copy.size for copy in copies))
    folders = ", ".join(sorted({str(copy.folder) for copy in copies}))
    log.info(f"Copying {size} from the bucket to {folders}")
    pool = ThreadPoolExecutor(_DOWNLOADS)
    try:
        for _ in jobs.progress(pool.map(_download, copies), "Copying", len(copies)):
            pass
    finally:
        pool.shutdown(cancel_futures=True)


def _download(copy: Copy) -> None:
    partial = copy.path.with_name(f".{copy.path.name}.partial")
    copy.folder.mkdir(0o700, exist_ok=True)
    partial.touch(0o600)
    try:
        # As one stream: in parts, gcsfs holds up to 128 MiB of each file in memory.
        fsspec.filesystem("gs").get_file(copy.url, str(partial), concurrency=1)
        _check(partial, copy)
        partial.replace(copy.path)
    except Exception as error:  # The store's client passes on its HTTP library's errors.
        raise RunError(
            f"Copying {copy.url} to {copy.folder} failed ({error!r}). The same command goes on "
            "from there."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _check(partial: pathlib.Path, copy: Copy) -> None:
    checksum = google_crc32c.Checksum()
    with open(partial, "rb") as file:
        while block := file.read(2**22):
            checksum.update(block)
        if (file.tell(), checksum.digest().hex()) != (copy.size, copy.crc32c):
            raise ValueError("its size or checksum is not the one that the bucket listed")
        os.fsync(file.fileno())
