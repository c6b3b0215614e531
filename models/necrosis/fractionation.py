"""Whether a patient was treated like the training cohort. A risk learned at 2 Gy a day says nothing of radiosurgery."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

from pydantic import PositiveFloat, PositiveInt

from models.arrays import Floats
from models.records import Record

FRACTIONS, DOSE_PER_FRACTION = "meta__fractions", "meta__dose_per_fraction_gy"
ALPHA_BETA, USUAL_ALPHA_BETA_GY = "meta__alpha_beta_gy", 2.0
LIKENESS = 1.25
"""Two schedules are alike when their fractions, and their doses per fraction, are within this factor."""
MIN_ALIKE = 5


class Fractionation(Record):
    fractions: PositiveFloat
    dose_per_fraction_gy: PositiveFloat
    patients: PositiveInt | None = None
    """None for a schedule that was stated for the cohort, and not counted in its table."""

    @classmethod
    def stated(cls, text: str) -> Self:
        match = re.fullmatch(r"([1-9]\d*) *x *(\d+(?:\.\d+)?) *(?:gy)?", text.strip().casefold())
        if not match or not float(match[2]):
            raise ValueError(f'"{text[:40]}" is not a fractionation. Write 30x2 for 30 fractions of 2 Gy.')
        return cls(fractions=float(match[1]), dose_per_fraction_gy=float(match[2]))

    def __str__(self) -> str:
        return f"{self.fractions:g} \N{MULTIPLICATION SIGN} {self.dose_per_fraction_gy:.3g} Gy"

    def is_like(self, other: "Fractionation") -> bool:
        pairs = (self.fractions, other.fractions), (self.dose_per_fraction_gy, other.dose_per_fraction_gy)
        return all(max(pair) <= LIKENESS * min(pair) for pair in pairs)


def schedules_of(fractions: Floats, doses_gy: Floats) -> tuple[Fractionation, ...]:
    """The commonest first. A patient who lacks either figure is not counted."""
    known = (fractions > 0) & (doses_gy > 0)
    tally = Counter(sorted(zip(fractions[known].tolist(), doses_gy[known].tolist(), strict=True)))
    return tuple(Fractionation(fractions=n, dose_per_fraction_gy=gy, patients=c) for (n, gy), c in tally.most_common())


def is_covered(schedule: Fractionation, training: Sequence[Fractionation]) -> bool:
    """Neighbours, not a range: a cohort of 1 and of 30 fractions has seen nothing of 5."""
    return sum(seen.patients or MIN_ALIKE for seen in training if seen.is_like(schedule)) >= MIN_ALIKE
