"""Whether a plan's dose can be believed: it agrees with itself, and it hits its targets."""

import numpy as np

from workers.analysis.holds import Code, choice
from workers.analysis.lesions.tracking import Sighting
from workers.analysis.treatment import Delivery, Review


def is_credible(review: Review, delivery: Delivery, has_unplaced_lesion: bool) -> bool:
    """Holds a dose that is not. One that a decision has ruled on is taken as it is."""
    if delivery.dose.ruling:
        return True
    if disputed := next((s for s in review.targets if s in delivery.means_gy and _grids_disagree(delivery, s)), None):
        choices = [choice(f"Use dose {uid}", "dose", dose=uid) for uid in delivery.dose.uids]
        problem = f'two doses of {delivery.dose.name} disagree on "{disputed.name}". Say which is right.'
        review.hold(Code.CONFLICTING_DOSES, [delivery], problem, choices)
        return False
    named = [s for s in review.metastases if s in delivery.prescriptions_gy and s in delivery.means_gy]
    missed = [sighting for sighting in named if sighting not in delivery.treats]
    if not missed and not delivery.treats and has_unplaced_lesion:
        review.doubt([], f"The target of {delivery.dose.name} may be a lesion that is on hold.")
        return False
    if missed or (review.metastases and not delivery.treats):
        _hold_miss(review, delivery, missed)
        return False
    return True


def _grids_disagree(delivery: Delivery, sighting: Sighting) -> bool:
    (voxel_mm3, best), *others = delivery.dose.dvhs(sighting.solid)
    for other_mm3, other in others:
        # A coarse grid blunts a small target's dose.
        tolerance = 0.02 if np.isclose(voxel_mm3, other_mm3, rtol=0.05) else 0.2
        if other.is_whole and abs(other.mean_gy - best.mean_gy) > tolerance * best.mean_gy + 0.05:
            return True
    return False


def _hold_miss(review: Review, delivery: Delivery, missed: list[Sighting]) -> None:
    dose, means_gy, fractions = delivery.dose, delivery.means_gy, delivery.dose.fractions or 1
    as_is, per_fraction = dose.choices("It is right as it is"), dose.choices("It is one fraction's", "per_fraction")
    shares = [means_gy[s] * fractions / (delivery.prescriptions_gy[s] or np.inf) for s in missed]
    if missed and fractions > 1 and not dose.per_session and all(0.8 <= share <= 2 for share in shares):
        problem = f"the dose of {dose.name} is near its prescription divided by {fractions}. Is it one fraction's?"
        review.hold(Code.PER_FRACTION_DOSE, [delivery], problem, [per_fraction, as_is, *dose.ignoring()])
        return
    if missed:
        problem = f'gives its target "{missed[0].name}" a mean of only {means_gy[missed[0]]:.3g} Gy'
    elif means_gy:
        problem = f"treats no lesion: its highest mean is {max(means_gy.values()):.3g} Gy"
    else:
        problem = "treats no lesion: its grid reaches none"
    problem = f"{dose.name} {problem}. Check that dose and contours belong together."
    review.hold(Code.DOSE_MISSES_TARGET, [delivery], problem, [*dose.ignoring(), as_is, per_fraction])
