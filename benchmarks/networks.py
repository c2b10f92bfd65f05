"""A training step and an inference call, from a uint8 batch on the host to a finished result.

Our side needs only JAX, Flax and optax. `peers` has the others.
"""

from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.contest import US
from benchmarks.jobs import Job, Network, Work


def train(name: str, job: Job) -> Work:
    if not name.startswith(US):
        return peers.pytorch(name, job, training=True)
    from maskpad_jax.model import devices
    from maskpad_jax.training.side_by_side import quickest
    from maskpad_jax.training.step import Step

    architecture, weights, compute, mesh = _ours(name, job, training=True)
    unsharded = Step(architecture, compute)
    state, step = devices.put_copies(unsharded.start(weights), mesh), quickest(unsharded, mesh)
    rows = *job.rows(), np.ones(job.batch, bool)

    def work() -> float:
        nonlocal state
        for _ in range(job.steps):
            state, loss = step(state, devices.put_rows(rows, mesh), 6.7e-4)
        return float(loss)

    return work


def infer(name: str, job: Job) -> Work:
    if not name.startswith(US):
        return peers.infer(name, job)
    from maskpad_jax.inference.jax_scorer import JaxScorer

    scorer, (crops, _) = JaxScorer(*_ours(name, job, training=False)), job.rows()
    score = f"{scorer.head}_probability"
    return lambda: np.concatenate([scorer(crops).scores[score] for _ in range(job.steps)])


def _ours(name: str, job: Job, training: bool) -> Any:
    from maskpad_jax.model import devices
    from maskpad_jax.model.ops.kernels import Compute

    compute = Compute.choose("auto" if name == US else "lax", job.precision, training=training)
    return *untrained(job.network), compute, devices.lone_mesh()


def untrained(network: Network) -> Any:
    """Its architecture, and random weights, which take as long as published ones."""
    from maskpad_jax.model.architecture import Architecture
    from maskpad_jax.model.backbones.backbone import random_weights
    from maskpad_jax.model.network import DualStream
    from maskpad_jax.model.ops.kernels import Compute

    architecture = Architecture(network.streams, width=network.width, pooled_blocks=(11, 12))
    blank = DualStream(architecture, Compute())
    return architecture, random_weights(blank, np.random.default_rng(0))
