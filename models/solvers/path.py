"""Choosing a logistic model's penalty by cross-validated log loss."""

from collections.abc import Callable, Sequence

import numpy as np

from models.arrays import Flags, Floats, Indices
from models.solvers.descent import linear_score

Solver = Callable[[Floats, Flags, float, Floats], Floats]
"""From columns, events, a penalty and a start, to the coefficients."""


def walk_path(
    parts: Sequence[Sequence[Floats]],
    splits: Sequence[tuple[Indices, Indices]],
    events: Flags,
    penalties: Floats,
    solve: Solver,
    patience: int,
) -> tuple[list[float], list[Floats]]:
    """The summed test loss at each penalty, and each split's coefficients at the best one.

    `parts` holds each split's training and test columns. The walk ends `patience` penalties past the best.
    """
    # The fits start from nothing, as any fit to all the rows has seen their test rows.
    fits = best = [np.zeros(len(parts[0][0]) + 1)] * len(splits)
    losses: list[float] = []
    for penalty in penalties:
        loss, fits = 0.0, list(fits)
        for index, ((train, test), (seen, unseen)) in enumerate(zip(splits, parts, strict=True)):
            fits[index] = solve(seen, events[train], penalty, fits[index])
            score = linear_score(unseen, fits[index])
            loss += np.sum(np.logaddexp(0, score) - events[test] * score)
        losses.append(loss)
        past_best = len(losses) - 1 - np.argmin(losses)
        if past_best == 0:
            best = fits
        elif past_best >= patience:
            break
    return losses, best
