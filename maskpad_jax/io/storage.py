"""Files on a local disk or in a `gs://` bucket, written whole or not at all."""

import json
import os
import pathlib
from typing import Any

import msgspec
from etils import epath

from maskpad_jax.errors import DamagedError

PathLike = str | os.PathLike[str]

# gcsfs caches listings, so a waiting host would never see another host's file. fsspec reads
# this when it is first imported.
os.environ.setdefault("FSSPEC_GS", json.dumps({"use_listings_cache": False}))


def is_remote(path: PathLike) -> bool:
    return os.fspath(path).startswith("gs://")


def locate(path: PathLike) -> epath.Path:
    """An absolute path. `pathlib` would mangle `gs://`."""
    return epath.Path(path if is_remote(path) else os.path.abspath(os.path.expanduser(path)))


def cache_folder() -> pathlib.Path:
    return pathlib.Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "maskpad"


def in_units(count: int) -> str:
    power = min(3, (len(str(count)) - 1) // 3)
    return f"{count / 1000**power:,.2f} {('bytes', 'kB', 'MB', 'GB')[power]}"


def write_whole(path: PathLike, content: bytes | str) -> None:
    """Writes a file so that a reader, or a crash, meets the old content or the new."""
    target = locate(path)
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if is_remote(target):  # An object appears only once its upload is complete.
        target.write_bytes(data)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: PathLike, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: PathLike, kind: Any = Any, advice: str = "") -> Any:
    """Reads a file of ours as a value of this type. `advice` says how to get it back."""
    try:
        return msgspec.convert(json.loads(locate(path).read_bytes()), kind)
    except FileNotFoundError:
        raise DamagedError(f"{path} is missing. {advice}".strip()) from None
    except (ValueError, msgspec.ValidationError) as error:
        raise DamagedError(f"{path} is damaged ({error}). {advice}".strip()) from None
