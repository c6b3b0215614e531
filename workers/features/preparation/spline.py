"""The cubic B-spline through a crop's voxels, with mirrored ends: a fast way, and a way that rounds as ITK does."""

import numpy as np
import SimpleITK as sitk

from workers.features.preparation.lattice import Indices
from workers.imaging.compiled import kernel
from workers.imaging.volume import Floats

_POLE = 3**0.5 - 2

REACH_VOXELS = 24
"""A voxel's weight in the spline shrinks by the pole at each step, to 2e-14 at this distance."""

EXACT_REACH_VOXELS = 44
"""Beyond this, a voxel no longer changes even the rounding of the spline's coefficients."""


def separable(crop: Floats, first: Floats, steps: Floats, size: tuple[int, int, int]) -> Floats:
    """At the crop's indices first + n * steps, which run (x, y, z). Each axis is one matrix product."""
    x, y, z = (_weights(float(first[n]), float(steps[n]), size[n], crop.shape[2 - n]) for n in range(3))
    planes = (z @ crop.reshape(len(crop), -1)).reshape(len(z), *crop.shape[1:])
    return np.asarray(y @ planes @ x.T)


def as_itk(crop: Floats, start: Indices, ends: Floats, width: int) -> Floats:
    """Along rows from `lattice.row_ends`, to the last bit. The crop begins at index `start` of the scan."""
    decomposition = sitk.BSplineDecompositionImageFilter()
    decomposition.SetNumberOfWorkUnits(1)
    coefficients = sitk.GetArrayFromImage(decomposition.Execute(sitk.GetImageFromArray(crop)))
    return _sum_taps(coefficients, start, ends, width)


@kernel
def _mirrored(index: int, length: int) -> int:
    period = max(2 * length - 2, 1)
    return index if 0 <= index < length else min(index % period, -index % period)


@kernel
def _weights(first: float, step: float, samples: int, length: int) -> Floats:
    """The weight of each of a line's voxels in each sample. Samples past the line are 0.

    The spline's coefficients are the line convolved with sqrt(3) * pole^|n|.
    """
    reach = REACH_VOXELS + 4
    response = np.empty(2 * reach + 1)
    for n in range(reach + 1):
        response[reach - n] = response[reach + n] = 3**0.5 * _POLE**n
    weights = np.zeros((samples, length))
    for sample in range(samples):
        position = first + sample * step
        if position >= length - 0.5:
            continue
        for knot in range(int(np.floor(position)) - 1, int(np.floor(position)) + 3):
            t = abs(position - knot)
            basis = 2 / 3 - t * t + t**3 / 2 if t < 1 else (2 - t) ** 3 / 6
            for n in range(2 * reach + 1):
                weights[sample, _mirrored(knot + n - reach, length)] += basis * response[n]
    return weights


@kernel
def _sum_taps(coefficients: Floats, start: Indices, ends: Floats, width: int) -> Floats:
    """The basis in Thévenaz's form, and the 64 taps in ITK's order."""
    out = np.zeros((ends.shape[0], ends.shape[1], width))
    basis, knots = np.empty((3, 4)), np.empty((3, 4), dtype=np.uint32)
    for z, y, x in np.ndindex(out.shape):
        on_scan = True
        for n in range(3):
            length = coefficients.shape[2 - n]
            position = ends[z, y, 0, n] + x / width * (ends[z, y, 1, n] - ends[z, y, 0, n])
            on_scan &= start[n] - 0.5 <= position < start[n] + length - 0.5
            knot = int(np.floor(np.float32(position)))
            t = position - knot
            basis[n, 3] = 1 / 6 * t * t * t
            basis[n, 0] = 1 / 6 + 0.5 * t * (t - 1) - basis[n, 3]
            basis[n, 2] = t + basis[n, 0] - 2 * basis[n, 3]
            basis[n, 1] = 1 - basis[n, 0] - basis[n, 2] - basis[n, 3]
            for tap in range(4):
                knots[n, tap] = _mirrored(knot - 1 + tap - start[n], length)
        if on_scan:
            total = 0.0
            for k in range(4):
                for j in range(4):
                    for i in range(4):
                        weight = basis[0, i] * basis[1, j] * basis[2, k]
                        total += weight * coefficients[knots[2, k], knots[1, j], knots[0, i]]
            out[z, y, x] = total
    return out
