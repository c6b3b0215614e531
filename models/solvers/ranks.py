"""Ranks for Spearman's correlation."""

import numpy as np

from models.arrays import Floats, Indices
from models.solvers.compiled import compiled


def centred_ranks(rows: Floats) -> Floats:
    """Each row's ranks less their mean. Tied values share the mean of their ranks."""
    return _centred_ranks(rows, np.argsort(rows, axis=1))


@compiled
def _centred_ranks(rows: Floats, order: Indices) -> Floats:
    ranks, length = np.empty(rows.shape), rows.shape[1]
    for row in range(len(rows)):
        start = 0
        while start < length:
            end = start + 1
            while end < length and rows[row, order[row, end]] == rows[row, order[row, start]]:
                end += 1
            for position in range(start, end):
                ranks[row, order[row, position]] = (start + end - length) / 2
            start = end
    return ranks
