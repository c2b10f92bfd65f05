"""Against bob.measure and scikit-learn."""

import bob.measure
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from maskpad_jax.metrics import rates

KINDS_OF_SCORE = [
    st.integers(0, 4).map(float),  # many ties
    st.integers(0, 9).map(lambda n: 0.5 + n * 2.0**-53),  # neighbours in float64, equal in float32
    st.floats(-9, 9, width=32),
]
classes = st.sampled_from(KINDS_OF_SCORE).flatmap(
    lambda s: st.tuples(*[st.lists(s, min_size=1, max_size=25).map(np.array)] * 2)
)


def curve_of(attacks, lives):
    return rates.curve(np.r_[attacks, lives], np.arange(len(attacks) + len(lives)) >= len(attacks))


@settings(max_examples=400)
@given(classes)
def test_the_eer_threshold_its_rates_and_the_auc(scores):
    curve, threshold = curve_of(*scores), bob.measure.eer_threshold(*scores)
    assert curve.eer_threshold == threshold
    assert curve.rates_at(threshold) == bob.measure.farfrr(*scores, threshold)
    assert curve.auc == pytest.approx(
        roc_auc_score([0] * len(scores[0]) + [1] * len(scores[1]), np.r_[scores]), abs=1e-12
    )


@given(
    classes.filter(lambda scores: len(scores[0]) > 1), st.sampled_from([0, 0.01, 0.1, 0.25, 0.5])
)
def test_the_threshold_at_a_stated_apcer(scores, apcer):
    assert curve_of(*scores).threshold_at(apcer) == bob.measure.far_threshold(*scores, apcer)


def test_a_large_split():
    rng = np.random.default_rng(0)
    attacks, lives = rng.normal(0, 1, 60_000).round(3), rng.normal(2, 1, 5_536)
    assert curve_of(attacks, lives).eer_threshold == bob.measure.eer_threshold(attacks, lives)
