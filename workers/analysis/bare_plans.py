"""Approved plans whose dose is not here. They were probably given, unless another plan stands for them."""

from collections.abc import Sequence

from workers.analysis.lesions.tracking import Sighting
from workers.analysis.treatment import Delivery, Review
from workers.dicom.plans import Plan


def left_without_dose(
    review: Review, plan: Plan, aims: Sequence[Sighting], dosed: Sequence[Delivery]
) -> list[Sighting]:
    """Those of the plan's lesions for which no copy or replacement of it has a dose."""
    stand_ins = [other for other in dosed if _stands_for(review, other, plan)]
    return [sighting for sighting in aims if not any(sighting in other.aims_at for other in stand_ins)]


def is_copy(other: Delivery, plan: Plan) -> bool:
    def facts(one: Plan) -> tuple[object, ...]:
        targets = [(target.name, target.prescription_gy) for target in one.targets]
        return one.label, one.planned_at and one.planned_at.date(), one.fractions, targets

    return other.dose.plan is not None and facts(other.dose.plan.content) == facts(plan)


def _stands_for(review: Review, other: Delivery, plan: Plan) -> bool:
    """A dose that names no plan at hand may well be this one's: anonymisers break such references."""
    if other.dose.plan is None or is_copy(other, plan):
        return True
    rival = other.dose.plan.content
    if not rival.approved or rival.uid in plan.predecessors:
        return False
    if not (rival.planned_at and plan.planned_at):
        return plan.uid in rival.predecessors
    is_later = plan.uid in rival.predecessors or rival.planned_at >= plan.planned_at
    return is_later and (rival.planned_at.date() - plan.planned_at.date()).days < review.schedule.further_course_days
