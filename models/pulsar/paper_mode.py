"""The publication's protocol, which is optimistic.

Features are voted for across every split and then tested on those same splits, scaling sees the whole cohort, and
one patient's lesions fall on both sides of a split.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.model_selection import RepeatedStratifiedKFold

from models.arrays import Flags, Floats, Indices
from models.pulsar.candidates import Candidate, Fitted
from models.pulsar.cohort import Cohort
from models.pulsar.estimators import KEEP, PlattSvm, Shortlist, elect
from models.records import Record
from models.statistics.discrimination import auc, cutoff_measures, true_positive_rates

ROC_GRID = np.linspace(0, 1, 101)


class Tested(Record):
    measures: dict[str, tuple[float, ...]]
    """Each measure in each split."""
    roc: tuple[float, ...]
    probabilities: tuple[float, ...]
    """Each lesion's Platt score as a test case, averaged over the repeats."""
    called: tuple[bool, ...]
    """Each lesion's side of the SVM's boundary as a test case, in the first repeat."""


class PaperRun(Record):
    fit: Fitted
    five_fold: Tested
    three_fold: Tested


def run_paper(candidate: Candidate, cohort: Cohort, seed: int, repeats: int) -> PaperRun:
    features: Floats = candidate.standardiser().fit_transform(candidate.raw(cohort))
    elected, votes = vote(features, cohort, seed, repeats)
    fixed = replace(candidate, variables=tuple(candidate.variables[i] for i in elected), estimator=PlattSvm(seed=seed))
    five_fold, three_fold = (_test(features[:, elected], cohort.events, folds, seed, repeats) for folds in (5, 3))
    fit = fixed.fit(cohort, seed).model_copy(update={"votes": tuple(votes.tolist())})
    return PaperRun(fit=fit, five_fold=five_fold, three_fold=three_fold)


def vote(features: Floats, cohort: Cohort, seed: int, repeats: int) -> tuple[Indices, Floats]:
    events, change = cohort.events, cohort.change
    training = (train for train, _ in stratified_splits(events, 5, seed, repeats))
    shortlists = (Shortlist().fit(features[train], events[train], change[train]) for train in training)
    return elect(shortlists, features.shape[1], KEEP)


def stratified_splits(events: Flags, folds: int, seed: int, repeats: int) -> list[tuple[Indices, Indices]]:
    return list(RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=seed).split(events, events))


def _test(features: Floats, events: Flags, folds: int, seed: int, repeats: int) -> Tested:
    measures, curves = [], []
    probabilities, called = np.zeros((repeats, len(events))), np.zeros((repeats, len(events)), dtype=bool)
    for index, (train, test) in enumerate(stratified_splits(events, folds, seed, repeats)):
        model = PlattSvm(seed=seed).fit(features[train], events[train])
        *weights, intercept = model.svm_for(np.arange(len(train)))
        margins = features[test] @ weights + intercept
        probabilities[index // folds, test] = expit(model.log_odds(features[test]))
        called[index // folds, test] = margins > 0
        at_boundary = cutoff_measures(events[test], (margins > 0).astype(float), np.ones((1, len(test))))
        measures.append({"auc": auc(events[test], margins)} | {name: one[0] for name, one in at_boundary.items()})
        curves.append(true_positive_rates(events[test], margins, ROC_GRID))
    return Tested(
        measures={name: [split[name] for split in measures] for name in measures[0]},
        roc=np.mean(curves, axis=0).tolist(),
        probabilities=probabilities.mean(axis=0).tolist(),
        called=called[0].tolist(),
    )
