"""The analysis of one patient. The workers and `analyze` both call this, so they cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from workers.analysis.cache import Cache
from workers.analysis.case import Case, Identity, Run
from workers.analysis.dose_gathering import gather
from workers.analysis.drafts import Draft, drafts, withdrawals
from workers.analysis.lesions.labels import identify, with_retired
from workers.analysis.lesions.tracking import Sighting, Track
from workers.analysis.observations import Measurement, observe
from workers.analysis.plan_doses import VisitDoses, strays_of
from workers.analysis.radiomics import Region
from workers.analysis.result import Lesion, Result
from workers.analysis.stages import Stage, advance, has_sum
from workers.analysis.story import Story, missing_days
from workers.analysis.strays import Stray
from workers.analysis.visits.assembly import NotReady, Visit, assemble
from workers.analysis.visits.exams import Pending, exams_of
from workers.analysis.visits.inventory import take_inventory
from workers.analysis.visits.scans import Scans

DOSE_BYTES_KEPT = 400 * 2**20


@dataclass(frozen=True)
class Analysis:
    """`regions` are left for the second stage, which extracts their features. Run again at `deadline`."""

    result: Result
    identities: Sequence[Identity]
    drafts: Sequence[Draft]
    regions: Sequence[Region]
    scans: Scans
    waits: Sequence[str]
    unused: Sequence[str]
    deadline: datetime | None
    stages: Sequence[Stage]
    region_stages: Sequence[Stage]
    """The timeline of necrosis and oedema, which has no bearing on that of treatment in `stages`."""
    strays: Sequence[Stray]


@dataclass
class _Timeline:
    stages: list[Stage] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    measurements: dict[Sighting, Measurement] = field(default_factory=dict)


def analyse(case: Case, cache: Cache | None = None) -> Analysis:
    """The same case gives the same analysis, whatever the order of its files and whatever is cached."""
    run = Run(case, cache or Cache())
    inventory, scans = take_inventory(run), Scans(run)
    exams = exams_of(run, inventory)
    visits, pending = assemble(run, inventory, scans, exams)
    treatment = _Timeline(pending=[one for one in pending if not one.for_regions])
    regions = _Timeline(pending=[one for one in pending if one.for_regions])
    doses = gather(run, inventory, [visit for visit in visits if not visit.for_regions], treatment.pending)

    for visit in visits:
        _add(run, scans, regions if visit.for_regions else treatment, visit, doses.get(visit, VisitDoses()))
        loaded = [plan for one in doses.values() for plan in one.plans if "grids" in vars(plan)]
        if sum(grid.gy.nbytes for plan in loaded for grid in plan.grids) > DOSE_BYTES_KEPT:
            for plan in loaded:
                plan.release()

    identities = identify(case, treatment.tracks + regions.tracks)
    lesions: list[Lesion] = []
    due: list[Draft] = []
    for one in (one for one in (treatment, regions) if one.stages):
        story = Story(run, one.stages, one.tracks, one.measurements, one.pending, exams, identities)
        lesions += story.until(len(one.stages))[0]
        due += drafts(run, one.stages, one.pending, story)
    stages = sorted(treatment.stages + regions.stages, key=lambda stage: stage.visit.taken_at)
    time_points = tuple(stage.time_point for stage in stages)
    lesions.sort(key=lambda lesion: int(lesion.label[1:]))
    return Analysis(
        result=Result(case.patient_id, case.issuer, tuple(run.holds.values()), time_points, tuple(lesions)),
        identities=with_retired(case, list(identities.values())),
        drafts=[*due, *withdrawals(run, stages, treatment.pending + regions.pending)],
        regions=[r for one in (treatment.measurements | regions.measurements).values() for r in one.regions],
        scans=scans,
        waits=list(dict.fromkeys(run.waits)),
        unused=run.unused,
        deadline=run.deadline,
        stages=treatment.stages,
        region_stages=regions.stages,
        strays=run.strays,
    )


def _add(run: Run, scans: Scans, timeline: _Timeline, visit: Visit, doses: VisitDoses) -> None:
    """Track and measure a visit's lesions, or note that it is not ready."""
    stages, tracks = timeline.stages, timeline.tracks
    try:
        stages.append(advance(run, scans, stages, tracks, visit, doses))
    except NotReady as reason:
        timeline.pending.append(Pending(visit.day, reason.waiting, visit.key, visit.for_regions))
        return
    here = {track.sightings[-1]: track.kind for track in tracks if track.sightings[-1].visit is visit}
    targets = [sighting for sighting, kind in here.items() if sighting.outlines and kind == "metastasis"]
    past = [(stage.to_first, stage.treatment) for stage in stages]
    missing = missing_days(stages, timeline.pending, visit.day)
    gaps = [f"The visit of {day} is not analysed, and its dose may belong in the sum." for day in missing]
    gaps += [stray.reason for stray in strays_of(run, visit, has_sum(stages))]
    for sighting, kind in here.items():
        others = [other.solid for other in targets if other is not sighting]
        timeline.measurements[sighting] = observe(run, sighting, kind, others, past, gaps)
