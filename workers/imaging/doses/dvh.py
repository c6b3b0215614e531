"""Dose-volume histograms, from sub-voxel samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workers.imaging.doses.grid import DoseGrid, best_known
from workers.imaging.doses.sampling import sample
from workers.imaging.shape import Solid
from workers.imaging.volume import Floats

WHOLE = 0.999
"""The share of a structure that the grid must reach for its statistics to be known."""

_HOTTEST = np.unique(np.concatenate([np.linspace(0, 1, 1001), np.geomspace(1e-5, 1e-2, 60)]))


@dataclass(frozen=True, eq=False)
class Dvh:
    """The dose in the part of a structure that the grid reaches. `curve_gy` is empty where it reaches none."""

    volume_mm3: float
    covered_fraction: float
    mean_gy: float
    curve_gy: Floats

    @property
    def is_whole(self) -> bool:
        return self.covered_fraction >= WHOLE

    @property
    def min_gy(self) -> float:
        return float(self.curve_gy[-1])

    @property
    def max_gy(self) -> float:
        return float(self.curve_gy[0])

    def dose_to_gy(self, fraction: float) -> float:
        """The least dose in the hottest `fraction` of the volume: D95 for 0.95."""
        return float(np.interp(fraction, _HOTTEST, self.curve_gy))

    def dose_to_volume_gy(self, volume_mm3: float) -> float | None:
        return self.dose_to_gy(volume_mm3 / self.volume_mm3) if volume_mm3 <= self.volume_mm3 else None

    def fraction_above(self, gy: float) -> float:
        """The share of the volume that gets at least this dose."""
        if gy <= self.min_gy * (1 + 1e-6):
            return 1.0
        return float(np.interp(gy, self.curve_gy[::-1], _HOTTEST[::-1], right=0.0))

    def scaled(self, factor: float) -> "Dvh":
        return Dvh(self.volume_mm3, self.covered_fraction, self.mean_gy * factor, self.curve_gy * factor)


def histogram(volume_mm3: float, samples_gy: Floats, extremes_gy: Floats) -> Dvh:
    """`samples_gy` each stand for the same volume. `extremes_gy` count only towards the minimum and the maximum."""
    known = np.sort(samples_gy[~np.isnan(samples_gy)])[::-1]
    if not len(known):
        return Dvh(volume_mm3, 0.0, np.nan, np.empty(0))
    curve = np.interp(_HOTTEST * len(known) - 0.5, np.arange(len(known)), known)
    curve[0], curve[-1] = np.nanmax(np.append(extremes_gy, known[0])), np.nanmin(np.append(extremes_gy, known[-1]))
    return Dvh(volume_mm3, len(known) / len(samples_gy), float(known.mean()), curve)


def extreme_points(solid: Solid, grid: DoseGrid) -> Floats:
    """Trilinear dose peaks on a node or on the surface, where evenly spread samples would just miss it."""
    window = grid.window(solid.vertices_mm, solid.spacing_mm)
    if grid.gy[window].size > 2_000_000:
        return solid.vertices_mm
    nodes = grid.nodes_mm(window)
    return np.concatenate([solid.vertices_mm, nodes[solid.contains(nodes)]])


def dvh(solid: Solid, grids: Sequence[DoseGrid], samples_mm: Floats | None = None) -> Dvh:
    """`grids` hold one dose, most trusted first. Pass `samples_mm` to reuse the result of `sample(solid)`."""
    points = sample(solid) if samples_mm is None else samples_mm
    extremes = np.concatenate([extreme_points(solid, grid) for grid in grids])
    return histogram(solid.volume_mm3, best_known(grids, points), best_known(grids, extremes))


def eqd2_gy(total_gy: Floats, fractions: int, alpha_beta_gy: float) -> Floats:
    """The equivalent dose in 2 Gy fractions, by the linear-quadratic model with no correction for time."""
    return total_gy * (total_gy / fractions + alpha_beta_gy) / (2 + alpha_beta_gy)
