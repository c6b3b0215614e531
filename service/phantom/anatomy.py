"""A head with lesions, and the images, contours and dose that it gives. Coordinates are the head's own, in mm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from workers.imaging.rigid import inverse, motion, move
from workers.imaging.volume import Floats, Grid, Volume

BRAIN_RADII_MM = np.array([62.0, 78.0, 56.0])

Triple = tuple[float, float, float]


def head_motion(turn_deg: Triple = (0, 0, 0), shift_mm: Triple = (0, 0, 0)) -> Floats:
    """Where the head lies in the scanner: a matrix from head to patient coordinates."""
    return motion(Rotation.from_euler("xyz", turn_deg, degrees=True).as_matrix(), np.array(shift_mm, dtype=float))


def scan_grid(spacing_mm: Triple, centre_mm: Floats, direction: Floats, field_mm: Triple = (176, 208, 168)) -> Grid:
    """A grid with these axes that covers a field of view, which is given along the patient's axes."""
    spacing = np.array(spacing_mm, dtype=float)
    x, y, z = np.round(np.array(field_mm)[np.abs(direction).argmax(axis=0)] / spacing).astype(int).tolist()
    return Grid((x, y, z), centre_mm - direction @ (spacing * (np.array([x, y, z]) - 1) / 2), spacing, direction)


@dataclass(frozen=True)
class PhantomLesion:
    """An enhancing ellipsoid. `mottle`, from 0 to 1, is how uneven its enhancement is."""

    name: str
    centre_mm: Triple
    radii_mm: Triple
    mottle: float = 0.3

    @property
    def volume_mm3(self) -> float:
        return float(4 / 3 * np.pi * np.prod(self.radii_mm))

    def scaled(self, volume_ratio: float) -> "PhantomLesion":
        x, y, z = (radius * volume_ratio ** (1 / 3) for radius in self.radii_mm)
        return replace(self, radii_mm=(x, y, z))

    def reach(self, points_mm: Floats) -> Floats:
        """0 at the centre and 1 on the surface."""
        return np.asarray(np.linalg.norm((points_mm - self.centre_mm) / self.radii_mm, axis=-1))

    def contours(self, grid: Grid, pose: Floats, points: int = 48) -> list[Floats]:
        """Where the grid's slices cut the lesion, in patient coordinates. Each polygon has its ellipse's exact area."""
        to_patient = pose @ motion(np.diag(self.radii_mm), np.array(self.centre_mm))
        normal = to_patient[:3, :3].T @ grid.direction[:, 2]
        half_height_mm = float(np.linalg.norm(normal))
        _, _, basis = np.linalg.svd(normal[None])
        angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) @ basis[1:] / np.sqrt(np.sinc(2 / points))
        first_mm = (grid.origin_mm - to_patient[:3, 3]) @ grid.direction[:, 2]
        levels = (first_mm + grid.spacing_mm[2] * np.arange(grid.size[2])) / half_height_mm
        return [
            move(to_patient, level * normal / half_height_mm + np.sqrt(1 - level**2) * circle)
            for level in levels[np.abs(levels) < 0.999]
        ]


@lru_cache(maxsize=4)
def _tissue(seed: int, ct: bool) -> Volume:
    """Scalp, skull, folded brain and ventricles, different for each seed."""
    rng = np.random.default_rng(seed)
    grid = scan_grid((2, 2, 2), np.zeros(3), np.eye(3))
    points = grid.centres_mm().reshape(*grid.shape, 3).astype(np.float32)

    def field(sigma_voxels: float) -> Floats:
        noise = ndimage.gaussian_filter(rng.standard_normal(grid.shape, dtype=np.float32), sigma_voxels, truncate=3)
        return np.asarray(noise / noise.std())

    radii = BRAIN_RADII_MM * rng.uniform(1, 1.06, 3)
    depth_mm = (1 - np.linalg.norm(points / radii, axis=-1)) * radii.mean() + 0.8 * field(6)
    layers = [-14, -12, -8, -6, -3, 0]
    around = np.interp(depth_mm, layers, [-1000, 20, 40, 900, 900, 30] if ct else [0, 700, 700, 90, 90, 400])
    folds = np.tanh(1.5 * field(1.8)) * (5 if ct else 90) + field(4) * (1 if ct else 25)
    values = around + folds * np.clip(depth_mm / 3, 0, 1)
    for side in (-1, 1):
        centre, size = (
            np.array([side * 11, 0, 4]) + rng.normal(0, 2, 3),
            np.array([6, 26, 9]) * rng.uniform(0.8, 1.2, 3),
        )
        fluid = np.clip((1 - np.linalg.norm((points - centre) / size, axis=-1)) * 4 + 0.5, 0, 1)
        values += fluid * ((5 if ct else 130) - values)
    return Volume(values.astype(np.float32), grid)


def image(
    seed: int, lesions: Sequence[PhantomLesion], grid: Grid, pose: Floats, noise_seed: int, ct: bool = False
) -> Volume:
    """A contrast T1, or a CT, of head number `seed`, lying at `pose`."""
    rng = np.random.default_rng(noise_seed)
    to_head, tissue = inverse(pose), _tissue(seed, ct).to_sitk()
    layers = max(1, round(grid.spacing_mm[2] / 2))
    values = np.zeros(grid.shape, dtype=np.float32)
    transform = sitk.AffineTransform(to_head[:3, :3].ravel().tolist(), to_head[:3, 3].tolist())
    for offset in (np.arange(layers) + 0.5) / layers - 0.5:
        lattice = grid.to_patient(np.array([0, 0, offset])), grid.spacing_mm, grid.direction.ravel()
        layer = sitk.Resample(tissue, grid.size, transform, sitk.sitkLinear, *(a.tolist() for a in lattice), -1e3 * ct)
        values += sitk.GetArrayViewFromImage(layer) / layers
    for lesion in () if ct else lesions:
        centre = grid.to_index(move(pose, np.array(lesion.centre_mm)))
        reach = (max(lesion.radii_mm) + 2) / grid.spacing_mm
        start, stop = (np.clip(corner, 0, grid.size).astype(int) for corner in (centre - reach, centre + reach + 2))
        window = grid.window(start, stop)
        inside_mm = (1 - lesion.reach(move(to_head, window.centres_mm()))) * min(lesion.radii_mm)
        filled = np.clip(inside_mm / np.cbrt(grid.voxel_mm3) + 0.5, 0, 1).reshape(window.shape)
        mottle = ndimage.gaussian_filter(rng.standard_normal(window.shape), 1.5 / grid.spacing_mm[::-1])
        part = values[start[2] : stop[2], start[1] : stop[1], start[0] : stop[0]]
        if part.size > 1:
            part += filled * (900 + 200 * lesion.mottle * mottle / mottle.std() - part)
    values += rng.standard_normal(grid.shape, dtype=np.float32) * (2 if ct else 10)
    return Volume(np.rint(values if ct else np.abs(values)).astype(np.int16), grid)


def dose(targets: Sequence[tuple[PhantomLesion, float]], grid: Grid, pose: Floats) -> Volume:
    """Each (lesion, prescription in Gy) gets its prescription on its surface and 1.5 times that at its centre.

    Outside, the dose halves by 1.45 radii. Where two lesions' doses meet, the higher one counts.
    """
    points = move(inverse(pose), grid.centres_mm())
    gy = np.zeros(len(points))
    for lesion, prescription_gy in targets:
        gy = np.maximum(gy, prescription_gy * 1.5 / (1 + 0.5 * lesion.reach(points) ** 3.75))
    return Volume(gy.reshape(grid.shape), grid)
