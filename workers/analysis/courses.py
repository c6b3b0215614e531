"""From a visit's plans to each lesion's courses: which plans count, and how many of their fractions were delivered."""

from collections.abc import Sequence

from store.rules import Schedule
from workers.analysis.bare_plans import is_copy, left_without_dose
from workers.analysis.case import Run
from workers.analysis.dose_checks import is_credible
from workers.analysis.holds import Code, choice
from workers.analysis.lesions.episodes import courses_before
from workers.analysis.lesions.tracking import Course, Sighting, Track
from workers.analysis.plan_doses import BarePlan, VisitDoses, is_dose_awaited
from workers.analysis.rival_plans import is_another_course, without_copies, without_rivals
from workers.analysis.strays import Stray
from workers.analysis.targets import judge, prescriptions
from workers.analysis.treatment import CONVENTIONAL_FRACTIONS, Delivery, Review, Treatment
from workers.analysis.visits.assembly import Visit


def treat(
    run: Run,
    visit: Visit,
    doses: VisitDoses,
    tracks: Sequence[Track],
    earlier: Sequence[Delivery],
    has_unplaced_lesion: bool,
) -> Treatment:
    """Settle a visit's plans against its lesions and the earlier visits' plans, and give each sighting its courses."""
    review = Review(run, visit, tracks, doses.doubt)
    judged = [judge(review, dose) for dose in doses.plans]
    plans = without_copies(review, judged)
    unused = [plan for plan in plans if (decision := review.counted(plan)) and not decision.delivered]
    review.treatment.notes += [f"No fraction of {plan.dose.name} was delivered." for plan in unused]
    plans = without_rivals(review, [plan for plan in plans if plan not in unused])
    plans = [plan for plan in plans if is_credible(review, plan, has_unplaced_lesion)]
    plans = [plan for plan in plans if is_another_course(review, plan, earlier)]
    reached = {sighting for plan in plans for sighting in plan.treats}
    for plan in sorted(plans, key=lambda plan: (plan.dose.is_further_course, str(plan.dose.planned_at))):
        # A target whose box was not exported was treated all the same.
        unseen = plan.prescriptions_gy.keys() - plan.means_gy.keys() - reached
        _deliver(review, plan, [s for s in review.metastases if s in plan.treats or s in unseen])
    plans += unused
    for sighting in review.targets:
        if doses.doubt and not sighting.courses:
            review.treatment.doubts.setdefault(sighting, doses.doubt)
        names_others = any(plan.prescriptions_gy and sighting not in plan.prescriptions_gy for plan in plans)
        is_judged = names_others or any(sighting in plan.means_gy for plan in plans)
        sighting.dose_known = is_judged and sighting not in review.treatment.doubts
    for sighting in review.tracks:
        unmatched = sighting.state == "held" and not sighting.outlines and bool(doses.plans or doses.doubt)
        if (sighting in review.treatment.doubts or unmatched) and not sighting.courses:
            _assume_course(review, sighting)
    # A dose that waits or is held may be the very one that a plan lacks.
    for bare in () if doses.doubt else doses.bare:
        _miss_dose(review, bare, judged)
    return review.treatment


def fractions_delivered(planned: int, given: Sequence[int], schedule: Schedule) -> int | None:
    """How much of a plan is delivered after courses of `given` pulses. None if it fits no course nor the schedule."""
    whole = sum(schedule.pulses)
    if planned == whole:
        has_course_left = len(given) < len(schedule.pulses) or len(schedule.pulses) == 1
        return schedule.pulses_of(len(given)) if has_course_left else None
    return planned if planned in (1, *schedule.pulses, whole - sum(given)) else None


def _pulses_given(review: Review, sighting: Sighting) -> list[int]:
    earlier = courses_before(review.tracks[sighting], review.schedule, review.run.decisions)
    return earlier + [course.pulses for course in sighting.courses]


def _deliver(review: Review, plan: Delivery, treated: Sequence[Sighting]) -> None:
    """Count a plan's fractions as a decision, the plan or the schedule gives them."""
    dose, schedule, treatment = plan.dose, review.schedule, review.treatment
    given = max((_pulses_given(review, sighting) for sighting in treated), key=len, default=[])
    decision = review.counted(plan)
    stated = (decision and decision.planned) or dose.fractions
    planned = stated or (sum(schedule.pulses) if schedule.plan_covers == "schedule" else schedule.pulses_of(len(given)))
    if not stated and decision and decision.delivered > planned and not dose.per_session:
        _ask_planned(review, plan, decision.delivered)
        return
    if not stated and plan.treats and not treated:
        review.doubt([], "The conventional plan's fractions are unknown.")
    elif not stated:
        treatment.notes.append(f"No plan gives the fractions of {dose.name}, so the schedule's {planned} are assumed.")

    delivered: int | None
    if decision or not treated or _is_conventional(plan, treated):
        delivered = decision.delivered if decision else planned
    else:
        delivered = fractions_delivered(planned, given, schedule) if _group_count(plan) < 2 else None
    if delivered is None:
        _ask_fractions(review, plan, planned)
        return
    if delivered != planned:
        treatment.notes.append(f"{delivered} of the {planned} fractions of {dose.name} are taken as delivered.")
    plan.to_total = planned if dose.per_session else plan.to_total
    plan.fractions, plan.factor = delivered, plan.to_total * delivered / planned
    treatment.deliveries.append(plan)
    for sighting in treated:
        sighting.courses.append(_course(planned, delivered, schedule))


