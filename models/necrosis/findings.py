"""Everything that a finished study found."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from models.arrays import Flags, Floats
from models.necrosis import published
from models.necrosis.grades import GradedEdge, graded
from models.necrosis.learning.procedure import Sample
from models.necrosis.learning.structure import Structure
from models.necrosis.learning.validation import MODELS, indicators, logistic_risks
from models.necrosis.risk import GROUP_CUTOFFS, GROUPS
from models.necrosis.study import Study
from models.settings import Mode
from models.statistics.comparison import integrated_discrimination, likelihood_ratio, net_reclassification
from models.statistics.estimate import Estimate
from models.statistics.gate import Check, Verdict, judge
from models.statistics.held_out import HeldOut
from models.statistics.resampling import patient_bootstrap
from models.statistics.wording import verdict_in_words
from models.training.units import Results, null_aucs

NETWORK = "network"


@dataclass(frozen=True)
class Gain:
    """What a model's risks add to the prevalence."""

    events: Flags
    null: Floats
    risks: Floats
    llr: float
    p_value: float

    @classmethod
    def fitted(cls, sample: Sample, blanket: list[str]) -> Self:
        """The paper's: a logistic model of the blanket, judged on the patients who chose it."""
        events = sample.events
        null = np.full(len(events), events.mean())
        risks = logistic_risks(sample, blanket, sample.codes, penalised=False)
        design = np.column_stack([np.ones(len(events)), indicators(sample, blanket, sample.codes)])
        test = likelihood_ratio(events, null, risks, int(np.linalg.matrix_rank(design)) - 1)
        return cls(events, null, risks, test.statistic, test.p_value if blanket else 1.0)

    @classmethod
    def held_out(cls, null: HeldOut, network: HeldOut, p_value: float) -> Self:
        """From the first repeat, as an average over repeats would be an ensemble that no patient is scored by.

        A held-out likelihood ratio follows no chi-squared law, so the p-value has to be the permutation test's.
        """
        events, old, new = network.events, null.scores[0], network.scores[0]
        return cls(events, old, new, likelihood_ratio(events, old, new, 1).statistic, p_value)

    @property
    def idi(self) -> Estimate:
        return integrated_discrimination(self.events, self.null, self.risks)

    @property
    def nri(self) -> Estimate:
        return net_reclassification(self.events, self.null, self.risks, GROUP_CUTOFFS)

    def reclassification(self, had_event: bool) -> list[list[int]]:
        """Patients by their group under the null model, then by their new group."""
        old, new = (np.digitize(risks[self.events == had_event], GROUP_CUTOFFS) for risks in (self.null, self.risks))
        return [[int(np.sum((old == a) & (new == b))) for b in range(len(GROUPS))] for a in range(len(GROUPS))]


@dataclass(frozen=True)
class Subgroup:
    value: str
    patients: int
    events: int
    structure: Structure | None
    """None when the subgroup is too small."""


@dataclass(frozen=True)
class Evaluation:
    structure: Structure
    held_out: dict[str, HeldOut]
    aucs: dict[str, Estimate]
    auc: Estimate
    """The blanket's logistic model in paper mode, as published. In validated mode, the network that is released."""
    gain: Gain
    subgroups: tuple[Subgroup, ...]


@dataclass(frozen=True)
class Findings:
    study: Study
    modes: dict[Mode, Evaluation]
    verdict: Verdict | None

    @classmethod
    def of(cls, study: Study, results: Results) -> Self:
        if pending := study.pending(results):
            raise ValueError(f"The study is not complete: {pending[0]} has not been run.")
        events = study.cohort.events
        bootstrap = patient_bootstrap(np.arange(len(events)), study.settings.seed)
        modes, verdict = {}, None
        for mode in study.settings.modes:
            structure = Structure.model_validate(results[f"structure/{mode}"])
            held_out = {name: study.held_out(results, mode, name) for name in MODELS}
            aucs = {name: Estimate.from_draws(each.auc, each.auc_draws(bootstrap)) for name, each in held_out.items()}
            if mode == "paper":
                auc, gain = aucs["blanket"], Gain.fitted(study.everyone, structure.blanket)
            else:
                verdict = _gate(held_out[NETWORK], null_aucs(results), bootstrap, structure)
                auc, gain = (
                    aucs[NETWORK],
                    Gain.held_out(held_out["null"], held_out[NETWORK], verdict.permutation.p_value),
                )
            subgroups = []
            for position, (value, rows) in enumerate(study.subgroups.items()):
                found = results.get(f"structure/{mode}/{position}")
                learned = Structure.model_validate(found) if found else None
                subgroups.append(Subgroup(value, len(rows), int(events[rows].sum()), learned))
            modes[mode] = Evaluation(structure, held_out, aucs, auc, gain, tuple(subgroups))
        return cls(study, modes, verdict)

    @property
    def released(self) -> str | None:
        return self.verdict.released if self.verdict else None

    @property
    def leading(self) -> Mode:
        return "validated" if "validated" in self.modes else "paper"

    @cached_property
    def comparable(self) -> bool:
        """Whether the published network has this study's outcome and any of its variables."""
        nodes = {node for edge in published.EDGES for node in edge.edge}
        return self.study.cohort.variables.is_necrosis and not nodes.isdisjoint(self.study.everyone.names[:-1])

    def graded(self, structure: Structure) -> list[GradedEdge]:
        return graded(structure.edges, [*(published.EDGES if self.comparable else ()), *self.study.settings.grades])

    def in_words(self) -> tuple[str, str]:
        """A headline, and the reason for it."""
        if self.verdict is not None:
            auc = f"The validated AUC is {self.modes['validated'].auc}."
            if self.released:
                return "Released: the network.", f"{auc} It beats both chance and the prevalence alone."
            if not self.modes["validated"].structure.blanket:
                return "No model is released.", f"The network links no variable to the outcome. {auc}"
        return verdict_in_words(
            self.verdict, {NETWORK: "the network"}, lambda _: self.modes["validated"].auc, NETWORK, ""
        )


def _gate(network: HeldOut, null: list[float], bootstrap: Floats, structure: Structure) -> Verdict:
    # The prevalence gives a whole fold one risk, so its AUC is exactly the 0.5 that the interval has to clear.
    verdict = judge({NETWORK: network}, NETWORK, null, bootstrap)
    size = len(structure.blanket)
    linked = Check(NETWORK, "Does the final network link anything to the outcome?", size > 0, f"{size} in the blanket")
    return replace(verdict, released=verdict.released if size else None, checks=(*verdict.checks, linked))
