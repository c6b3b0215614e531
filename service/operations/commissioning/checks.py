"""Expected against measured, with a tolerance for each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.operations.commissioning import phantoms
from service.operations.commissioning.phantoms import EVEN_REACHES, LARGE, PULSE_GY, Phantom, share_of_prescription
from service.phantom.anatomy import PhantomLesion
from service.phantom.patient import PhantomVisit
from workers.analysis.result import Observation, Result
from workers.features.profiles import PROFILES

Section = Literal["Volumes", "Doses", "Registration", "Features", "Reports"]

_FEATURES = (
    ("mr", "shape_VoxelVolume", "mm³", 0.01),
    ("mr", "shape_MajorAxisLength", "mm", 0.01),
    ("mr", "shape_Elongation", "", 0.01),
    ("mr", "shape_Flatness", "", 0.01),
    ("dose", "firstorder_Mean", "Gy", 0.01),
    ("dose", "firstorder_90Percentile", "Gy", 0.01),
    ("dose", "firstorder_Entropy", "bits", 0.02),
    ("dose", "glcm_Contrast", "", 0.05),
)


@dataclass(frozen=True)
class Comparison:
    """One commissioning check: a measured value against the expected one."""

    section: Section
    subject: str
    quantity: str
    unit: str
    expected: float
    measured: float | None
    tolerance: float
    relative: bool = True

    @property
    def deviation(self) -> float | None:
        if self.measured is None:
            return None
        return (self.measured - self.expected) / (abs(self.expected) if self.relative else 1)

    @property
    def passed(self) -> bool:
        return self.deviation is not None and bool(abs(self.deviation) <= self.tolerance)


@dataclass(frozen=True)
class Measurements:
    """What the service made of a phantom."""

    result: Result | None
    features: Mapping[tuple[str, str], float]
    """By feature set and name, in the standard profile."""
    reported_mm3: Mapping[str, float]
    """The volumes in the last scan's structured report, at that scan, by Tracking UID."""
    pdfs: int

    def seen(self, visit: PhantomVisit, lesion: PhantomLesion) -> tuple[str, Observation] | None:
        """The lesion's Tracking UID and its observation at this visit."""
        for tracked in self.result.lesions if self.result else ():
            for one in tracked.observations:
                if (one.date, one.roi_name) == (visit.study.day, lesion.name):
                    return tracked.tracking_uid, one
        return None

    def value(self, visit: PhantomVisit, lesion: PhantomLesion, *path: str) -> float | None:
        found: object = (self.seen(visit, lesion) or (None, None))[1]
        for name in path:
            found = getattr(found, name, None)
        return float(found) if isinstance(found, int | float) else None

    def feature(self, visit: PhantomVisit, lesion: PhantomLesion, image: str, name: str) -> float | None:
        seen = self.seen(visit, lesion)
        return self.features.get((seen[1].feature_keys.get(image, ""), f"original_{name}")) if seen else None


def checks(phantom: Phantom, measured: Measurements) -> list[Comparison]:
    """Compare all that the service measured of a phantom with its known values. A missing value fails."""
    return [
        check for part in (_volumes, _doses, _registration, _features, _reports) for check in part(phantom, measured)
    ]


def _subject(phantom: Phantom, lesion: PhantomLesion | None = None, scan: int | None = None) -> str:
    return ", ".join(filter(None, (phantom.name, lesion.name if lesion else "", f"scan {scan}" if scan else "")))


def _volume_tolerance(lesion: PhantomLesion) -> float:
    return 0.01 if lesion.volume_mm3 > 1000 else 0.02


def _volumes(phantom: Phantom, measured: Measurements) -> Iterator[Comparison]:
    first, second = phantom.visits
    for before, after in zip(first.lesions, second.lesions, strict=True):
        for scan, visit, lesion in ((1, first, before), (2, second, after)):
            found, subject = measured.value(visit, lesion, "volume_mm3"), _subject(phantom, lesion, scan)
            yield Comparison("Volumes", subject, "Volume", "mm³", lesion.volume_mm3, found, _volume_tolerance(lesion))
        ratio, found = after.volume_mm3 / before.volume_mm3, measured.value(second, after, "volume_ratio")
        yield Comparison("Volumes", _subject(phantom, after), "Volume ratio", "", ratio, found, 0.02)


