"""The paper's steps, from raw columns to a model. They see the lesions that they are given to learn from, only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.preprocessing import StandardScaler

from models.arrays import Flags, Floats, Indices
from models.bevacizumab.cohort import Cohort
from models.bevacizumab.columns import INTERVALS, VOLUME
from models.bevacizumab.fitting.signature import PENALTIES, Lasso, Signature
from models.settings import Mode
from models.statistics.discrimination import youden_cutoff
from models.statistics.regression import Regression, eliminate_backward, fit_logistic, side_by_side
from models.statistics.resampling import grouped_folds

ENTRY_LEVEL, STAY_LEVEL = 0.1, 0.05
INNER_FOLDS: dict[Mode, int] = {"paper": 10, "validated": 5}
PATIENCE: dict[Mode, int] = {"paper": PENALTIES, "validated": 5}

SCORE = "flair__"
"""The radiomics score among the predictors. No clinical column can have this name."""
SIGNATURE, MARGIN, MODEL, BASELINE, CLINICAL = "signature", "margin", "model", "baseline", "clinical"
TITLES = {MODEL: "Radiomics model", BASELINE: "Clinical baseline"}
"""The models that get a file, and that the gate chooses between."""


def alone(column: str) -> str:
    """Names the model of one clinical predictor."""
    return f"alone/{column}"


class Procedure:
    """All that needs no outcome, done once: the scaling, the filling of gaps and the inner folds."""

    def __init__(self, cohort: Cohort, seen: Indices, unseen: Indices, mode: Mode, seed: int) -> None:
        self.mode = mode
        raw = np.array([cohort.columns[name] for name in cohort.features]).T
        # glmnet standardises whatever it is given, so the paper's min-max scale changes only a weight's unit.
        self.scaler = StandardScaler().fit(raw[seen])
        self.seen_features, self.unseen_features = (
            np.ascontiguousarray(np.nan_to_num(self.scaler.transform(raw[rows])).T) for rows in (seen, unseen)
        )
        self.seen: dict[str, Floats] = {}
        self.unseen: dict[str, Floats] = {}
        for predictor in cohort.predictors:
            values = np.array([reading.transformed(cohort.columns) for reading in predictor.readings]).T
            filled = np.where(np.isnan(values), np.nan_to_num(np.nanmean(values[seen], axis=0)), values)
            self.seen[predictor.column], self.unseen[predictor.column] = filled[seen], filled[unseen]
        dealt = np.arange(len(seen)) if mode == "paper" else cohort.patients[seen]
        folds = grouped_folds(dealt, INNER_FOLDS[mode], seed)
        self._lasso = Lasso(self.seen_features, folds, PATIENCE[mode], same_prior=mode == "validated")

    def fit(self, events: Flags) -> "Fitted":
        return Fitted(self, events, self._lasso.fit(events))


@dataclass(frozen=True)
class Fitted:
    procedure: Procedure
    events: Flags
    signature: Signature

    @cached_property
    def predictors(self) -> dict[str, Floats]:
        """The paper weighs the score of the very lesions that chose its features, and so overrates it.

        Validated mode weighs their held-out scores instead (pre-validation: Tibshirani and Efron, 2002).
        """
        procedure, signature = self.procedure, self.signature
        score = signature.score(procedure.seen_features) if procedure.mode == "paper" else signature.unseen_scores
        return ({SCORE: score[:, None]} if signature.coefficients[:-1].any() else {}) | procedure.seen

    @cached_property
    def cutoff(self) -> float:
        if SCORE not in self.predictors:
            return float(self.signature.coefficients[-1])
        return youden_cutoff(self.events, self.predictors[SCORE][:, 0])

    @cached_property
    def univariable(self) -> dict[str, Regression]:
        return {name: self.regression([name]) for name in self.predictors}

    @cached_property
    def screen(self) -> dict[str, float]:
        """Each predictor's p-value on its own."""
        empty = self.regression([])
        return {name: regression.p_against(empty) for name, regression in self.univariable.items()}

    @cached_property
    def selected(self) -> dict[str, float]:
        """The model's predictors, each with its p-value given the others."""
        entered = {name: self.predictors[name] for name, p in self.screen.items() if p < ENTRY_LEVEL}
        selected = eliminate_backward(entered, self.events, STAY_LEVEL)
        # A score that runs backwards on held-out lesions is noise, not a signature to be turned round.
        if SCORE in selected and self.regression(list(selected)).coefficients[0] < 0:
            del entered[SCORE]
            return eliminate_backward(entered, self.events, STAY_LEVEL)
        return selected

    def inputs(self, model: str) -> list[str]:
        intervals = [name for name in INTERVALS if name in self.predictors]
        if model == BASELINE:
            return intervals + [VOLUME] * (VOLUME in self.predictors)
        if model == CLINICAL:
            return [name for name in self.selected if name != SCORE] or intervals
        return list(self.selected) if model == MODEL else [model.removeprefix(alone(""))]

    def regression(self, names: Sequence[str]) -> Regression:
        return fit_logistic(side_by_side(self.predictors, names, len(self.events)), self.events)

    def log_odds(self, model: str) -> Floats:
        """For the unseen lesions."""
        names, unseen = self.inputs(model), self._unseen
        return self.regression(names).log_odds(side_by_side(unseen, names, len(unseen[SCORE])))

    def outputs(self) -> Mapping[str, Floats]:
        """The unseen lesions' scores, their margins over the cut-off, and their log-odds under every model."""
        score = self._unseen[SCORE][:, 0]
        models = (MODEL, BASELINE, CLINICAL, *map(alone, self.procedure.seen))
        return {SIGNATURE: score, MARGIN: score - self.cutoff} | {model: self.log_odds(model) for model in models}

    @cached_property
    def _unseen(self) -> dict[str, Floats]:
        return {SCORE: self.signature.score(self.procedure.unseen_features)[:, None]} | self.procedure.unseen
