"""Measuring one lesion at one time point, and placing the measurement in the lesion's timeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from math import dist

import numpy as np
from scipy import ndimage

from workers.analysis.case import Identity, Run
from workers.analysis.decisions import Kind
from workers.analysis.lesions.choice.roi_evidence import sizeable_pieces
from workers.analysis.lesions.episodes import Episode
from workers.analysis.lesions.tracking import Sighting, Track
from workers.analysis.measurements.dosimetry import dosimetry
from workers.analysis.measurements.radiomics import FeatureSource
from workers.analysis.result import Observation
from workers.analysis.roi_names import Claim
from workers.analysis.treatment.entries import Entry
from workers.analysis.treatment.summation import cumulative, own_dose
from workers.analysis.visits.assembly import Visit
from workers.features.extraction import Unmeasurable
from workers.features.perturbation import relative_volumes, volume_ratio_interval
from workers.imaging.shape import Solid
from workers.imaging.stacking import runs
from workers.imaging.volume import Floats, Grid

FAR_MM = 25
SMALL_MM = 5.0
FEW_PLANES = 3


@dataclass(frozen=True)
class Measurement:
    """What is known of a sighting without the lesion's other visits."""

    observation: Observation
    regions: tuple[FeatureSource, ...] = ()
    spread: Floats | None = None
    """Its relative volumes under contour perturbation."""


def observe(
    run: Run,
    sighting: Sighting,
    kind: Kind,
    others: Sequence[Solid],
    entries: Sequence[Entry],
    to_first: Mapping[Visit, Floats],
    gap: str,
) -> Measurement:
    """Measure one lesion at one time point.

    `entries` are the plans so far, `to_first` registers their scans, and `gap` says what else their sum may lack.
    """
    visit = sighting.visit
    observation = Observation(
        date=visit.day,
        time_point=visit.key,
        state=sighting.state,
        roi_name=sighting.name or None,
        rois=tuple(outline.ref for outline in sighting.outlines),
    )
    if not sighting.is_measured:
        return Measurement(observation)
    solid, grid = sighting.solid, visit.scan.grid
    own = own_dose(sighting, entries)
    summed = gap or cumulative(run.cache, sighting, entries, to_first)
    image = FeatureSource(visit, solid, volume_only=_volume_only(visit, kind))
    regions = (image, *([] if isinstance(own, str) else [FeatureSource(visit, solid, own[1])]))
    spread, pieces = run.cache.get("raster", regions[0].key, lambda: _raster_facts(solid, grid))
    stated_cc = [outline.roi.stated_volume_cc or 0 for outline in sighting.outlines]
    x, y, z = solid.centroid_mm.tolist()
    observation = replace(
        observation,
        volume_mm3=solid.volume_mm3,
        stated_volume_mm3=1000 * sum(stated_cc) if all(0 < cc < 1e6 for cc in stated_cc) else None,
        centroid_mm=(x, y, z),
        dose=None if isinstance(own, str) else dosimetry(run.cache, sighting, *own, others),
        dose_absent=own if isinstance(own, str) else None,
        cumulative=None if isinstance(summed, str) else summed,
        cumulative_absent=summed if isinstance(summed, str) else None,
        feature_keys={region.image: region.key for region in regions},
        notes=tuple(_cautions(sighting, pieces)),
    )
    return Measurement(observation, regions, spread)


def _volume_only(visit: Visit, kind: Kind) -> str:
    if kind == "oedema":
        return "Oedema alone is only reported as a volume."
    return "A necrosis has features only on a FLAIR." if kind == "necrosis" and not visit.on_flair else ""


def _raster_facts(solid: Solid, grid: Grid) -> tuple[Floats | None, int]:
    mask = solid.rasterise(grid)
    sizes = np.bincount(ndimage.label(mask.array, np.ones((3, 3, 3)))[0].ravel())[1:]
    pieces = int((sizes >= 0.02 * sizes.sum()).sum())
    try:
        return relative_volumes(mask, grid), pieces
    except Unmeasurable:
        return None, pieces


def _cautions(sighting: Sighting, pieces: int) -> list[str]:
    solid, outlines, visit = sighting.solid, sighting.outlines, sighting.visit
    planes = sum(len(shape.planes) for shape in solid.shapes)
    skipped = sum(outline.roi.skipped for outline in outlines)
    trust = "for a 20% change or a texture to be trusted"
    cautions = {
        f"It is {solid.diameter_mm:.1f} mm across: too small {trust}.": solid.diameter_mm < SMALL_MM,
        f"It lies on {planes} plane(s) {solid.spacing_mm:.1f} mm apart: too coarse {trust}.": (
            solid.diameter_mm >= SMALL_MM and (planes <= FEW_PLANES or solid.spacing_mm > solid.diameter_mm / 4)
        ),
        f"Its ROI has {pieces} separate pieces, which are measured as one lesion.": pieces > len(outlines),
        "Its ROIs overlap, and the overlap counts once.": solid.has_overlap,
        "Its contours skip one or more planes, which count as empty.": any(len(runs(s)) > 1 for s in solid.shapes),
        f"{skipped} contour(s) of fewer than three points were skipped.": skipped > 0,
        "Its ROI is named like a margin, and no target lies inside it.": any(
            outline.claim == Claim.MARGIN and outline.kind != "ctv" for outline in outlines
        ),
        "Its ROI is named or typed like an organ or a helper, but a plan or an earlier visit shows a lesion.": any(
            outline.verdict.may_be_place or outline.verdict.names_target for outline in outlines
        ),
        "The MR was compressed with loss, so it gives no features.": visit.scan.header.lossy,
    }
    return [caution for caution, applies in cautions.items() if applies]


