"""The multi-head, multi-class loss with label smoothing (section 3.3 of the paper)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from maskpad_jax.model.architecture import deciding_head

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Labels, Logits, Mask, Scalar


def cross_entropy(logits: Logits, labels: Labels, mask: Mask, smoothing: float) -> Scalar:
    """The mean over the rows that `mask` keeps. Softmax is our reading of Eq. 3."""
    one_hot = jax.nn.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    targets = (1 - smoothing) * one_hot + smoothing / logits.shape[-1]
    return jnp.mean(-(targets * jax.nn.log_softmax(logits)).sum(-1), where=mask)


def multi_head_loss(
    logits: Mapping[str, Logits], labels: Labels, mask: Mask, smoothing: float, stream_weight: float
) -> Scalar:
    """Eq. 4: `concat + stream_weight (vanilla + cdc)`. A lone stream has only its own loss."""
    losses = {head: cross_entropy(z, labels, mask, smoothing) for head, z in logits.items()}
    deciding = losses.pop(deciding_head(losses))
    return deciding + stream_weight * sum(losses.values())
