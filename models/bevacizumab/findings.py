"""What a completed study found, in each mode."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from models.arrays import Indices
from models.bevacizumab.columns import SetName
from models.bevacizumab.evaluation import Evaluation
from models.bevacizumab.fitting.fit import Fit
from models.bevacizumab.fitting.procedure import BASELINE, TITLES
from models.bevacizumab.study import Study
from models.settings import Mode
from models.statistics.estimate import Estimate
from models.statistics.gate import Verdict, judge
from models.statistics.resampling import patient_bootstrap
from models.statistics.wording import verdict_in_words
from models.training.units import Results, null_aucs

BASELINE_WORDS = "the clinical baseline"


@dataclass(frozen=True)
class ModeResult:
    """One mode. In validated mode no lesion's outputs come from a model that saw its patient."""

    fit: Fit
    sets: dict[SetName, Evaluation]
    everyone: Evaluation
    compared: Evaluation
    """Where the predictors are compared: on everyone in paper mode, else on lesions of one kind of test."""
    compared_on: str

    @classmethod
    def of(cls, study: Study, results: Results, mode: Mode) -> Self:
        cohort, fit, validated = study.cohort, Fit.model_validate(results[f"fit/{mode}"]), mode == "validated"
        outputs = {name: np.array(values) for name, values in fit.outputs.items()}
        held_out = {name: study.held_out(results, name) for name in outputs} if validated else {}
        for name, one in held_out.items():
            outputs[name][cohort.training] = one.scores.mean(axis=0)

        def on(rows: Indices, training: bool = False) -> Evaluation:
            own = {name: values[rows] for name, values in outputs.items()}
            seen = training and not validated, held_out if training and validated else None
            return Evaluation(cohort.events[rows], cohort.patients[rows], own, study.settings.seed, validated, *seen)

        sets = {name: on(rows, name == "training") for name, rows in cohort.sets.items()}
        everyone, others = on(np.arange(len(cohort))), on(np.arange(len(cohort.training), len(cohort)))
        if not validated:
            return cls(fit, sets, everyone, everyone, "all lesions")
        if others.has_both_outcomes:
            return cls(fit, sets, everyone, others, "the validation sets")
        return cls(fit, sets, everyone, sets["training"], "the cross-validated training set")


@dataclass(frozen=True)
class Findings:
    study: Study
    modes: dict[Mode, ModeResult]
    verdict: Verdict | None

    @classmethod
    def of(cls, study: Study, results: Results) -> Self:
        if waiting := study.pending(results):
            raise ValueError(f"Training is not complete: {waiting[0]} has not been run.")
        verdict = None
        if study.validates:
            bootstrap = patient_bootstrap(study.cohort.patients[study.cohort.training], study.settings.seed)
            contenders = {name: study.held_out(results, name) for name in TITLES}
            verdict = judge(contenders, BASELINE, null_aucs(results), bootstrap)
        return cls(study, {mode: ModeResult.of(study, results, mode) for mode in study.settings.modes}, verdict)

    @property
    def released(self) -> str | None:
        return self.verdict.released if self.verdict else None

    @property
    def leading(self) -> ModeResult:
        """Validated mode's, if it was run."""
        return self.modes[self.study.settings.modes[-1]]

    def training_auc(self, mode: Mode, name: str) -> Estimate | None:
        return self.modes[mode].sets["training"].auc(name) if mode in self.modes else None

    def in_words(self) -> tuple[str, str]:
        """A headline, and the reason for it."""
        auc = partial(self.training_auc, "validated")
        headline, reason = verdict_in_words(self.verdict, TITLES, auc, BASELINE, BASELINE_WORDS)
        for name, evaluation in list(self.leading.sets.items())[1:] if self.released else ():
            if found := evaluation.auc(self.released or ""):
                doubt = ", which does not confirm it" if found.low <= 0.5 else ""
                reason += f" On the {name} validation set it is {found}{doubt}."
        return headline, reason
