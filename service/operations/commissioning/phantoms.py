"""The phantoms, and what geometry says of them. No value here comes from the analysis's own code."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from pydicom import Dataset
from scipy.spatial.transform import Rotation

from service.phantom import anatomy, encoding
from service.phantom.anatomy import PhantomLesion, head_motion, scan_grid
from service.phantom.patient import PhantomVisit
from workers.imaging.volume import Floats

PULSE_GY = 6.0
_DOSE_MARGIN_MM = 30

LARGE = PhantomLesion("GTV1", (24.3, -22.1, 8.4), (13, 10, 8))
MEDIUM = PhantomLesion("GTV2", (-27.6, 25.2, -9.7), (7, 7, 7))
SMALL = PhantomLesion("GTV3", (-21.4, -38.8, 18.3), (4, 4, 4))


@dataclass(frozen=True)
class Phantom:
    name: str
    description: str
    visits: tuple[PhantomVisit, PhantomVisit]

    @property
    def patient_id(self) -> str:
        return self.visits[0].patient_id


def phantoms(pulses: tuple[int, ...]) -> list[Phantom]:
    """The two phantoms, each with a planning and an adaptation scan, and plans for the site's schedule of `pulses`."""
    first, second = pulses[0], pulses[1] if len(pulses) > 1 else 0
    tilted = Rotation.from_euler("x", 10, degrees=True).as_matrix()
    sagittal = np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]])
    a = PhantomVisit("COMMISSIONING-A", 0, [LARGE, MEDIUM, SMALL], first, PULSE_GY, spacing_mm=(1, 1, 1))
    b = PhantomVisit(
        "COMMISSIONING-B", 0, [LARGE], first, PULSE_GY, head=1, spacing_mm=(0.8, 1.2, 1.4), direction=tilted
    )
    later_a = replace(a, lesions=[LARGE.scaled(0.6), MEDIUM.scaled(0.8), SMALL.scaled(1.3)])
    later_b = replace(b, lesions=[LARGE.scaled(0.5)], spacing_mm=(1.2, 1.2, 1.5), direction=sagittal)
    return [
        Phantom(
            "A",
            "Axial scans at 1 mm, with an ellipsoid of semi-axes 13, 10 and 8 mm and spheres of radius 7 and 4 mm. "
            "By the second scan their volumes are 0.6, 0.8 and 1.3 times the first, and the head has turned by "
            "(4, -3, 6) degrees and moved by (5, -7, 3) mm.",
            (a, replace(later_a, day=28, fractions=second, pose=head_motion((4, -3, 6), (5, -7, 3)))),
        ),
        Phantom(
            "B",
            "The same ellipsoid in a scan tilted by 10 degrees, at 0.8 by 1.2 by 1.4 mm. The second scan is sagittal, "
            "the volume has halved, and the head has turned by (-7, 2, -4) degrees and moved by (-8, 4, -6) mm.",
            (b, replace(later_b, day=28, fractions=second, pose=head_motion((-7, 2, -4), (-8, 4, -6)))),
        ),
    ]


def objects(visit: PhantomVisit) -> list[Dataset]:
    """A phantom visit's DICOM objects. The contours come last, so that the scan is reported once."""
    if not visit.fractions:
        return visit.objects
    gy = visit.fractions * PULSE_GY
    plan = encoding.plan(
        visit.study, visit.structures, visit.fractions, dict.fromkeys(range(1, len(visit.lesions) + 1), gy)
    )
    centres_mm = np.array([visit.centre_mm(lesion) for lesion in visit.lesions])
    low_mm, high_mm = centres_mm.min(axis=0) - _DOSE_MARGIN_MM, centres_mm.max(axis=0) + _DOSE_MARGIN_MM
    grid = scan_grid((1, 1, 1), (low_mm + high_mm) / 2, np.eye(3), tuple(high_mm - low_mm))
    dose = anatomy.dose([(lesion, gy) for lesion in visit.lesions], grid, visit.pose)
    return [*visit.images, plan, encoding.dose(visit.study, plan, dose), visit.structures]


def share_of_prescription(reach: Floats | float) -> Floats:
    """The phantoms' dose, at a distance from a lesion's centre that is 1 on its surface."""
    return np.asarray(1.5 / (1 + 0.5 * np.power(reach, 3.75)))


def reach_of_volume(fraction: Floats | float) -> Floats:
    """The distance within which this fraction of an ellipsoid lies."""
    return np.asarray(np.cbrt(fraction))


EVEN_REACHES = reach_of_volume((np.arange(10_000) + 0.5) / 10_000)
"""Shells of equal volume, so that a mean over them is a mean over the lesion."""


def gradient_index() -> float:
    """The volume at half the prescription, where 0.5 r^3.75 = 2, over that at the prescription."""
    return float(4 ** (3 / 3.75))


def features(visit: PhantomVisit, lesion: PhantomLesion, bin_gy: float) -> dict[str, float]:
    """A lesion's expected features, from their definitions, on a 1 mm lattice that starts at the scan's corner."""
    grid = visit.grid
    centre_mm = (grid.to_index(np.array(lesion.centre_mm)) + 0.5) * grid.spacing_mm
    span = np.arange(-np.ceil(max(lesion.radii_mm)) - 3, np.ceil(max(lesion.radii_mm)) + 4)
    lattice_mm = np.stack(np.meshgrid(*(np.floor(mm) + 0.5 + span for mm in centre_mm), indexing="ij"), axis=-1)
    inside = lesion.reach(grid.to_patient(np.floor(lattice_mm / grid.spacing_mm))) <= 1
    reach = lesion.reach(grid.to_patient(lattice_mm / grid.spacing_mm - 0.5))
    gy = np.where(inside, visit.fractions * PULSE_GY * share_of_prescription(reach), np.nan)
    levels = np.floor(gy / bin_gy)
    least, minor, major = 4 * np.sqrt(np.linalg.eigvalsh(np.cov(lattice_mm[inside].T, bias=True)))
    shares = np.unique(levels[inside], return_counts=True)[1] / inside.sum()
    steps = [step for step in product((-1, 0, 1), repeat=3) if any(step)]
    return {
        "shape_VoxelVolume": inside.sum(),
        "shape_MajorAxisLength": major,
        "shape_Elongation": minor / major,
        "shape_Flatness": least / major,
        "firstorder_Mean": gy[inside].mean(),
        "firstorder_90Percentile": np.percentile(gy[inside], 90),
        "firstorder_Entropy": -np.sum(shares * np.log2(shares)),
        "glcm_Contrast": np.mean([np.nanmean((levels - np.roll(levels, step, (0, 1, 2))) ** 2) for step in steps]),
    }
