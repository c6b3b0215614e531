"""Nested validation within the training set: the whole procedure, without the patients that it is tested on."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from models.arrays import Flags, Floats, Indices
from models.bevacizumab.cohort import Cohort
from models.bevacizumab.fitting.procedure import SIGNATURE, TITLES, Procedure
from models.bevacizumab.settings import Settings
from models.statistics.held_out import HeldOut
from models.statistics.resampling import exchange_patients, grouped_folds, splits

FOLDS = 5


def outer_folds(cohort: Cohort, settings: Settings) -> Indices:
    """Repeats by training lesions."""
    patients = cohort.patients[cohort.training]
    return np.array([grouped_folds(patients, FOLDS, settings.seed, repeat) for repeat in range(settings.repeats)])


def cross_validate(cohort: Cohort, settings: Settings) -> dict[str, Floats]:
    """Each of the procedure's outputs, as repeats by training lesions."""
    outputs: dict[str, Floats] = defaultdict(lambda: np.empty((settings.repeats, len(cohort.training))))
    for repeat, train, test, procedure in _procedures(cohort, settings):
        fitted = procedure.fit(cohort.events[train])
        for name, values in fitted.outputs().items():
            outputs[name][repeat, test] = values
        # A fold's intercept falls as its test lesions' response rate rises, which would bias the pooled scores.
        outputs[SIGNATURE][repeat, test] += _log_odds(cohort.events[cohort.training]) - _log_odds(fitted.events)
    return dict(outputs)


def best_permuted_aucs(cohort: Cohort, settings: Settings, permutations: range) -> list[float]:
    """For each permutation of the outcomes, the better of the model's and the baseline's AUCs."""
    patients, folds = cohort.patients[cohort.training], outer_folds(cohort, settings)
    shuffles = [cohort.events[exchange_patients(patients, settings.seed, number)] for number in permutations]
    log_odds = np.empty((len(shuffles), len(TITLES), *folds.shape))
    for repeat, train, test, procedure in _procedures(cohort, settings):
        for events, scores in zip(shuffles, log_odds, strict=True):
            fitted = procedure.fit(events[train])
            scores[:, repeat, test] = [fitted.log_odds(model) for model in TITLES]
    return [
        max(HeldOut(events, patients, folds, scores).auc for scores in models)
        for events, models in zip(shuffles, log_odds, strict=True)
    ]


def _log_odds(events: Flags) -> float:
    """Finite even where the test fold took every lesion of one outcome."""
    return float(logit(np.clip(events.sum(), 0.5, len(events) - 0.5) / len(events)))


def _procedures(cohort: Cohort, settings: Settings) -> Iterator[tuple[int, Indices, Indices, Procedure]]:
    # The training lesions come first in a cohort, so a position among them is also a row.
    for repeat, fold in enumerate(outer_folds(cohort, settings)):
        for train, test in splits(fold):
            yield repeat, train, test, Procedure(cohort, train, test, "validated", settings.seed)
