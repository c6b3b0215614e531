"""The models that a cohort's columns allow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from models.arrays import Floats
from models.files.model_file import Logistic as LogisticOutput
from models.files.model_file import Standardised, Term
from models.pulsar import signature
from models.pulsar.cohort import Cohort
from models.pulsar.columns import DELTAS, DERIVED, Derived, present, reading, variable
from models.pulsar.estimators import (
    ElasticNet,
    FixedScore,
    LinearClassifier,
    Logistic,
    PlattSvm,
    Shortlist,
    Standardiser,
)
from models.records import Record
from models.statistics.resampling import patient_bootstrap
from models.tables.lesions import is_constant
from models.tables.table import column_key

BASELINE = "baseline"
BLOCKS = ("mr1", "mr2", "delta_mr", "dose1", "dose2", "delta_dose")
PAPER_MODELS = (*BLOCKS, "efs")
TIMELY_BLOCKS = ("mr1", "mr2", "delta_mr", "dose1")
"""What exists at the intra-treatment MR, when the prediction is due."""
TITLES = {
    "mr1": "1st radiomics",
    "mr2": "2nd radiomics",
    "delta_mr": "Delta radiomics",
    "dose1": "1st dosiomics",
    "dose2": "2nd dosiomics",
    "delta_dose": "Delta dosiomics",
    "efs": "Ensemble (EFS)",
    BASELINE: "Volume baseline",
    "elastic_net": "Volume + elastic net",
    "signature": "Published signature",
}
MIN_ICC = 0.75
REPLICATES = 200


class Fitted(Record):
    """A candidate fitted to the whole cohort."""

    terms: tuple[Term, ...]
    output: LogisticOutput
    svm_weights: tuple[float, ...] | None
    votes: tuple[float, ...] | None
    values: tuple[tuple[float, ...], ...]
    """Terms by lesions."""
    probabilities: tuple[float, ...]


@dataclass(frozen=True)
class Candidate:
    name: str
    variables: tuple[Derived, ...]
    estimator: LinearClassifier

    @property
    def releasable(self) -> bool:
        return self.name in TIMELY_BLOCKS or self.name not in BLOCKS

    @cached_property
    def columns(self) -> dict[str, int]:
        """The cohort's columns that the standardiser takes, and their positions."""
        names = dict.fromkeys(column for wanted in self.variables for column in wanted.columns)
        return {name: position for position, name in enumerate(names)}

    def standardiser(self) -> Standardiser:
        return Standardiser(
            [self.columns[wanted.column] for wanted in self.variables],
            [self.columns[wanted.minus] if wanted.minus else -1 for wanted in self.variables],
        )

    def raw(self, cohort: Cohort) -> Floats:
        return cohort.matrix(list(self.columns))

    def fit(self, cohort: Cohort, seed: int) -> Fitted:
        raw = self.raw(cohort)
        standardiser = self.standardiser().fit(raw)
        features, rows = standardiser.transform(raw), np.arange(len(cohort))
        model = clone(self.estimator).fit(features, cohort.events, cohort.patients, cohort.change)

        def standardised(column: str) -> Standardised:
            at = self.columns[column]
            return Standardised(**reading(column).model_dump(), mean=standardiser.mean_[at], sd=standardiser.sd_[at])

        samples = (np.repeat(rows, draw.astype(int)) for draw in patient_bootstrap(cohort.patients, seed, REPLICATES))
        replicates = np.array([model.coefficients_for(sample) for sample in samples])
        *weights, intercept = model.coefficients_
        return Fitted(
            terms=tuple(self.variables[at].term(w, standardised) for at, w in zip(model.chosen_, weights, strict=True)),
            output=LogisticOutput(intercept=intercept, replicates=replicates.tolist()),
            svm_weights=model.svm_for(rows)[:-1].tolist() if isinstance(model, PlattSvm) else None,
            votes=getattr(model, "votes_", None),
            values=features[:, model.chosen_].T.tolist(),
            probabilities=expit(model.log_odds(features)).tolist(),
        )


def candidates(cohort: Cohort, seed: int) -> tuple[dict[str, Candidate], list[str]]:
    """The candidates by name, and a sentence for each model or step that the table does not allow."""
    blocks = {block: _block(block, cohort) for block in BLOCKS}
    timely = tuple(wanted for block in TIMELY_BLOCKS for wanted in blocks[block])
    blocks["efs"] = timely if all(blocks[block] for block in TIMELY_BLOCKS) else ()
    found = [Candidate(name, block, PlattSvm(Shortlist(), seed=seed)) for name, block in blocks.items() if block]

    notes = []
    if absent := [name for name, block in blocks.items() if not block]:
        notes.append(f"Not trained, for lack of their columns: {', '.join(absent)}.")

    volumes = _varying_volumes(cohort)
    found.append(baseline := Candidate(BASELINE, volumes, Logistic()))
    if stable := _stable(timely, cohort):
        estimator = ElasticNet(unpenalised=len(volumes), seed=seed)
        found.append(replace(baseline, name="elastic_net", variables=volumes + stable, estimator=estimator))
    if cohort.provenance.icc:
        notes.append(
            f"Left out of the elastic net as unstable under contour perturbation (ICC below {MIN_ICC}): "
            f"{len(timely) - len(stable):,} of {len(timely):,} features."
        )
    elif timely:
        notes.append("The table came with no ICCs, so no feature was dropped as unstable.")

    published = present(signature.WEIGHTS, cohort.columns)
    if len(published) == len(signature.WEIGHTS):
        found.append(Candidate("signature", published, FixedScore(tuple(signature.WEIGHTS.values()))))
    else:
        notes.append(f"The published signature was not tested: {len(published)} of its 9 paper__ features are usable.")
    return {candidate.name: candidate for candidate in found}, notes


def _block(block: str, cohort: Cohort) -> tuple[Derived, ...]:
    prefix = DELTAS.get(block, (block,))[0] + "__"
    features = (name.removeprefix(prefix) for name in cohort.columns if name.startswith(prefix))
    return present((variable(block, feature) for feature in features), cohort.columns)


def _varying_volumes(cohort: Cohort) -> tuple[Derived, ...]:
    constant = is_constant(cohort.matrix(list(DERIVED)))
    if constant.all():
        raise ValueError("Every lesion has the same pre-treatment and intra-treatment volumes. Check those columns.")
    return tuple(Derived(name, name) for name, same in zip(DERIVED, constant, strict=True) if not same)


def _stable(variables: tuple[Derived, ...], cohort: Cohort) -> tuple[Derived, ...]:
    """An unknown ICC drops nothing. The second MR takes the first's when it has none of its own."""
    icc = {column_key(name): value for name, value in cohort.provenance.icc.items() if value is not None}

    def unstable(column: str) -> bool:
        key = column_key(column)
        return icc.get(key, icc.get(key.replace("mr2__", "mr1__", 1), 1.0)) < MIN_ICC

    return tuple(wanted for wanted in variables if not any(map(unstable, wanted.columns)))
