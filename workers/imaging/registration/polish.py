"""The last millimetre of a registration, by Gauss-Newton steps on the scans' edges.

A gradient descent creeps along the valley that a round head makes in the cost. With the curvature known, a few steps
reach its floor.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from workers.imaging.rigid import inverse, motion, move
from workers.imaging.volume import Floats, Volume

_LEVELS = 16
_LEVERS_MM = np.array([70, 70, 70, 1, 1, 1])
"""Turns a step into the motion at the edge of a head."""
_STRIDE_MM = 2.0
_SETTLED_MM = 0.01
_THICK_MM = 2.6


def polish(fixed: Volume, moving: Volume, fixed_to_moving: Floats) -> Floats:
    """Improve a matrix that is already right to a few voxels. The two scans may differ in contrast and in shading."""
    if moving.grid.spacing_mm.max() > 1.2 * fixed.grid.spacing_mm.max():
        # Thick slices are compared where they were measured, never interpolated.
        return inverse(polish(moving, fixed, inverse(fixed_to_moving)))
    # Noise passes for edges and shortens the steps, so the first pass is on scans with the noise smoothed away.
    nearer = _settle(fixed, moving, fixed_to_moving, blur_mm=3.0, samples=8_000, order=1)
    # Straight lines between thick slices pull the result towards laying slice on slice.
    order = 3 if moving.grid.spacing_mm.max() > _THICK_MM else 1
    return _settle(fixed, moving, nearer, blur_mm=1.0, samples=20_000, order=order)


def _settle(fixed: Volume, moving: Volume, start: Floats, blur_mm: float, samples: int, order: int) -> Floats:
    own, other = _blurred(fixed, moving, blur_mm), _blurred(moving, fixed, blur_mm)
    if min(own.shape) < 3:
        return start
    other = ndimage.spline_filter(other, order, np.float32) if order > 1 else other
    gradient = np.array(np.gradient(own, *fixed.grid.spacing_mm[::-1].astype(np.float32)))[:, 1:-1, 1:-1, 1:-1]
    strength = (gradient**2).sum(axis=0)
    edges = np.flatnonzero(strength > 0.1 * strength.mean())
    z, y, x = np.unravel_index(np.random.default_rng(0).permutation(edges)[:samples], strength.shape)
    if len(z) < 500:
        return start
    values, slopes = own[z + 1, y + 1, x + 1], gradient[::-1, z, y, x].T @ fixed.grid.direction.T
    points = fixed.grid.to_patient(np.column_stack([x, y, z]) + 1)
    centre = points.mean(axis=0)
    jacobian = np.hstack([np.cross(points - centre, slopes), slopes])

    matrix, gain, last_mm = start, 1.0, np.zeros(6)
    for _ in range(40):
        indices = moving.grid.to_index(move(matrix, points))[:, ::-1].T
        twins = ndimage.map_coordinates(other, indices, order=order, cval=np.nan, prefilter=False)
        seen = ~np.isnan(twins)
        if seen.sum() < 500:
            return start
        residual = _in_contrast_of(values[seen], twins[seen], points[seen] - centre) - values[seen]
        # Cauchy weights: a lesion that has changed must not pull the head along.
        weighted = jacobian[seen].T / (1 + (residual / (4 * np.median(np.abs(residual)) + 1e-6)) ** 2)
        step = np.linalg.lstsq(weighted @ jacobian[seen], -weighted @ residual)[0]
        # Steps that keep one direction are creeping along a valley, so each is made longer than the last.
        step_mm = step * _LEVERS_MM
        is_creeping = step_mm @ last_mm > 0.8 * np.linalg.norm(step_mm) * np.linalg.norm(last_mm)
        gain, last_mm = min(2 * gain, 16) if is_creeping else max(gain / 4, 1), step_mm
        step *= min(gain, max(1, _STRIDE_MM / max(float(np.linalg.norm(step_mm)), 1e-9)))
        turn = Rotation.from_rotvec(step[:3]).as_matrix()
        matrix = matrix @ motion(turn, centre + step[3:] - turn @ centre)
        if np.linalg.norm(step * _LEVERS_MM) < _SETTLED_MM:
            break
    return matrix


def _blurred(scan: Volume, other: Volume, blur_mm: float) -> Floats:
    """Smoothed a little, and to the slice thickness of the other scan where that is greater."""
    theirs_mm = np.abs(scan.grid.direction.T @ other.grid.direction) @ other.grid.spacing_mm
    sigma_mm = np.sqrt(blur_mm**2 + np.maximum(theirs_mm**2 - scan.grid.spacing_mm**2, 0) / 12)
    return np.asarray(ndimage.gaussian_filter(scan.array, (sigma_mm / scan.grid.spacing_mm)[::-1], truncate=3))


def _in_contrast_of(values: Floats, twins: Floats, offsets_mm: Floats) -> Floats:
    """The twins through the piecewise linear curve, and the coil shading, that best turn them into the values."""
    level = np.clip(twins, 0, 1) * _LEVELS
    hats = np.maximum(0, 1 - np.abs(level[:, None] - np.arange(_LEVELS + 1, dtype=level.dtype)))
    terms = np.hstack([hats, twins[:, None] * offsets_mm / 100])
    return np.asarray(terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ values)[0])
