"""Selection of the most consistent subsequence of km posts or km ranges, by dynamic programming."""

from collections.abc import Callable

import numpy as np

from rail_gis.array_types import Array


def select_best_chain(
    weights: Array, compute_costs: Callable[[slice, int], Array], lookback_count: int
) -> tuple[float, Array]:
    """Return the score and the indices of the subsequence with the most weight minus link costs.

    Args:
        weights: (N,) gain of including each item, with N > 0.
        compute_costs: Given a slice of earlier items and an index, returns the cost of linking each
            of those items to the item at the index.
        lookback_count: How many earlier items are candidates for each link.
    """
    score, previous = weights.astype(float), np.full(len(weights), -1)
    for index in range(1, len(weights)):
        before = slice(max(0, index - lookback_count), index)
        gain = score[before] - compute_costs(before, index)
        if gain.max() > 0:
            score[index], previous[index] = score[index] + gain.max(), before.start + gain.argmax()
    chain = [int(score.argmax())]
    while previous[chain[-1]] >= 0:
        chain.append(previous[chain[-1]])
    return float(score.max()), np.array(chain[::-1])