def _doses(phantom: Phantom, measured: Measurements) -> Iterator[Comparison]:
    first, second = phantom.visits
    first_gy, second_gy = first.fractions * PULSE_GY, second.fractions * PULSE_GY
    shares = {
        "mean_gy": ("Mean dose", share_of_prescription(EVEN_REACHES).mean(), 0.02),
        "max_gy": ("Maximum dose", share_of_prescription(0), 0.01),
        "d95_gy": ("D95", share_of_prescription(phantoms.reach_of_volume(0.95)), 0.03),
    }
    for lesion in first.lesions:
        for name, (quantity, share, tolerance) in shares.items():
            found = measured.value(first, lesion, "dose", name)
            yield Comparison(
                "Doses", _subject(phantom, lesion, 1), quantity, "Gy", float(first_gy * share), found, tolerance
            )
    found = measured.value(first, LARGE, "dose", "gradient_index")
    yield Comparison("Doses", _subject(phantom, LARGE, 1), "Gradient index", "", phantoms.gradient_index(), found, 0.03)
    if second_gy:
        shrunk = second.lesions[0]
        reaches_before = EVEN_REACHES * shrunk.radii_mm[0] / LARGE.radii_mm[0]
        summed = first_gy * share_of_prescription(reaches_before) + second_gy * share_of_prescription(EVEN_REACHES)
        found = measured.value(second, shrunk, "cumulative", "mean_gy")
        yield Comparison(
            "Doses", _subject(phantom, shrunk, 2), "Mean of both plans", "Gy", float(summed.mean()), found, 0.02
        )


def _registration(phantom: Phantom, measured: Measurements) -> Iterator[Comparison]:
    first, second = phantom.visits
    time_points = measured.result.time_points if measured.result else ()
    turn_deg = miss_mm = None
    if len(time_points) == len(phantom.visits):
        left = np.linalg.inv(first.pose) @ np.reshape(time_points[1].to_first_scan, (4, 4)) @ second.pose
        turn_deg = float(np.degrees(np.arccos(np.clip((np.trace(left[:3, :3]) - 1) / 2, -1, 1))))
        centres = np.array([(*lesion.centre_mm, 1) for lesion in first.lesions])
        miss_mm = float(np.linalg.norm(centres @ left.T - centres, axis=1).max())
    yield Comparison("Registration", phantom.name, "Rotation error", "°", 0, turn_deg, 0.3, relative=False)
    yield Comparison("Registration", phantom.name, "Largest error at a lesion", "mm", 0, miss_mm, 0.5, relative=False)
    pairs = [(measured.seen(first, lesion), measured.seen(second, lesion)) for lesion in first.lesions]
    kept = sum(bool(before and after and before[0] == after[0]) for before, after in pairs)
    yield Comparison("Registration", phantom.name, "Lesions followed", "", len(pairs), kept, 0, relative=False)


def _features(phantom: Phantom, measured: Measurements) -> Iterator[Comparison]:
    visit, subject = phantom.visits[0], _subject(phantom, LARGE, 1)
    expected = phantoms.features(visit, LARGE, PROFILES["standard"].dose.bin_width)
    for image, name, unit, tolerance in _FEATURES:
        quantity = f"{'MR' if image == 'mr' else 'Dose'} {name.replace('_', ' ')}"
        found = measured.feature(visit, LARGE, image, name)
        yield Comparison("Features", subject, quantity, unit, float(expected[name]), found, tolerance)


def _reports(phantom: Phantom, measured: Measurements) -> Iterator[Comparison]:
    visit = phantom.visits[-1]
    for lesion in visit.lesions:
        seen, subject = measured.seen(visit, lesion), _subject(phantom, lesion, 2)
        found = measured.reported_mm3.get(seen[0]) if seen else None
        yield Comparison(
            "Reports", subject, "Volume in the SR", "mm³", lesion.volume_mm3, found, _volume_tolerance(lesion)
        )
    yield Comparison(
        "Reports", phantom.name, "Scans with a PDF", "", len(phantom.visits), measured.pdfs, 0, relative=False
    )
