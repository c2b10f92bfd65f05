"""The entry point. It imports nothing heavy, so that `--help` is quick."""

import atexit
import os
import sys
from collections.abc import Sequence

from maskpad_jax.cli import arguments, process
from maskpad_jax.errors import InputError, RunError, Stopped

_MISTAKES = InputError, FileNotFoundError, FileExistsError, NotADirectoryError, PermissionError


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status: 2 for a user's mistake, 1 for a failure."""
    args = arguments.parse(sys.argv[1:] if argv is None else argv)
    process.configure()
    try:
        process.choose_devices(args.command)
        from maskpad_jax.cli import commands

        if source := getattr(args, "backbones", None):
            from maskpad_jax.model.backbones import registry

            registry.run_registrations(source)
        return getattr(commands, args.command)(args) or 0
    except Stopped as stop:
        return stop.exit_status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # Whoever read our output, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, _MISTAKES) else 1


def run(*command: str) -> None:
    """`main` as a whole process, on its command line after `command`."""
    process.use_huge_pages()
    process.collect_seldom()
    atexit.register(process.skip_last_collection)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main([*command, *sys.argv[1:]]))
