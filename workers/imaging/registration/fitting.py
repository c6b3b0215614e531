"""Rigid registration of two heads, which checks its own result."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from workers.imaging.registration.agreement import ENOUGH, agreement
from workers.imaging.registration.polish import polish
from workers.imaging.rigid import inverse, motion, move
from workers.imaging.volume import Floats, Volume

TOLERATED_MM = 2.5
"""How far a planning system's registration may lie from the best one."""

_SEED = 1
_TISSUE = 0.15
_AIR_MM = 8.0
_UNIT_MM = 70.0
"""The optimiser limits a step's length, counting a radian as one unit. In this unit, the two move a head alike."""
_ALIKE = 0.7
"""Below this agreement the scans differ in kind, and mutual information may finish better than `polish`."""
_CLEARLY = 0.01
"""A smaller gain in agreement is noise, and `polish` is then the more exact."""


@dataclass(frozen=True, eq=False)
class RigidFit:
    """`matrix` takes points of the moving scan to the same tissue in the fixed one."""

    matrix: Floats
    agreement: float

    @property
    def is_good(self) -> bool:
        return self.agreement >= ENOUGH


def sketch(scan: Volume, *, ct: bool = False) -> Volume:
    """What registration needs of a scan: about 2 mm voxels, from 0 to 1, with the brightest outliers clipped."""
    image = _shrunk(sitk.Cast(scan.to_sitk(), sitk.sitkFloat32), 2.0)
    small = Volume.from_sitk(image)
    values = small.array
    if ct:
        # Soft tissue spans few Hounsfield units, and it is what an MR shows.
        values = np.interp(values, [-1000, -200, 0, 80, 1000], [0, 0.1, 0.35, 0.75, 1])
    low, high = np.percentile(values, [1, 99.7])
    return _cropped(Volume(np.clip((values - low) / max(high - low, 1e-30), 0, 1).astype(np.float32), small.grid))


def _cropped(scan: Volume) -> Volume:
    """Without the air round the head, which is often most of a scan."""
    filled = scan.array > _TISSUE
    counts = [filled.sum(axis=others) for others in ((0, 1), (0, 2), (1, 2))]
    planes = [np.flatnonzero(count >= 0.01 * count.max()) for count in counts]
    margin = np.maximum(np.ceil(_AIR_MM / scan.grid.spacing_mm), 3).astype(int)
    start = np.maximum([found[0] for found in planes] - margin, 0)
    stop = np.minimum([found[-1] for found in planes] + margin + 1, scan.grid.size)
    window = tuple(map(slice, start[::-1], stop[::-1]))
    return Volume(np.ascontiguousarray(scan.array[window]), scan.grid.window(start, stop))


def register(fixed: Volume, moving: Volume) -> RigidFit:
    """Align two sketches. Further starting points are tried only while the result fails its check."""
    if _head_mm3(moving) < 0.8 * _head_mm3(fixed):
        # Samples are drawn from the fixed scan, so the one that covers less has to be it.
        fit = register(moving, fixed)
        return RigidFit(inverse(fit.matrix), fit.agreement)
    fine = fixed.to_sitk(), moving.to_sitk()
    coarse = _shrunk(fine[0], 4.0), _shrunk(fine[1], 4.0)
    centre = _centre_mm(fixed)
    best = RigidFit(np.eye(4), 0.0)
    for start in _starts(fixed, moving, coarse):
        rough, _ = _descend(*coarse, start, centre, samples=6_000, step_mm=4.0, least_mm=0.2)
        fit = _judged(fixed, moving, polish(fixed, moving, rough))
        if ENOUGH / 2 < fit.agreement < _ALIKE and agreement(fixed, moving, rough) > fit.agreement + _CLEARLY:
            exact, _ = _descend(*fine, rough, centre, samples=40_000, step_mm=0.6, least_mm=0.02)
            fit = max(fit, _judged(fixed, moving, exact), key=lambda one: one.agreement)
        best = max(best, fit, key=lambda one: one.agreement)
        if best.is_good:
            break
    return best


