"""Tracing a kernel once for all the layers that have its shapes."""

import functools
from collections.abc import Callable
from typing import Any

import jax


def traced_once(*static: int) -> Callable[[Callable], Any]:
    """An inner `jit`, given the places of the arguments that are no arrays. XLA inlines it."""
    return functools.partial(jax.jit, static_argnums=static)
