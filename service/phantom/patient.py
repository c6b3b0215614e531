"""Phantom patients: one visit built to order, or a whole PULSAR course drawn from a seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
from pydicom import Dataset

from service.phantom import anatomy, encoding
from service.phantom.anatomy import BRAIN_RADII_MM, PhantomLesion, Triple, head_motion, scan_grid
from service.phantom.dialects import PLAIN, STANDARD, Aim, Dialect
from store.identity import PHANTOM_ISSUER
from workers.imaging.rigid import move
from workers.imaging.volume import Floats, Grid

FIRST_DAY = date(2024, 1, 8)


@dataclass(frozen=True, eq=False)
class PhantomVisit:
    """An MR with contours. With `fractions`, it has a plan that prescribes `pulse_gy` a fraction to each lesion."""

    patient_id: str
    day: int
    lesions: Sequence[PhantomLesion]
    fractions: int = 0
    pulse_gy: float = 6.0
    head: int = 0
    pose: Floats = field(default_factory=head_motion)
    spacing_mm: Triple = (1.5, 1.5, 1.5)
    direction: Floats = field(default_factory=lambda: np.eye(3))
    field_mm: Triple = (176, 208, 168)
    field_offset_mm: Triple = (0, 0, 0)
    issuer: str = PHANTOM_ISSUER
    dialect: Dialect = PLAIN

    @property
    def study(self) -> encoding.PhantomStudy:
        return encoding.PhantomStudy(self.patient_id, FIRST_DAY + timedelta(self.day), issuer=self.issuer)

    @cached_property
    def grid(self) -> Grid:
        return scan_grid(self.spacing_mm, self.pose[:3, 3] + self.field_offset_mm, self.direction, self.field_mm)

    @cached_property
    def images(self) -> list[Dataset]:
        volume = anatomy.image(self.head, self.lesions, self.grid, self.pose, noise_seed=abs(self.day))
        return encoding.image_series(self.study, volume)

    @cached_property
    def structures(self) -> Dataset:
        return self.contoured(self.lesions)

    def contoured(self, lesions: Sequence[PhantomLesion], label: str = "Targets") -> Dataset:
        rois = [(lesion.name, lesion.contours(self.grid, self.pose)) for lesion in lesions]
        return self.dialect.structure_set(encoding.structure_set(self.study, self.images, rois, label))

    def planned(
        self, fractions: int, prescriptions_gy: Mapping[int, float], label: str = "", dose_mm: float = 2.0
    ) -> tuple[Dataset, Dataset]:
        """A plan and its whole-brain dose. Prescriptions are totals, by ROI number: 1 is the first lesion.

        With no `label`, it has the dialect's own.
        """
        targets = {number: (self.lesions[number - 1], gy) for number, gy in prescriptions_gy.items()}
        aims = [Aim(number, lesion.name, gy, self.centre_mm(lesion)) for number, (lesion, gy) in targets.items()]
        name = label or (f"Target {aims[0].roi_number}" if self.dialect.has_plan_per_target else "Plan")
        plan = self.dialect.plan(encoding.plan(self.study, self.structures, fractions, prescriptions_gy, name), aims)
        grid = scan_grid((dose_mm, dose_mm, dose_mm), self.pose[:3, 3], np.eye(3), (150, 170, 140))
        dose = encoding.dose(self.study, plan, anatomy.dose(list(targets.values()), grid, self.pose))
        plan.RTPlanLabel = label[:16] or self.dialect.label
        return plan, self.dialect.signed(dose)

    @cached_property
    def treatment(self) -> tuple[Dataset, ...]:
        """Each plan, followed by its dose."""
        prescriptions_gy = dict.fromkeys(range(1, len(self.lesions) + 1), self.fractions * self.pulse_gy)
        if self.fractions and self.dialect.has_plan_per_target:
            return tuple(one for n, gy in prescriptions_gy.items() for one in self.planned(self.fractions, {n: gy}))
        return self.planned(self.fractions, prescriptions_gy) if self.fractions else ()

    @property
    def objects(self) -> list[Dataset]:
        return [*self.images, self.structures, *self.treatment]

    def centre_mm(self, lesion: PhantomLesion) -> Floats:
        """Where a lesion lies in this visit's patient coordinates."""
        return move(self.pose, np.array(lesion.centre_mm))


def scatter_lesions(
    rng: np.random.Generator, count: int, radii_mm: tuple[float, float], gap_mm: float
) -> list[PhantomLesion]:
    """Lesions inside the brain whose surfaces are at least `gap_mm` apart."""
    lesions: list[PhantomLesion] = []
    while len(lesions) < count:
        radii = rng.uniform(*radii_mm) * rng.uniform(0.85, 1.15, 3)
        centre = rng.uniform(-1, 1, 3) * BRAIN_RADII_MM
        gaps_mm = [np.linalg.norm(centre - other.centre_mm) - radii.max() - max(other.radii_mm) for other in lesions]
        if np.linalg.norm(centre / (BRAIN_RADII_MM - radii.max() - 4)) < 1 and min(gaps_mm, default=gap_mm) >= gap_mm:
            lesions.append(PhantomLesion(f"GTV{len(lesions) + 1}", tuple(centre.tolist()), tuple(radii.tolist())))
    return lesions


def random_motion(rng: np.random.Generator, turn_deg: float, shift_mm: float) -> Floats:
    """A turn and a shift of up to these sizes, in random directions."""
    turn, shift = (v / np.linalg.norm(v) * rng.uniform(0.3, 1) for v in rng.standard_normal((2, 3)))
    return head_motion(tuple(turn * turn_deg), tuple(shift * shift_mm))


def course(
    seed: int, lesion_count: int = 3, spacing_mm: Triple = (1.5, 1.5, 1.5), dialect: Dialect | None = None
) -> list[PhantomVisit]:
    """Three pulses, an adaptation scan with two more, and a follow-up, in this dialect or one that the seed picks.

    Lesions that enhance unevenly tend not to respond, which their early volumes hardly show. So there is
    something for a model to learn.
    """
    rng = np.random.default_rng(seed)
    resistant = rng.permutation(np.arange(lesion_count) + seed) % 5 < 2
    lesions = [
        replace(lesion, mottle=float(np.clip(rng.normal(0.75 if stays else 0.2, 0.09), 0.05, 1)))
        for lesion, stays in zip(scatter_lesions(rng, lesion_count, (6, 10), 10), resistant, strict=True)
    ]
    ratios = [
        np.ones(lesion_count),
        np.where(resistant, rng.uniform(0.6, 0.9, lesion_count), rng.uniform(0.58, 0.88, lesion_count)),
        np.where(resistant, rng.uniform(1.08, 1.4, lesion_count), rng.uniform(0.2, 0.45, lesion_count)),
    ]
    days = [0, int(rng.integers(24, 36)), int(rng.integers(90, 116))]
    return [
        PhantomVisit(
            patient_id=f"PHANTOM{seed:04}",
            day=day,
            lesions=[lesion.scaled(ratio) for lesion, ratio in zip(lesions, sizes.tolist(), strict=True)],
            fractions=fractions,
            head=seed,
            pose=random_motion(rng, 8, 10),
            spacing_mm=spacing_mm,
            dialect=dialect or STANDARD[seed % len(STANDARD)],
        )
        for day, sizes, fractions in zip(days, ratios, (3, 2, 0), strict=True)
    ]
