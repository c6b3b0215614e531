"""Cutting a continuous variable into levels, their number chosen by AIC. Outcomes play no part."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import yeojohnson

from models.arrays import Floats
from models.solvers.compiled import compiled

MAX_LEVELS = 10
MIN_LEVEL_SHARE = 0.05

_MIN_VARIANCE = 0.01
"""Of standardised values. Without a floor, a component would shrink onto each repeated value."""


@dataclass(frozen=True)
class Levels:
    bimodal: bool
    aic: dict[int, float]
    cuts: tuple[float, ...]


@dataclass(frozen=True)
class Mixture:
    """Gaussians of one variance, so that each is the likeliest over one interval."""

    log_likelihood: float
    weights: Floats
    means: Floats
    variance: float

    @classmethod
    def fit(cls, values: Floats, counts: Floats, components: int) -> "Mixture":
        """`values` are distinct and ascending. Of an even start by rank and one by distance, the better is kept."""
        steps = (np.arange(components) + 0.5) / components
        by_rank = np.interp(steps, (counts.cumsum() - counts / 2) / counts.sum(), values)
        starts = by_rank, values[0] + steps * (values[-1] - values[0])
        return max((cls(*_maximise(values, counts, start)) for start in starts), key=lambda fit: fit.log_likelihood)

    def criterion(self, cost_per_parameter: float) -> float:
        return 2 * len(self.means) * cost_per_parameter - 2 * self.log_likelihood


def choose_levels(values: Floats) -> Levels:
    """Levels for known values, of which at least two differ."""
    distinct, tally = np.unique(values, return_counts=True)
    counts, below = tally.astype(float), tally.cumsum()[:-1]
    normalised = _standardised(yeojohnson(_standardised(values))[0])
    z = np.sort(normalised)[np.append(0, below)]
    mixtures = {k: Mixture.fit(z, counts, k) for k in range(1, MAX_LEVELS + 1)}

    one, two, bic = mixtures[1], mixtures[2], np.log(len(values))
    bimodal = bool(two.criterion(bic) < one.criterion(bic) and np.ptp(two.means) > 2 * np.sqrt(two.variance))
    aic = {k: mixtures[k].criterion(2.0) for k in range(3 if bimodal else 2, MAX_LEVELS + 1)}
    count = min(aic, key=aic.__getitem__)

    if bimodal:
        best = mixtures[count]
        likeliest = (np.log(best.weights) - (z[:, None] - best.means) ** 2 / (2 * best.variance)).argmax(axis=1)
        gaps = np.flatnonzero(np.diff(likeliest))
    else:
        gaps = np.unique(np.abs(below - len(values) * np.arange(1, count)[:, None] / count).argmin(axis=1))

    cuts, taken, least = [], 0, MIN_LEVEL_SHARE * len(values)
    for gap in gaps:
        if below[gap] - taken >= least and len(values) - below[gap] >= least:
            cuts.append(float(distinct[gap] + distinct[gap + 1]) / 2)
            taken = below[gap]
    return Levels(bimodal, aic, tuple(cuts))


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std())


@compiled
def _maximise(values: Floats, counts: Floats, start: Floats) -> tuple[float, Floats, Floats, float]:
    """Expectation-maximisation, until a step gains less than 0.01 in log-likelihood."""
    components, total = len(start), counts.sum()
    weights, means = np.full(components, 1 / components), start.copy()
    variance, previous, likelihood = max(1 / components**2, _MIN_VARIANCE), -np.inf, 0.0
    density = np.empty(components)
    for _ in range(200):
        mass, moment = np.full(components, 1e-12), np.zeros(components)
        likelihood, squares = -0.5 * total * np.log(2 * np.pi * variance), 0.0
        for row in range(len(values)):
            value, mixed = values[row], 0.0
            for k in range(components):
                density[k] = weights[k] * np.exp(-((value - means[k]) ** 2) / (2 * variance)) + 1e-300
                mixed += density[k]
            likelihood += counts[row] * np.log(mixed)
            squares += counts[row] * value**2
            for k in range(components):
                share = counts[row] * density[k] / mixed
                mass[k] += share
                moment[k] += share * value
        if likelihood - previous < 0.01:
            break
        previous, weights, means = likelihood, mass / total, moment / mass
        variance = max((squares - (moment * means).sum()) / total, _MIN_VARIANCE)
    return likelihood, weights, means, variance
