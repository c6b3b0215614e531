"""What the treatment record tells of one lesion at one visit."""

from collections.abc import Sequence
from dataclasses import dataclass

from store.settings.rules import Rules


@dataclass(frozen=True)
class Course:
    """A focal plan that treats a lesion: the fractions and the margin dose delivered, each None if unknown."""

    fractions: int | None
    margin_gy: float | None


@dataclass(frozen=True)
class Treated:
    """How one lesion was treated at one visit, as far as its role and regimen depend on it."""

    courses: tuple[Course, ...] = ()
    has_doses: bool = False
    """The patient has a dose from this visit or an earlier one, so a lesion with no course had none."""
    may_be_treated: bool = False
    """A plan on this scan names no target, and its dose grids do not reach the lesion."""
    whole_brain: bool = False
    in_doubt: bool = False
    """`courses` are only the likeliest."""


def is_full_treatment(courses: Sequence[Course], rules: Rules) -> bool:
    """Whether courses together are enough for a metastasis, so that no further one is expected."""
    doses_gy = [course.margin_gy or 0 for course in courses]
    if not all(course.fractions for course in courses):
        return sum(doses_gy) > rules.dose.full_treatment_gy
    counts = [course.fractions or 1 for course in courses]
    bed_gy = sum(gy * (1 + gy / count / 10) for gy, count in zip(doses_gy, counts, strict=True))
    return bed_gy >= rules.dose.full_treatment_bed_gy or sum(counts) >= rules.most_fractions