def in_timeline(
    track: Track,
    episodes: Sequence[Episode],
    measurements: Mapping[Sighting, Measurement],
    identities: Mapping[Track, Identity],
    held_days: Sequence[date],
) -> list[Observation]:
    """A lesion's observations, with roles and volume changes. It may have been treated unseen on `held_days`."""
    observations = []
    previous: Sighting | None = None
    for episode in episodes:
        for sighting in episode.roles:
            if sighting in measurements:
                observation = replace(
                    measurements[sighting].observation,
                    related=tuple(identities[other].label for other in sighting.related),
                    episode=episode.number,
                    cavity=sighting.cavity,
                )
                if track.kind == "metastasis":
                    observation = _with_role(observation, episode, sighting, held_days)
                if not episode.doubts_on_pre(held_days) and _comparable(episode.pre, sighting):
                    observation = _against_pre(observation, episode.pre, sighting, measurements)
                if previous and _comparable(previous, sighting):
                    ratio, key = sighting.solid.volume_mm3 / previous.solid.volume_mm3, previous.visit.key
                    observation = replace(observation, volume_ratio_previous=ratio, previous_time_point=key)
                observations.append(observation)
            previous = sighting if sighting.is_measured else previous
    return observations


def _with_role(
    observation: Observation, episode: Episode, sighting: Sighting, held_days: Sequence[date]
) -> Observation:
    role, notes = episode.roles[sighting], list(observation.notes)
    between = [day for day in held_days if role == "intra" and episode.pre.day < day < sighting.day]
    if doubts := episode.doubts_on_pre(held_days) or between:
        notes.append(f"Its role is unknown while the visit of {doubts[0]} is on hold.")
    if episode.assumed and sighting is episode.pre:
        notes.append("No dose is known for it, so it is taken as staged.")
    if episode.may_lack_first_course and sighting.day >= episode.pre.day:
        notes.append("Its first known course is like a second one. If a first was given, send that plan and its dose.")
    if episode.regimen is None and sighting is episode.pre:
        notes.append("Its regimen is unknown, as the dose that was exported does not reach it.")
    if any(dosing.in_doubt for dosing in episode.history.values()) and sighting.day >= episode.pre.day:
        notes.append("Its role and regimen follow the likeliest answer, while a plan's delivery is in doubt.")
    if episode.history[sighting].courses and episode.is_past_schedule(sighting.day):
        notes.append("It has had more courses than the schedule has.")
    return replace(observation, role=None if doubts else role, regimen=episode.regimen, notes=tuple(notes))


def _comparable(earlier: Sighting, later: Sighting) -> bool:
    return all(sighting.is_measured and not sighting.cavity for sighting in (earlier, later))


def _far_pieces(sighting: Sighting) -> int:
    """How many of its pieces lie so far from each other that they may be lesions of their own."""
    centres = [piece.centroid_mm for shape in sighting.solid.shapes for piece in sizeable_pieces(shape)]
    return sum(all(dist(one, other) > FAR_MM for other in centres[:n]) for n, one in enumerate(centres))


def _against_pre(
    observation: Observation, pre: Sighting, sighting: Sighting, measurements: Mapping[Sighting, Measurement]
) -> Observation:
    before_mm3, after_mm3 = pre.solid.volume_mm3, sighting.solid.volume_mm3
    before, after = measurements[pre].spread if pre in measurements else None, measurements[sighting].spread
    interval = None
    if sighting is not pre and before is not None and after is not None:
        low, high = volume_ratio_interval(before, after, before_mm3, after_mm3)
        interval = (low, high) if np.isfinite([low, high]).all() else None
    if len(sighting.outlines) >= len(pre.outlines) and (now := _far_pieces(sighting)) < (then := _far_pieces(pre)):
        lost = (
            f"Its first outline had {then} pieces far apart, and this one has {now}. The change is against all {then}."
        )
        observation = replace(observation, notes=(*observation.notes, lost))
    return replace(
        observation, volume_ratio=after_mm3 / before_mm3, volume_ratio_interval=interval, pre_time_point=pre.visit.key
    )
