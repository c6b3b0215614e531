"""Telling the contrast T1, or the FLAIR, from an exam's other series."""

import re
from enum import IntEnum

from store.settings.rules import Names, matches
from workers.dicom.header import Acquisition
from workers.dicom.series import Stack


class Suitability(IntEnum):
    """How well a series suits a measurement, best first."""

    FLAIR = -1
    """For necrosis and oedema only."""
    SITE_RULE = 0
    CONTRAST_T1 = 1
    T1 = 2
    UNKNOWN = 3
    OTHER = 4
    LOCALISER = 5


_WITHOUT_CONTRAST = (
    r"\bpre(?![ -]?(op|srs|rt|gk|tx|treat|surg))(\b|con|gad|gd)|nativ|w/o|\bwo\b|-c\b"
    r"|\b(non?|without|ohne|sans)[ -]?(con|gad|gd|km|iv|enh)|unenhanced"
)
_WITH_CONTRAST = (
    r"post(?![ -]?(op|erior|srs|rt|gk|tx|treat|surg))|gad|\bgd|\+ ?(c|gd)|\bc\+|\b(ce|km|contrast)\b|t1 ?(c|ce|gd)\b"
)


def _has(pattern: str, description: str) -> bool:
    return bool(re.search(pattern, description.replace("_", " "), re.IGNORECASE))


def weighting(acquisition: Acquisition) -> str:
    """T1, T2, FLAIR, other or unknown, from the description or else the timing."""
    description, echo_ms, repetition_ms = acquisition.description, acquisition.echo_ms, acquisition.repetition_ms
    if _has(r"dwi|diff|adc|swi|perf|dsc|dce|tof|\bmip|\bsub|\bmap", description):
        return "other"
    if _has(r"(?<!pos)t1|mp.?rage|spgr|bravo|vibe", description):
        return "T1"
    if _has(r"flair|dark.?fluid|tirm", description):
        return "FLAIR"
    if _has(r"t2|ciss|fiesta", description) or (echo_ms or 0) > 60:
        return "FLAIR" if (acquisition.inversion_ms or 0) > 1500 else "T2"
    return "T1" if echo_ms and repetition_ms and echo_ms < 25 and repetition_ms < 900 else "unknown"


def is_flair(stack: Stack, names: Names) -> bool:
    acquisition = stack.header.acquisition
    return bool(acquisition and (matches(names.flair, acquisition.description) or weighting(acquisition) == "FLAIR"))


def suitability(stack: Stack, names: Names, *, for_regions: bool = False) -> Suitability:
    acquisition, image_type = stack.header.acquisition, set(stack.first.image_type.split("\\"))
    if acquisition is None or "LOCALIZER" in image_type or _has(r"locali[sz]|scout|survey", acquisition.description):
        return Suitability.LOCALISER
    if image_type & {"P", "PHASE", "REAL", "IMAGINARY", "MIP", "SUB", "SUBTRACTION"}:
        return Suitability.OTHER
    if for_regions:
        return Suitability.FLAIR if is_flair(stack, names) else Suitability.OTHER
    if matches(names.series, acquisition.description):
        return Suitability.SITE_RULE
    kind, description = weighting(acquisition), acquisition.description
    if kind not in ("T1", "unknown") or _has(_WITHOUT_CONTRAST, description):
        return Suitability.OTHER
    if kind == "unknown":
        return Suitability.UNKNOWN
    has_contrast = acquisition.contrast_agent or _has(_WITH_CONTRAST, description)
    return Suitability.CONTRAST_T1 if has_contrast else Suitability.T1
