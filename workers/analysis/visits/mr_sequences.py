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
    r"\bpr[eé](?![ -]?(op|srs|rt|gk|tx|treat|surg))(\b|con|gad|gd|mdc)|nati[vf]|w/o|\bwo\b|-c\b"
    r"|\b(non?|without|ohne|vor|sans|senza|sin|sem|zonder|bez)[ -]?(con|kon|gad|gd|km|iv|enh|mdc|inj)|unenhanced"
)
_WITH_CONTRAST = (
    r"post(?![ -]?(op|erior|srs|rt|gk|tx|treat|surg))|gad|\bgd|\+ ?(c|gd|k\b)|\bc\+|\b(ce|km|mdc|inj)\b"
    r"|[ck]ontrast|t1 ?(c|ce|gd)\b|dotarem|clariscan|(multi|pro)hance|magnevist|omniscan|造影|增强|조영"
)
_OTHER_SITE = r"\b[ctl]?spine|\b(neck|[hbl]ws|hals|collo|cuello)\b|\b(rachi|cervic|thora|lumb|abdom|pelvi)"
_NO_ANATOMY = {"P", "PHASE", "REAL", "IMAGINARY", "MIP", "SUB", "SUBTRACTION"}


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
    if echo_ms and echo_ms < 10 and 400 <= (acquisition.inversion_ms or 0) <= 1300:
        return "T1"
    return "T1" if echo_ms and repetition_ms and echo_ms < 25 and repetition_ms < 900 else "unknown"


def is_flair(stack: Stack, names: Names) -> bool:
    acquisition = stack.header.acquisition
    return bool(acquisition and (matches(names.flair, acquisition.description) or weighting(acquisition) == "FLAIR"))


def is_t1(stack: Stack) -> bool:
    """Whether it has T1-weighted images of the anatomy, with contrast or without."""
    acquisition = stack.header.acquisition
    return bool(acquisition and weighting(acquisition) == "T1" and _shows_anatomy(stack) and not _is_localiser(stack))


def says_contrast(stack: Stack) -> bool:
    """Whether its description does, which is surer than the agent's tag."""
    return _has(_WITH_CONTRAST, _description(stack)) and not _has(_WITHOUT_CONTRAST, _description(stack))


def is_of_other_site(stack: Stack) -> bool:
    """Whether its description names a part of the body below the head, and not the head."""
    return _has(_OTHER_SITE, _description(stack)) and not _has("brain|head", _description(stack))


def _description(stack: Stack) -> str:
    return stack.header.acquisition.description if stack.header.acquisition else ""


def _shows_anatomy(stack: Stack) -> bool:
    return _NO_ANATOMY.isdisjoint(stack.first.image_type.split("\\"))


def _is_localiser(stack: Stack) -> bool:
    return "LOCALIZER" in stack.first.image_type.split("\\") or _has(r"locali[sz]|scout|survey", _description(stack))


def suitability(stack: Stack, names: Names, *, for_regions: bool = False) -> Suitability:
    acquisition = stack.header.acquisition
    if acquisition is None or _is_localiser(stack):
        return Suitability.LOCALISER
    if not _shows_anatomy(stack):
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
    has_contrast = acquisition.contrast_agent or says_contrast(stack)
    return Suitability.CONTRAST_T1 if has_contrast else Suitability.T1
