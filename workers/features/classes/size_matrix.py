"""The formulas that GLRLM, GLSZM and GLDM share.

Each counts things (runs, zones, neighbourhoods) by their grey level i and their size j.
"""

from typing import Any

import numpy as np

from workers.features.levels import N_LOG2_N, Counts
from workers.imaging.compiled import as_dict, record_type, summing_kernel
from workers.imaging.volume import Floats

_FORMULAS = """
    small large low high small_low small_high large_low large_high level_variance size_variance entropy percentage
    level_non_uniformity level_non_uniformity_normalised size_non_uniformity size_non_uniformity_normalised
"""
_RECORD = record_type(_FORMULAS.split())


def features(matrices: Counts, sizes: Floats, formulas: dict[str, str]) -> dict[str, float]:
    """The mean over `matrices`, indexed [matrix, size, level], of the formula that each feature names."""
    out = np.zeros(1, _RECORD)
    _add_formulas(matrices, sizes, out)
    sums = as_dict(out)
    return {feature: sums[formula] / len(matrices) for feature, formula in formulas.items()}


@summing_kernel
def _add_formulas(matrices: Counts, sizes: Floats, out: Any) -> None:
    f = out[0]
    levels = matrices.shape[2]
    for matrix in matrices:
        by_level, by_size = np.zeros(levels), np.zeros(sizes.size)
        total = voxels = level_sum = n_log_n = small_low = small_high = large_low = large_high = 0.0
        for row, j in enumerate(sizes):
            count = low = high = 0.0
            for i in range(1, levels):
                n = matrix[row, i]
                if n:
                    by_level[i] += n
                    count += n
                    level_sum += n * i
                    low += n / i**2
                    high += n * i**2
                    n_log_n += N_LOG2_N[n] if n < N_LOG2_N.size else n * np.log2(float(n))
            by_size[row] = count
            total += count
            voxels += count * j
            small_low += low / j**2
            small_high += high / j**2
            large_low += low * j**2
            large_high += high * j**2
        f.small_low += small_low / total
        f.small_high += small_high / total
        f.large_low += large_low / total
        f.large_high += large_high / total
        f.percentage += total / voxels
        f.entropy += np.log2(total) - n_log_n / total
        for i in range(1, levels):
            p = by_level[i] / total
            f.low += p / i**2
            f.high += p * i**2
            f.level_variance += p * (i - level_sum / total) ** 2
            f.level_non_uniformity += p * by_level[i]
            f.level_non_uniformity_normalised += p * p
        for row, j in enumerate(sizes):
            p = by_size[row] / total
            f.small += p / j**2
            f.large += p * j**2
            f.size_variance += p * (j - voxels / total) ** 2
            f.size_non_uniformity += p * by_size[row]
            f.size_non_uniformity_normalised += p * p
