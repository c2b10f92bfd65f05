"""`python -m maskpad_jax` is `maskpad`."""

from maskpad_jax.cli.main import run

run()
