"""All that is known of one patient's necrosis risk. These records' JSON is stored, so fields are only ever added."""

import datetime
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, with_config

from models.files.prediction import Withheld
from models.necrosis.fractionation import ALPHA_BETA, DOSE_PER_FRACTION, FRACTIONS
from models.necrosis.risk import Risk
from workers.anatomy.factors import Factors, Value

ISODOSES = tuple(f"v{gy}{part}_cc" for gy in (12, 20, 24) for part in ("", "_outside"))


@dataclass(frozen=True)
class Entered:
    value: str
    source: Literal["entered", "dicom"]


@dataclass(frozen=True)
class FollowUp:
    """A patient's necrosis outcome and follow-up. `exclusion` says why it can neither train nor test a model."""

    grade: int
    first_seen: datetime.date | None
    lesions: tuple[str, ...]
    last_seen: datetime.date | None
    followup_months: float
    exclusion: str | None


@dataclass(frozen=True)
class Isodoses:
    """The volumes round one lesion that one course takes to 12, 20 and 24 Gy, named as in Dosimetry."""

    label: str
    date: datetime.date
    fractions: int
    volumes_cc: dict[str, float]


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True)
class NecrosisFindings:
    """A patient's risk factors, outcome and risk. `time_point` is the first treated one; `model` gave the `risk`."""

    time_point: str
    treated: tuple[datetime.date, ...]
    factors: Factors
    isodoses: tuple[Isodoses, ...]
    clinical: dict[str, Entered]
    outcome: FollowUp | None
    cautions: tuple[str, ...]
    model: str | None = None
    risk: Risk | None = None
    withheld: str | None = None

    @property
    def row(self) -> dict[str, Value | None]:
        """What a model may see, by the columns of its table."""
        values = self.factors.values
        return {
            **{name: entry.value for name, entry in self.clinical.items()},
            **self.factors.row,
            FRACTIONS: values["fractions"].value,
            DOSE_PER_FRACTION: values["dose_per_fraction_gy"].value,
            ALPHA_BETA: self.factors.alpha_beta_gy,
        }

    def scored(self, verdict: Risk | Withheld) -> "NecrosisFindings":
        risk, withheld = (verdict, None) if isinstance(verdict, Risk) else (None, verdict.reason)
        return replace(self, model=verdict.version, risk=risk, withheld=withheld)

    def without_overlay(self) -> "NecrosisFindings":
        return replace(self, factors=replace(self.factors, overlay_png=None))

    def to_json(self) -> dict[str, Any]:
        return dict(_FINDINGS.dump_python(self, mode="json"))

    @staticmethod
    def from_json(fields: object) -> "NecrosisFindings":
        return _FINDINGS.validate_python(fields)


_FINDINGS = TypeAdapter(NecrosisFindings)
