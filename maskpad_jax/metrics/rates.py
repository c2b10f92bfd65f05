"""Thresholds, AUC and EER, exactly, from sorted scores.

Higher means live, and a sample is accepted when `score >= threshold`. Thresholds equal
`bob.measure`'s to the last bit. All of it runs in float64 on JAX's CPU backend, as TPUs have no
float64.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float


class Curve(NamedTuple):
    """A split's scores, reduced to what does not depend on a chosen threshold."""

    attacks: Float[np.ndarray, " attacks"]  # ascending
    lives: Float[np.ndarray, " lives"]  # ascending
    eer_threshold: float
    auc: float

    def rates_at(self, threshold: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """APCER, the share of attacks accepted, and BPCER, the share of live samples rejected."""
        accepted = len(self.attacks) - np.searchsorted(self.attacks, threshold)
        rejected = np.searchsorted(self.lives, threshold)
        return accepted / len(self.attacks), rejected / len(self.lives)

    @property
    def eer(self) -> float:
        return float(sum(self.rates_at(self.eer_threshold)) / 2)

    def threshold_at(self, apcer: float) -> float:
        """The lowest attack score at which APCER is at most `apcer`, or just above them all."""
        candidates = np.append(self.attacks, np.nextafter(self.attacks[-1], np.inf))
        return float(candidates[np.argmax(self.rates_at(candidates)[0] <= apcer)])


def curve(scores: Float[np.ndarray, " n"], is_live: Bool[np.ndarray, " n"]) -> Curve | None:
    """None if either class is empty."""
    if is_live.all() or not is_live.any():
        return None
    # Padding to a power of four lets splits, videos and subgroups share a few compilations.
    length = next(4**power for power in range(6, 20) if 4**power > len(scores))
    order = np.argsort(scores)  # XLA's sort on a CPU is ten times slower, and as exact.
    scores, is_live = scores[order].astype(np.float64), is_live[order]
    padding = (0, length - len(scores))
    with jax.enable_x64(), jax.default_device(jax.local_devices(backend="cpu")[0]):
        threshold, auc = _sweep(
            np.pad(scores, padding, constant_values=np.inf), np.pad(is_live, padding), len(scores)
        )
    return Curve(scores[~is_live], scores[is_live], float(threshold), float(auc))


class _Sweep(NamedTuple):
    """What is known after rejecting the lowest scores."""

    apcer: Array
    bpcer: Array
    rejected: Array  # attacks, lives
    before_tie: Array  # the same, before the current run of equal scores
    ordered_pairs: Array  # twice the pairs with the live above the attack, plus the tied pairs
    gap: Array  # the least |APCER - BPCER| so far
    threshold: Array  # where that was


@jax.jit
def _sweep(scores: Array, is_live: Array, count: Array) -> tuple[Array, Array]:
    """Raises the threshold past each of the ascending scores, for the EER threshold and the AUC.

    The EER threshold is the midpoint between distinct neighbours where |APCER - BPCER| is least.
    As in `bob.measure`, the rates are running sums, and the higher threshold wins a tie, unless
    it rejects the whole of a class.
    """
    totals = jnp.stack([count - is_live.sum(), is_live.sum()])

    def reject(index: Array, at: _Sweep) -> _Sweep:
        live, score, following = is_live[index], scores[index], scores[index + 1]
        apcer = at.apcer - jnp.where(live, 0, 1 / totals[0])
        bpcer = at.bpcer + jnp.where(live, 1 / totals[1], 0)
        rejected = at.rejected + jnp.stack([~live, live])
        ends_tie, gap = following > score, jnp.abs(apcer - bpcer)
        is_better = jnp.where((rejected < totals).all(), gap <= at.gap, gap < at.gap)
        is_better &= ends_tie & (at.before_tie < totals).all() & (index + 1 < count)
        pairs = (rejected[1] - at.before_tie[1]) * (rejected[0] + at.before_tie[0])
        return _Sweep(
            apcer,
            bpcer,
            rejected,
            jnp.where(ends_tie, rejected, at.before_tie),
            at.ordered_pairs + jnp.where(ends_tie, pairs, 0),
            jnp.where(is_better, gap, at.gap),
            jnp.where(is_better, (score + following) / 2, at.threshold),
        )

    one, none = jnp.ones((), scores.dtype), jnp.zeros_like(totals)
    end = lax.fori_loop(0, count, reject, _Sweep(one, 0 * one, none, none, none[0], one, scores[0]))
    return end.threshold, end.ordered_pairs / (2 * totals.prod())
