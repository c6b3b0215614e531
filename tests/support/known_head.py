"""A phantom head whose anatomy is ellipsoids and planes, so that every factor follows from geometry."""

from dataclasses import dataclass
from functools import cache, cached_property

import nibabel
import numpy as np

from service.phantom import encoding
from service.phantom.anatomy import PhantomLesion, scan_grid
from service.phantom.patient import PhantomVisit
from tests.support.patients import Patient
from workers.anatomy.measuring import measure_factors
from workers.imaging.rigid import inverse, move
from workers.imaging.volume import Volume

BRAIN = PhantomLesion("Brain", (0, 0, 0), (62, 78, 56))
WHITE = PhantomLesion("White matter", (0, 0, 0), (50, 66, 44))
VENTRICLES = PhantomLesion("left", (12, 0, 0), (7, 26, 10)), PhantomLesion("right", (-12, 0, 0), (7, 26, 10))
VENTRICLES_CC = sum(one.volume_mm3 for one in VENTRICLES) / 1000

_WRITTEN = {}


def labels_at(points, parcellated=True):
    """Frontal before y = -20, occipital behind y = 50, and between them temporal below z = 0 and parietal above."""
    x, y, z = points.T
    left = x > 0
    parcel = np.select([y < -20, y > 50, z < 0], [28, 11, 15], 29)
    cortex = np.where(left, 1000, 2000) + parcel if parcellated else np.where(left, 3, 42)
    inside = [one.reach(points) < 1 for one in (*VENTRICLES, WHITE, BRAIN)]
    return np.select(inside, [4, 43, np.where(left, 2, 41), cortex], 0)


@cache
def _labels(parcellated):
    # FreeSurfer's own axes: left, inferior, anterior.
    grid = scan_grid((1, 1, 1), np.zeros(3), np.array([[1.0, 0, 0], [0, 0, -1], [0, -1, 0]]), (130, 160, 116))
    return Volume(labels_at(grid.centres_mm(), parcellated).reshape(grid.shape).astype(np.int32), grid)


def write_label_map(path, pose, parcellated=True, change=lambda labels: labels):
    labels = _labels(parcellated)
    in_head = np.eye(4)
    in_head[:3, :3], in_head[:3, 3] = labels.grid.direction, labels.grid.origin_mm
    kind = nibabel.MGHImage if path.suffix == ".mgz" else nibabel.Nifti1Image
    nibabel.save(kind(change(labels.array).T, np.diag([-1, -1, 1, 1]) @ pose @ in_head), path)
    return path


@dataclass(frozen=True, eq=False)
class KnownVisit(PhantomVisit):
    """Its MR shows the labels' anatomy."""

    @cached_property
    def images(self):
        return encoding.image_series(self.study, image_of(self.grid, self.pose))


def image_of(grid, pose, ct=False):
    """The labels' anatomy with folds, which give a registration something to hold on to."""
    points = move(inverse(pose), grid.centres_mm())
    labels, folds = labels_at(points), np.sin(points / (3.1, 3.7, 2.9)).prod(axis=1)
    air, fluid, white, grey = (-1000, 0, 75, 55) if ct else (20, 120, 500, 380)
    values = np.select([labels == 0, np.isin(labels, (4, 43)), labels < 1000], [air, fluid, white], grey)
    return Volume((values + (labels > 0) * folds * white / 8).reshape(grid.shape), grid)


def dose_of(study, plan, pose, gy_at, field_mm=(142, 174, 130), centre_mm=(0, 0, 0)):
    """`gy_at` takes points of the head. The nodes lie on the head's own even millimetres."""
    grid = scan_grid((2, 2, 2), move(pose, np.array(centre_mm, dtype=float)), pose[:3, :3], field_mm)
    gy = gy_at(move(inverse(pose), grid.centres_mm()))
    return encoding.dose(study, plan, Volume(gy.reshape(grid.shape), grid))


def bell(centre_mm, peak_gy, sigma_mm, floor_gy=0.0):
    return lambda points: floor_gy + peak_gy * np.exp(-((points - centre_mm) ** 2).sum(axis=1) / (2 * sigma_mm**2))


def patient_with(folder, datasets):
    """Encoding the slices takes longer than measuring them, so each series is written once."""
    patient = Patient(folder, [one for one in datasets if one.Modality != "MR"])
    for one in (one for one in datasets if one.Modality == "MR"):
        if id(one) not in _WRITTEN:
            _WRITTEN[id(one)] = one, Patient(folder, [one]).files
        patient.files += _WRITTEN[id(one)][1]
    return patient


def measured(folder, datasets, label_maps=None, **options):
    patient = datasets if isinstance(datasets, Patient) else patient_with(folder, datasets)
    analysis = patient.analyse()
    options.setdefault("use_atlas", isinstance(datasets, Patient))
    return measure_factors(
        analysis.tracked_visits, analysis.result, analysis.scans, patient.cache, label_maps, **options
    )
