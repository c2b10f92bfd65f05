"""95% percentile bootstrap intervals for rates, resampling whole groups such as subjects."""

import numpy as np
from jaxtyping import Bool, Float, Int

RESAMPLES = 2000


def resampled_rates(
    is_counted: Bool[np.ndarray, "rows rates"],
    is_hit: Bool[np.ndarray, " rows"],
    groups: Int[np.ndarray, " rows"],
) -> Float[np.ndarray, "resamples rates"]:
    """Each rate is the share of hits among the rows that it counts; NaN if a resample has none.

    Groups with equal counts are interchangeable, so one multinomial draw over the distinct counts
    is a whole resample. The cost hardly grows with the number of rows.
    """
    columns = [*is_counted.T, *(is_counted.T & is_hit)]
    counts = np.stack([np.bincount(groups, column) for column in columns], 1).astype(np.int64)
    as_bytes = counts.view(f"V{counts.shape[1] * counts.itemsize}")[:, 0]  # much faster than axis=0
    _, first, frequency = np.unique(as_bytes, return_index=True, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(counts), frequency / len(counts), RESAMPLES)
    counted, hits = np.split(draws @ counts[first], 2, axis=1)
    return np.divide(hits, counted, out=np.full(hits.shape, np.nan), where=counted > 0)


def interval(resamples: Float[np.ndarray, " resamples"]) -> list[float]:
    return np.nanpercentile(resamples, [2.5, 97.5]).tolist()
