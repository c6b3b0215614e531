"""The GLCM's maximal correlation coefficient: the second largest |eigenvalue| of D^-1/2 P D^-1/2.

The largest is 1, and its eigenvector is known. Lanczos iteration orthogonal to it finds the next in about ten products,
where a full decomposition would cost more than all other features together.
"""

import numpy as np

from workers.features.levels import Counts
from workers.features.limits import MAX_GREY_LEVELS
from workers.imaging.compiled import summing_kernel
from workers.imaging.volume import Floats

EPSILON = 2.0**-52
"""What PyRadiomics adds to products of probabilities. It shows in the sixth digit for a large region's rare levels."""

_TOLERANCE = 1e-7
"""On the residual, which bounds the eigenvalue's error. The error is usually near its square."""

_START = np.sin(np.arange(1.0, MAX_GREY_LEVELS + 1) ** 2)
"""Irregular, so that no symmetry of a matrix hides an eigenvector from it."""


@summing_kernel
def mean_maximal_correlation(pairs: Counts) -> float:
    """Over symmetric matrices of counts. One with a single level counts as 0."""
    size = pairs.shape[1]
    present = np.empty(size, dtype=np.uint32)
    marginal, scale = np.empty(size), np.empty(size)
    result = 0.0
    for counts in pairs:
        n = total = 0
        for i in range(size):
            row = 0
            for j in range(size):
                row += counts[i, j]
            present[n], marginal[n] = i, row
            n += row > 0
            total += row
        if n < 2:
            continue
        basis = np.empty((n + 1, n))
        for i in range(n):
            basis[0, i] = np.sqrt(marginal[i] / total)
            scale[i] = 1 / basis[0, i]
        matrix = np.empty((n, n))
        for i in range(n):
            for j in range(n):
                factor = scale[i] * scale[j]
                matrix[i, j] = counts[present[i], present[j]] * (1 / total) * factor * (1 - EPSILON / 2 * factor**2)
        result += np.sqrt(max(_largest_of_square(matrix, basis), 0.0))
    return float(result / len(pairs))


@summing_kernel
def _largest_of_square(matrix: Floats, basis: Floats) -> float:
    """The largest eigenvalue of matrix squared, orthogonal to basis[0]. The other rows of `basis` are scratch."""
    n = len(matrix)
    diagonal, beside, halfway = np.zeros(n), np.zeros(n), np.empty(n)
    for i in range(n):
        basis[1, i] = _START[i]
    _orthonormalise(basis, 1)
    largest = 0.0
    for k in range(1, n):
        _multiply(matrix, basis[k], halfway)
        _multiply(matrix, halfway, basis[k + 1])
        square = 0.0
        for i in range(n):
            square += halfway[i] ** 2
        diagonal[k] = square
        beside[k] = _orthonormalise(basis, k + 1)
        largest = _largest_root(diagonal, beside, k, max(largest, square) + beside[k - 1])
        # The Ritz vector, built from its last element back, gives the residual.
        element, after, norm = 1.0, 0.0, 1.0
        for j in range(k, 1, -1):
            element, after = ((largest - diagonal[j]) * element - beside[j] * after) / beside[j - 1], element
            norm += element**2
        if beside[k] / np.sqrt(norm) <= _TOLERANCE * largest + 1e-18:
            break
    return largest


@summing_kernel
def _multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    """By a symmetric matrix, four rows at a time, to store a quarter as often."""
    n = len(matrix)
    for j in range(n):
        out[j] = 0
    for i in range(0, n - 3, 4):
        a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        for j in range(n):
            out[j] += a * matrix[i, j] + b * matrix[i + 1, j] + c * matrix[i + 2, j] + d * matrix[i + 3, j]
    for i in range(n - n % 4, n):
        for j in range(n):
            out[j] += vector[i] * matrix[i, j]


@summing_kernel
def _orthonormalise(basis: Floats, row: int) -> float:
    """Make one row a unit vector orthogonal to those above it, and return the length that it had left."""
    n = basis.shape[1]
    # The largest overlaps are with the last two rows, and removing them first lets one sweep clean up after them.
    for step in range(row + min(row, 2)):
        earlier = row - 1 - step if step < min(row, 2) else step - min(row, 2)
        overlap = 0.0
        for i in range(n):
            overlap += basis[row, i] * basis[earlier, i]
        for i in range(n):
            basis[row, i] -= overlap * basis[earlier, i]
    square = 0.0
    for i in range(n):
        square += basis[row, i] ** 2
    for i in range(n):
        basis[row, i] /= np.sqrt(square)
    return float(np.sqrt(square))


@summing_kernel
def _largest_root(diagonal: Floats, beside: Floats, k: int, x: float) -> float:
    """The largest eigenvalue of the tridiagonal matrix in rows 1 to k, by Laguerre's method from `x` above it."""
    while True:
        inverse = slope = curvature = first = second = 0.0
        for j in range(1, k + 1):
            coupling = beside[j - 1] ** 2 * inverse
            pivot = x - diagonal[j] - coupling
            if pivot <= 0:
                return x
            inverse = 1 / pivot
            slope, curvature = (1 + coupling * slope) * inverse, coupling * (curvature - 2 * slope**2) * inverse
            first += slope
            second += slope**2 - curvature
        step = k / (first + np.sqrt(max((k - 1) * (k * second - first**2), 0.0)))
        if not step > 1e-15 * x:
            return x
        x -= step
