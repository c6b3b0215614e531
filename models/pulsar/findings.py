"""What a completed study found: each model's measures in each mode, their comparisons, and the verdict."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy.stats import ttest_ind

from models.arrays import Flags, Floats
from models.pulsar.candidates import BASELINE, PAPER_MODELS, Fitted
from models.pulsar.paper_mode import ROC_GRID, PaperRun
from models.pulsar.study import Study
from models.settings import Mode
from models.statistics.calibration import Calibration, calibration
from models.statistics.discrimination import cutoff_measures
from models.statistics.estimate import Estimate
from models.statistics.gate import Verdict, judge
from models.statistics.held_out import HeldOut
from models.statistics.resampling import bootstrap_p_value, patient_bootstrap, splits
from models.training.units import Results, null_aucs

MEASURES = ("auc", "sensitivity", "specificity", "accuracy", "precision", "f1")


@dataclass(frozen=True)
class Evaluation:
    """One model in one mode."""

    fit: Fitted
    splits: int
    measures: dict[str, Estimate]
    samples: dict[str, Floats]
    """What each interval rests on: the splits' values in paper mode, bootstrap draws in validated mode."""
    three_fold_auc: Estimate
    roc: Floats
    probabilities: Floats
    """Each lesion's probability as a test case, averaged over the repeats."""
    called: Flags
    """Whether each lesion was called an event as a test case, in the first repeat."""
    calibration: Calibration

    @property
    def auc(self) -> Estimate:
        return self.measures["auc"]


@dataclass(frozen=True)
class Findings:
    study: Study
    modes: dict[Mode, dict[str, Evaluation]]
    """Only the modes that have a model."""
    verdict: Verdict | None
    embedding: Floats | None

    @classmethod
    def of(cls, study: Study, results: Results) -> Self:
        if waiting := study.pending(results):
            raise ValueError(f"Training is not complete: {waiting[0]} has not been run.")
        bootstrap = patient_bootstrap(study.cohort.patients, study.settings.seed)
        modes: dict[Mode, dict[str, Evaluation]] = {
            "paper": {name: _paper(study, results, name) for name in study.paper_models},
            "validated": {name: _validated(study, results, name, bootstrap) for name in study.validated_models},
        }
        contenders = {name: study.held_out(results, name) for name in study.contenders}
        return cls(
            study=study,
            modes={mode: models for mode, models in modes.items() if models},
            verdict=judge(contenders, BASELINE, null_aucs(results), bootstrap) if contenders else None,
            embedding=np.array(results["umap/efs"], dtype=float) if results.get("umap/efs") else None,
        )

    @property
    def released(self) -> str | None:
        return self.verdict.released if self.verdict else None

    def auc(self, mode: Mode, name: str) -> Estimate | None:
        evaluation = self.modes.get(mode, {}).get(name)
        return evaluation.auc if evaluation else None

    @property
    def optimism(self) -> dict[str, float]:
        """How much higher each model's AUC was in paper mode."""
        paper, validated = self.modes.get("paper", {}), self.modes.get("validated", {})
        return {name: paper[name].auc.value - validated[name].auc.value for name in paper if name in validated}

    def pairwise(self, mode: Mode) -> dict[tuple[str, str], dict[str, float]]:
        """Uncorrected p-values for each pair of the paper's models: Welch's test, or the paired patient bootstrap."""
        models = self.modes[mode]
        test = _welch if mode == "paper" else lambda first, second: bootstrap_p_value(first - second)
        return {
            (one, other): {name: test(models[one].samples[name], models[other].samples[name]) for name in MEASURES}
            for one, other in combinations([name for name in PAPER_MODELS if name in models], 2)
        }


def _paper(study: Study, results: Results, name: str) -> Evaluation:
    def mean(values: Floats) -> Estimate:
        estimate = Estimate.from_error(values.mean(), values.std(ddof=1) / np.sqrt(len(values)))
        return Estimate(estimate.value, max(estimate.low, 0.0), min(estimate.high, 1.0))

    run = PaperRun.model_validate(results[f"paper/{name}"])
    samples = {measure: np.array(run.five_fold.measures[measure]) for measure in MEASURES}
    probabilities = np.array(run.five_fold.probabilities)
    return Evaluation(
        fit=run.fit,
        splits=len(samples["auc"]),
        measures={measure: mean(values) for measure, values in samples.items()},
        samples=samples,
        three_fold_auc=mean(np.array(run.three_fold.measures["auc"])),
        roc=np.array(run.five_fold.roc),
        probabilities=probabilities,
        called=np.array(run.five_fold.called),
        calibration=calibration(study.cohort.events, probabilities),
    )


def _validated(study: Study, results: Results, name: str, bootstrap: Floats) -> Evaluation:
    five, three = study.held_out(results, name), study.held_out(results, name, folds=3)
    called, probabilities = _above_training_rate(five), five.scores.mean(axis=0)
    observed = cutoff_measures(five.events, called.mean(axis=0), np.ones((1, len(five.events))))
    values = {"auc": five.auc} | {measure: value[0] for measure, value in observed.items()}
    samples = {"auc": five.auc_draws(bootstrap)} | cutoff_measures(five.events, called.mean(axis=0), bootstrap)
    return Evaluation(
        fit=Fitted.model_validate(results[f"fit/{name}"]),
        splits=sum(len(set(fold)) for fold in five.folds),
        measures={measure: Estimate.from_draws(values[measure], samples[measure]) for measure in MEASURES},
        samples=samples,
        three_fold_auc=Estimate.from_draws(three.auc, three.auc_draws(bootstrap)),
        roc=five.roc(ROC_GRID),
        probabilities=probabilities,
        called=called[0],
        calibration=calibration(five.events, probabilities),
    )


def _above_training_rate(held_out: HeldOut) -> Flags:
    """The cut-off that balanced class weights amount to, and one that no test lesion helped to choose."""
    rates = np.empty_like(held_out.scores)
    for repeat, fold in enumerate(held_out.folds):
        for train, test in splits(fold):
            rates[repeat, test] = held_out.events[train].mean()
    return held_out.scores > rates


def _welch(first: Floats, second: Floats) -> float:
    if np.ptp(first) == np.ptp(second) == 0:
        return float(first[0] == second[0])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss")  # one model scored the same in every split
        return float(ttest_ind(first, second, equal_var=False).pvalue)