def check(fixed: Volume, moving: Volume, matrix: Floats) -> RigidFit:
    """Judge a registration that came from elsewhere. It fails, too, if a clearly better one lies some way off."""
    given, nearby = (_judged(fixed, moving, one) for one in (inverse(matrix), polish(fixed, moving, inverse(matrix))))
    probes = move(inverse(matrix), _centre_mm(fixed) + 45 * np.vstack([np.eye(3), -np.eye(3)]))
    apart_mm = np.linalg.norm(move(matrix, probes) - move(nearby.matrix, probes), axis=1).max()
    is_off = apart_mm > TOLERATED_MM and nearby.agreement > 1.1 * given.agreement
    return RigidFit(matrix, 0.0 if is_off else given.agreement)


def _judged(fixed: Volume, moving: Volume, fixed_to_moving: Floats) -> RigidFit:
    return RigidFit(inverse(fixed_to_moving), agreement(fixed, moving, fixed_to_moving))


def _shrunk(image: sitk.Image, voxel_mm: float) -> sitk.Image:
    sizes = zip(image.GetSpacing(), image.GetSize(), strict=True)
    return sitk.BinShrink(image, [max(1, min(round(voxel_mm / step), size // 6)) for step, size in sizes])


def _head_mm3(scan: Volume) -> float:
    return float((scan.array > _TISSUE).sum()) * scan.grid.voxel_mm3


def _centre_mm(scan: Volume) -> Floats:
    return scan.grid.to_patient(np.array(ndimage.center_of_mass((scan.array > _TISSUE) + np.float32(1e-9)))[::-1])


def _starts(fixed: Volume, moving: Volume, coarse: tuple[sitk.Image, sitk.Image]) -> Iterator[Floats]:
    """Fixed-to-moving guesses: the centres of mass together, then the best of a search over height and tilt."""
    centre, target = _centre_mm(fixed), _centre_mm(moving)
    yield motion(np.eye(3), target - centre)

    rough = _shrunk(coarse[0], 8.0), coarse[1]
    normal = fixed.grid.direction[:, np.argmin(fixed.grid.spacing_mm * fixed.grid.size)]
    tries = [np.eye(4)]
    for shift_mm, tilt_deg in product((0, -20, 20, -40, 40, -60, 60), (0, -20, 20)):
        rotation = Rotation.from_euler("x", tilt_deg, degrees=True).as_matrix()
        tries.append(motion(rotation, target + shift_mm * normal - rotation @ centre))
    found = [_descend(*rough, start, centre, samples=3_000, step_mm=6.0, least_mm=0.5) for start in tries]
    yielded: list[Floats] = []
    probes = centre + 50 * np.eye(3)
    for matrix, _ in sorted(found, key=lambda pair: pair[1]):
        if len(yielded) < 3 and all(np.abs(move(matrix, probes) - other).max() > 6 for other in yielded):
            yielded.append(move(matrix, probes))
            yield matrix


def _descend(
    fixed: sitk.Image, moving: sitk.Image, start: Floats, centre: Floats, samples: int, step_mm: float, least_mm: float
) -> tuple[Floats, float]:
    """Improve a fixed-to-moving matrix by Mattes mutual information. Returns it with its cost."""
    transform = sitk.Euler3DTransform()
    transform.SetCenter((centre / _UNIT_MM).tolist())
    transform.SetMatrix(Rotation.from_matrix(start[:3, :3]).as_matrix().ravel().tolist(), 1e-6)
    transform.SetTranslation(((move(start, centre) - centre) / _UNIT_MM).tolist())

    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, samples / fixed.GetNumberOfPixels()), _SEED)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetSmoothingSigmasPerLevel([0])
    method.SetOptimizerAsRegularStepGradientDescent(step_mm / _UNIT_MM, least_mm / _UNIT_MM, 100, 0.7, 1e-12)
    # A head is nearly round, so a turn slides most edges along themselves: its lever is far less than the radius.
    method.SetOptimizerScales([(22 / _UNIT_MM) ** 2] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    # One thread sums in one order, so the result is the same on every machine.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    try:
        method.Execute(_in_units(fixed), _in_units(moving))
    except RuntimeError:  # the scans no longer overlap, or one is blank
        return start, np.inf
    rotation = np.array(transform.GetMatrix()).reshape(3, 3)
    return motion(rotation, _UNIT_MM * np.array(transform.TransformPoint((0.0, 0.0, 0.0)))), method.GetMetricValue()


def _in_units(image: sitk.Image) -> sitk.Image:
    scaled = sitk.Image(image)
    scaled.SetOrigin([mm / _UNIT_MM for mm in image.GetOrigin()])
    scaled.SetSpacing([mm / _UNIT_MM for mm in image.GetSpacing()])
    return scaled
