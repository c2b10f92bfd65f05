"""`--config=NAME_OR_FILE`, and the `--config.KEY=VALUE` flags that change it."""

import difflib
import os
import pathlib
import re
import runpy
import traceback
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from maskpad_jax.configs import dual
from maskpad_jax.files import storage
from maskpad_jax.files.errors import InputError
from maskpad_jax.files.settings import flattened

_BUILT_IN = pathlib.Path(dual.__file__).parent
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", tuple: "a list like a,b"}


def load(config: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """A built-in config, a Python file with `get_config()`, or a run's `config.json`."""
    settings = dual.get_config()
    for key, value in flattened(_read(config)).items():
        _assign(settings, key, value, config)
    for flag in overrides:
        _assign(settings, *split_flag(flag), flag)
    # A run's config must mean the same from any working directory.
    for section, name in (("data", "root"), ("data", "detector"), ("train", "init_from")):
        if settings[section][name].lower() not in ("", "yunet", "none"):
            settings[section][name] = str(storage.locate(settings[section][name]))
    return settings.to_dict()


def split_flag(flag: str) -> tuple[str, str]:
    key, _, text = flag.removeprefix("--config.").partition("=")
    return key, text


def _read(config: str) -> dict[str, Any]:
    if config.endswith(".json") and storage.locate(config).exists():
        record = storage.read_json(config)
        return {key: record[key] for key in record if key not in ("dataset", "environment")}
    # `configs/dual.py` also works outside a checkout.
    built_in = _BUILT_IN / f"{config.removeprefix('configs/').removesuffix('.py')}.py"
    file = config if os.path.isfile(config) else str(built_in)
    if not os.path.isfile(file):
        names = ", ".join(sorted(path.stem for path in _BUILT_IN.glob("[a-z]*.py")))
        raise InputError(f"--config={config} is neither a file nor one of {names}.")
    try:
        return runpy.run_path(file)["get_config"]().to_dict()
    except Exception as error:  # A config is the user's own program.
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        if not lines and not isinstance(error, SyntaxError):
            raise InputError(
                f"{file} must define get_config(), which returns a ConfigDict."
            ) from None
        line = lines[-1] if lines else error.lineno  # type: ignore[attr-defined]
        raise InputError(f"{file}, line {line}: {error}") from None


def _assign(settings: ConfigDict, key: str, value: Any, source: str) -> None:
    keys = list(flattened(settings.to_dict()))
    if key not in keys:
        close = difflib.get_close_matches(key, keys, 1, 0.5)
        hint = f"Did you mean {close[0]}?" if close else "docs/configuration.md lists them."
        raise InputError(f"{source}: there is no setting {key}. {hint}")
    section_name, _, name = key.rpartition(".")
    section = settings[section_name] if section_name else settings
    kind = section.get_type(name)
    try:
        section[name] = _parse(value, kind, section[name]) if isinstance(value, str) else value
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{source}: {key} takes {_KINDS.get(kind, 'text')}, not {value!r}."
        ) from None


def _parse(text: str, kind: type, current: Any) -> Any:
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind is tuple:
        items = (item.strip() for item in re.sub(r"""[][()'"]""", "", text).split(","))
        return tuple(type(current[0])(item) for item in items if item)
    return kind(text)