def _course(planned: int, delivered: int, schedule: Schedule) -> Course:
    return Course(delivered, staged=delivered < sum(schedule.pulses) and (planned > 1 or schedule.pulses[0] == 1))


def _miss_dose(review: Review, bare: BarePlan, dosed: Sequence[Delivery]) -> None:
    """The sums from here on lack the plan, and its lesions keep the roles that its dose would give them."""
    plan, schedule = bare.read.content, review.schedule
    named = list(prescriptions(review, plan, bare.to_scan))
    lacking = left_without_dose(review, plan, named or review.targets, dosed)
    if (review.targets and not lacking) or (not named and any(is_copy(other, plan) for other in dosed)):
        return
    stray = Stray(plan.uid, review.visit.day, is_dose_awaited(review.run, bare.read), is_plan=True, is_placed=True)
    review.run.strays.append(stray)
    for sighting in (one for one in lacking if bare.is_among_doses and (named or not one.courses)):
        review.treatment.doubts.setdefault(sighting, stray.reason)
        sighting.dose_known = False
        if sighting.courses or sighting not in review.metastases:
            continue
        planned = plan.fractions if named else None
        if planned and (delivered := fractions_delivered(planned, _pulses_given(review, sighting), schedule)):
            sighting.courses.append(_course(planned, delivered, schedule))
        else:
            _assume_course(review, sighting)


def _is_conventional(plan: Delivery, treated: Sequence[Sighting]) -> bool:
    """The schedule says nothing of a long course to tumours that each have a CTV, nor of its boost."""
    in_ctv = all(any(wider.kind == "ctv" for one in s.outlines for wider in one.within) for s in treated)
    is_boost = all(any(course.pulses >= CONVENTIONAL_FRACTIONS for course in s.courses) for s in treated)
    return in_ctv and ((plan.dose.fractions or 0) >= CONVENTIONAL_FRACTIONS or is_boost) and _group_count(plan) == 1


def _ask_fractions(review: Review, plan: Delivery, planned: int) -> None:
    dose, pulses = plan.dose, " then ".join(map(str, review.schedule.pulses))
    choices = [
        choice(f"All {planned} were delivered", "fractions", dose=dose.uids[0], delivered=planned),
        choice("Give the number delivered", "fractions", dose=dose.uids[0], delivered=None),
        dose.never_given("None was delivered"),
    ]
    problem = f"{dose.name} has {planned} fractions, and the schedule is {pulses}. How many were delivered?"
    if _group_count(plan) > 1:
        choices.append(choice("Each lesion had one fraction", "fractions", dose=dose.uids[0], delivered=1, planned=1))
        problem = f"{dose.name} has {planned} fractions in {_group_count(plan)} groups. How many did each lesion get?"
    review.hold(Code.FRACTIONS, [plan], problem, choices)


def _ask_planned(review: Review, plan: Delivery, delivered: int) -> None:
    """Against the schedule's fewer fractions, the dose would be scaled up on a guess."""
    dose = plan.dose
    fields = {"dose": dose.uids[0], "delivered": delivered}
    choices = [
        choice(f"The dose stands for those {delivered}", "fractions", **fields, planned=delivered),
        choice("Give the number planned", "fractions", **fields, planned=None),
    ]
    problem = f"{delivered} fractions of {dose.name} were delivered, and no plan says how many its dose is for."
    review.hold(Code.FRACTIONS, [plan], problem, choices)


def _group_count(plan: Delivery) -> int:
    """Fraction groups may follow one another, or each serve a lesion of its own. A plan does not say which."""
    return len(plan.dose.plan.content.groups) if plan.dose.plan else 0


def _assume_course(review: Review, sighting: Sighting) -> None:
    """A lesion whose dose is in doubt keeps the roles that the schedule would give it."""
    given = _pulses_given(review, sighting)
    is_first = bool(sighting.outlines) and not any(earlier.courses for earlier in review.tracks[sighting].sightings)
    if is_first or 0 < sum(given) < sum(review.schedule.pulses):
        sighting.courses.append(Course(review.schedule.pulses_of(len(given)), staged=True))
