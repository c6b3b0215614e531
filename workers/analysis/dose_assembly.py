"""Making one dose for a plan from its RT Doses: totals, fraction groups, beams or sessions."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from workers.analysis.case import Run
from workers.analysis.decisions import UseDose
from workers.analysis.holds import Choice, Code, choice, ignoring
from workers.analysis.plan_doses import INCOMPLETE, PlanDose, Source
from workers.analysis.visits.assembly import Visit, is_same_person
from workers.analysis.visits.inventory import Inventory
from workers.dicom.doses import Dose
from workers.dicom.plans import Plan

_SUMMATIONS = ("PLAN", "FRACTION", "FRACTION_SESSION", "BEAM", "BEAM_SESSION")
"""In order of preference."""


def assemble(run: Run, inventory: Inventory, visit: Visit, plan_uid: str, sources: list[Source]) -> PlanDose | str:
    """The plan's dose, or why there is none."""
    plan = inventory.plans.get(plan_uid)
    instances = [*(source.read.instance for source in sources), *([plan.instance] if plan else [])]

    def held(code: Code, source: Source, problem: str, *choices: Choice) -> str:
        uid = source.read.content.uid
        message = f"Dose {uid} of {visit.day} {problem}"
        return run.hold(code, uid, message, [*choices, ignoring("this dose", uid)], visit.key).message

    if any(instance.uid == plan_uid for instance in inventory.withheld):
        return "The plan is on hold."
    if not is_same_person(run, instances, [visit.scan.header.person]):
        return "The dose may be another person's."
    parts = _parts(plan.content if plan else None, sources)
    if not parts:
        if run.is_awaited(instances, f"Dose of {visit.day}: its plan and the doses of all its beams."):
            return INCOMPLETE
        summation = sources[0].read.content.summation or "unstated"
        problem = (
            f"is of type {summation}, and what is here does not make up exactly one plan. Send the plan's total dose."
        )
        take = choice("It is the plan's whole dose", "dose", dose=sources[0].read.content.uid)
        return held(Code.INCOMPLETE_DOSE, sources[0], problem, take)
    for source in (source for part in parts for source in part):
        dose = source.read.content
        if dose.units != "GY" and not source.gy_per_unit:
            scale = choice("Give the Gy that one unit stands for", "dose", dose=dose.uid, gy_per_unit=None)
            return held(Code.DOSE_UNITS, source, f"is in {dose.units or 'unstated'} units. Export it in Gy.", scale)
        if unreadable := run.cache.get("readable dose", source.key, source.problem):
            return held(Code.UNREADABLE, source, f"{unreadable}. Export it again.")

    first, rules = parts[0][0].read.content, visit.rules.dose
    decided = run.decisions.all(UseDose, dose=[source.read.content.uid for source in sources])
    ruling = next((one for one in reversed(decided) if one.is_ruling), None)
    exported_per_fraction = first.per_session or (first.from_gamma_knife and rules.gamma_knife_export == "per_fraction")
    per_session = bool(ruling and ruling.use == "per_fraction") or exported_per_fraction
    return PlanDose(plan, parts, per_session, not rules.boxes_hold_neighbours, ruling, run.cache)


def _parts(plan: Plan | None, sources: list[Source]) -> tuple[tuple[Source, ...], ...]:
    """The doses of the best kind that makes up the plan. Kinds are never mixed.

    A kind that a decision names comes first, then plans, fraction groups and beams, with totals before single sessions
    and, for protons, effective before physical dose.
    """
    kinds: dict[tuple[str, str], list[Source]] = defaultdict(list)
    for source in sources:
        kinds[source.read.content.summation, source.read.content.dose_type].append(source)

    def preference(kind: tuple[str, str]) -> tuple[bool, int, bool]:
        summation, dose_type = kind
        place = _SUMMATIONS.index(summation) if summation in _SUMMATIONS else len(_SUMMATIONS)
        return not any(source.decisions for source in kinds[kind]), place, dose_type != "EFFECTIVE"

    for kind in sorted(kinds, key=preference):
        same = kinds[kind]
        doses, decided = [source.read.content for source in same], [source for source in same if source.decisions]
        if _each_is_whole(plan, doses):
            # A decision picks among rivals on one lattice; boxes round other targets go with it.
            return tuple((source,) for source in sorted(same, key=lambda source: not source.decisions))
        if plan and _add_up_to(plan, doses):
            return (tuple(same),)
        if decided:
            return tuple((source,) for source in decided)
    return ()


def _each_is_whole(plan: Plan | None, doses: Sequence[Dose]) -> bool:
    one_group = (not plan or len(plan.groups) <= 1) and len({dose.group for dose in doses}) == 1
    return doses[0].summation == "PLAN" or (doses[0].summation in ("FRACTION", "FRACTION_SESSION") and one_group)


def _add_up_to(plan: Plan, doses: Sequence[Dose]) -> bool:
    """Whether doses of one kind hold every fraction group, or every beam, exactly once."""
    summation, groups = doses[0].summation, plan.groups
    if summation == "FRACTION":
        return Counter(dose.group for dose in doses) == Counter(group.number for group in groups)
    # Sessions of several fraction groups come in different numbers, so their sum stands for nothing.
    if summation != "BEAM" and (summation != "BEAM_SESSION" or len(groups) > 1):
        return False
    if not (all(dose.beams for dose in doses) and all(group.beams for group in groups)):
        return False
    sole = groups[0].number if len(groups) == 1 else None
    at_hand = Counter((sole if dose.group is None else dose.group, beam) for dose in doses for beam in dose.beams)
    return at_hand == Counter((group.number, beam) for group in groups for beam in group.beams)
