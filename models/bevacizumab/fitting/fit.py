"""The procedure's result on the whole training set, as JSON values."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from models.arrays import Floats
from models.bevacizumab.cohort import Cohort
from models.bevacizumab.fitting.procedure import CLINICAL, MODEL, SCORE, TITLES, Fitted, Procedure
from models.files.model_file import Logistic, Standardised, Term
from models.records import Record
from models.settings import Mode
from models.statistics.estimate import Estimate
from models.statistics.regression import fit_logistic, side_by_side, variance_inflation
from models.statistics.resampling import patient_bootstrap

REPLICATES = 200
SCORE_STEP = 0.1
"""The paper's odds ratio for the score, 1.410, is its weight of 3.436 over this step."""


class Effect(Record):
    """One weight of a logistic regression, in its variable's own unit."""

    predictor: str
    name: str
    per: str
    """The step that the odds ratio is for."""
    coefficient: float
    odds_ratio: Estimate
    p_value: float
    """By likelihood ratio, for the whole predictor."""
    vif: float
    separated: bool


class Formula(Record):
    """A model in the terms of a model file."""

    terms: tuple[Term, ...]
    output: Logistic
    separated: bool


class Fit(Record):
    weights: dict[str, float]
    """The signature, for features scaled from 0 to 1 on the training set."""
    score_intercept: float
    cutoff: float
    penalties: tuple[float, ...]
    deviances: tuple[float, ...]
    path: tuple[tuple[float, ...], ...]
    """For each feature that ever entered, its weight per SD at each penalty down to the chosen one."""
    univariable: tuple[Effect, ...]
    multivariable: tuple[Effect, ...]
    intercept: float
    clinical: tuple[str, ...]
    """The predictors of the combined clinical model."""
    formulas: dict[str, Formula]
    outputs: dict[str, tuple[float, ...]]
    """The procedure's outputs for every lesion of every set."""


def fit_training_set(cohort: Cohort, mode: Mode, seed: int) -> Fit:
    procedure = Procedure(cohort, cohort.training, np.arange(len(cohort)), mode, seed)
    fitted = procedure.fit(cohort.events[cohort.training])
    signature, path = fitted.signature, np.array(fitted.signature.path).T[:-1]
    chosen = np.flatnonzero(signature.coefficients[:-1])
    weights, z = signature.coefficients[chosen], procedure.seen_features[chosen]
    return Fit(
        weights=dict(zip([cohort.features[at] for at in chosen], weights * np.ptp(z, axis=1), strict=True)),
        score_intercept=signature.coefficients[-1] + weights @ z.min(axis=1),
        cutoff=fitted.cutoff,
        penalties=signature.penalties.tolist(),
        deviances=signature.deviances.tolist(),
        path=path[path.any(axis=1)].tolist(),
        univariable=tuple(e for name, p in fitted.screen.items() for e in _effects(cohort, fitted, {name: p})),
        multivariable=tuple(_effects(cohort, fitted, fitted.selected)),
        intercept=fitted.regression(fitted.inputs(MODEL)).coefficients[-1],
        clinical=tuple(fitted.inputs(CLINICAL)),
        formulas={model: _formula(cohort, fitted, fitted.inputs(model), seed) for model in TITLES},
        outputs={name: values.tolist() for name, values in fitted.outputs().items()},
    )


def _effects(cohort: Cohort, fitted: Fitted, p_values: dict[str, float]) -> Iterator[Effect]:
    steps = {SCORE: [("Radiomics score", f"{SCORE_STEP}", SCORE_STEP)]}
    for predictor in cohort.predictors:
        per = f"against {predictor.categories[0]}" if predictor.categories else "1"
        steps[predictor.column] = [
            (predictor.term_name(reading), *(("doubling", math.log(2)) if reading.log else (per, 1.0)))
            for reading in predictor.readings
        ]
    regression = fitted.regression(list(p_values))
    inflation = variance_inflation(regression)
    weighed = [(column, *row) for column in p_values for row in steps[column]]
    for at, (column, name, per, step) in enumerate(weighed):
        yield Effect(
            predictor=column,
            name=name,
            per=per,
            coefficient=regression.coefficients[at],
            odds_ratio=regression.odds_ratio(at, step),
            p_value=p_values[column],
            vif=inflation[at],
            separated=regression.separated,
        )


def _formula(cohort: Cohort, fitted: Fitted, names: Sequence[str], seed: int) -> Formula:
    """The score is a weighted sum of features, so the model is one weighted sum of features and clinical values."""
    signature, scaler, events = fitted.signature.coefficients, fitted.procedure.scaler, fitted.events
    variables = side_by_side(fitted.predictors, names, len(events))
    # Each term, the variable whose coefficient weighs it, and the factor between the two.
    parts: list[tuple[str, Standardised, int, float]] = []
    centres = [signature[-1]] if SCORE in names else []
    for at in np.flatnonzero(signature[:-1]) if SCORE in names else ():
        feature = Standardised(column=cohort.features[at], mean=scaler.mean_[at], sd=scaler.scale_[at])
        parts.append((feature.column, feature, 0, signature[at]))
    for predictor in (predictor for predictor in cohort.predictors if predictor.column in names):
        for reading in predictor.readings:
            values = variables[:, len(centres)]
            standardised = Standardised(**reading.model_dump(), mean=values.mean(), sd=values.std())
            parts.append((predictor.term_name(reading), standardised, len(centres), standardised.sd))
            centres.append(standardised.mean)

    def flattened(coefficients: Floats) -> list[float]:
        weights = [coefficients[at] * factor for *_, at, factor in parts]
        return [*weights, coefficients[-1] + coefficients[:-1] @ np.array(centres)]

    draws = patient_bootstrap(cohort.patients[cohort.training], seed, REPLICATES).astype(int)
    samples = (np.repeat(np.arange(len(events)), draw) for draw in draws)
    replicates = [flattened(fit_logistic(variables[rows], events[rows]).coefficients) for rows in samples]
    regression = fitted.regression(names)
    *weights, intercept = flattened(regression.coefficients)
    terms = (Term(name=name, weight=w, reading=z) for (name, z, *_), w in zip(parts, weights, strict=True))
    output = Logistic(intercept=intercept, replicates=tuple(map(tuple, replicates)))
    return Formula(terms=tuple(terms), output=output, separated=regression.separated)
