"""Holds: doubts that a physicist must settle."""

import datetime
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class HoldCode(StrEnum):
    """The kinds of doubt that raise a hold."""

    UNREADABLE = "unreadable"
    """An object is damaged, contradicts itself or is past a limit."""
    CONFLICTING_VERSIONS = "conflicting_versions"
    """Objects with different content share a SOP Instance UID."""
    IDENTITY = "identity_conflict"
    """Objects under one patient ID describe different people, or have no ID."""
    NO_DATE = "no_date"
    """A scan has no date, so it has no place in the timeline."""
    MISSING_IMAGES = "missing_images"
    """No MR can be tied to a structure set."""
    MISSING_SLICES = "missing_slices"
    """The MR series is incomplete, or is no regular volume."""
    AMBIGUOUS_SERIES = "ambiguous_series"
    """Several MR series could be the one to measure."""
    POOR_REGISTRATION = "poor_registration"
    """Two scans do not line up: perhaps another person's head."""
    NO_LESIONS = "no_lesions"
    """No ROI is known to be a lesion."""
    UNCERTAIN_ROI = "uncertain_roi"
    """The evidence on whether an ROI is a lesion conflicts, or there is none."""
    DELETED_LESION = "deleted_lesion"
    """A later version of a structure set lacks a lesion, and the files leave open whether that is meant."""
    BAD_CONTOURS = "bad_contours"
    """A lesion's contours enclose no definite volume."""
    OUTSIDE_IMAGE = "outside_image"
    """A lesion lies partly or wholly outside the scan."""
    RIVAL_OUTLINES = "rival_outlines"
    """Two outlines of one lesion have an equal claim."""
    COPIED_CONTOUR = "copied_contour"
    """An outline repeats an earlier visit's."""
    LATE_CONTOURS = "late_contours"
    """An outline would replace one of an earlier visit, long after it."""
    MARGIN_CHANGED = "margin_changed"
    """A lesion is outlined with its margin at one visit and without at another."""
    POSSIBLE_CAVITY = "possible_cavity"
    """An ROI is named like a resection cavity."""
    AMBIGUOUS_MATCH = "ambiguous_match"
    """An outline could be more than one lesion, or a new one."""
    UNPLACED_DOSE = "unplaced_dose"
    """A dose cannot be tied to one time point."""
    DOSE_UNITS = "dose_units"
    """A dose is not in Gy."""
    INCOMPLETE_DOSE = "incomplete_dose"
    """The doses at hand do not add up to exactly one plan."""
    CONFLICTING_DOSES = "conflicting_doses"
    """Two doses disagree on one lesion."""
    EFFECTIVE_DOSE = "effective_dose"
    """A plan's only dose may be an EQD2 or a BED."""
    DOSE_OFF_PRESCRIPTION = "dose_off_prescription"
    """A dose is far from what its plan prescribes."""
    DOSE_MISSES_TARGET = "dose_misses_target"
    """A dose treats no lesion, or misses one that its plan names."""
    PER_FRACTION_DOSE = "per_fraction_dose"
    """A dose looks like that of one fraction."""
    TREATMENT = "treatment"
    """How many fractions of one or more plans were delivered."""
    REPLAN_OR_COURSE = "replan_or_course"
    """Only in results that release 0.1.0 stored."""
    FRACTIONS = "fractions"
    """Only in results that release 0.1.0 stored."""


@dataclass(frozen=True)
class Row:
    """A plan in the table of a `treatment` hold. `date` is its scan's, and `planned` its dose in words."""

    label: str
    date: datetime.date | None
    plan_date: datetime.date | None
    approval: str | None
    lesions: tuple[str, ...]
    planned: str
    has_dose: bool
    doubts: tuple[str, ...]


@dataclass(frozen=True)
class Choice:
    """A decision that resolves a hold. A field whose value is None is for the physicist to fill in."""

    label: str
    decision: dict[str, Any]
    table: tuple[Row, ...] = ()
    """A row for each value of the decision's `delivered`, which the physicist may change."""


def choice(label: str, kind: str, **fields: object) -> Choice:
    """A way to resolve a hold: its label, and the kind and fields of the decision that it records."""
    return Choice(label, {"kind": kind, **fields})


def ignoring(what: str, uid: str) -> Choice:
    """The choice that leaves an object, a series or a study out of the analysis."""
    return choice(f"Ignore {what}", "ignore", uid=uid)


@dataclass(frozen=True)
class Hold:
    """A question for a physicist, with its possible answers. The report on `time_point` shows it."""

    id: str
    code: HoldCode
    message: str
    choices: tuple[Choice, ...]
    time_point: str | None = None
