"""A training run as independent units of work, which any process on any host can run in any order."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from models.pulsar.candidates import PAPER_MODELS, Candidate, candidates
from models.pulsar.cohort import Cohort, read_cohort
from models.pulsar.embedding import embed
from models.pulsar.paper_mode import run_paper
from models.pulsar.settings import Settings
from models.pulsar.validated_mode import FOLDS, best_permuted_aucs, cross_validate, outer_folds
from models.statistics.held_out import HeldOut
from models.training.units import BATCHES, Results, batch_permutations, count_units, pending_batches


@dataclass(frozen=True)
class Study:
    cohort: Cohort
    settings: Settings
    candidates: dict[str, Candidate]
    notes: tuple[str, ...]

    @classmethod
    def open(cls, table: Path, settings: Settings) -> Self:
        """Raises a ValueError of one line for a table that cannot be trained on."""
        cohort = read_cohort(table, settings.threshold)
        found, notes = candidates(cohort, settings.seed)
        study = cls(cohort, settings, found, (*cohort.notes, *notes))
        if settings.mode == "paper" and not study.paper_models:
            raise ValueError(f"{table.name} has no usable mr1__, mr2__, dose1__ or dose2__ column for paper mode.")
        return study

    @property
    def paper_models(self) -> list[str]:
        return [name for name in PAPER_MODELS if name in self.candidates and self.settings.mode != "validated"]

    @property
    def validated_models(self) -> list[str]:
        return list(self.candidates) if self.settings.mode != "paper" else []

    @property
    def contenders(self) -> list[str]:
        """The candidates that the gate chooses among."""
        return [name for name in self.validated_models if self.candidates[name].releasable]

    def pending(self, results: Results, ahead: int = len(BATCHES)) -> list[str]:
        """The units to run next, and none when the study is complete."""
        units = ["umap/efs"] if self.settings.umap and "efs" in self.candidates else []
        units += [f"paper/{name}" for name in reversed(self.paper_models)]
        units += [f"{kind}/{name}" for kind in ("five_fold", "three_fold", "fit") for name in self.validated_models]
        if (missing := [unit for unit in units if unit not in results]) or not self.contenders:
            return missing
        observed = max(self.held_out(results, name).auc for name in self.contenders)
        return pending_batches(results, observed, ahead)

    def progress(self, results: Results) -> tuple[int, int]:
        return count_units(results, self.pending(results), permutes=bool(self.contenders))

    def run(self, unit: str) -> Any:
        """One unit's result as JSON values. It depends on the table, the settings and the unit, and nothing else."""
        # A threaded BLAS would add in an order that depends on the host's cores.
        with threadpool_limits(1, user_api="blas"):
            return self._run(*unit.split("/"))

    def held_out(self, results: Results, name: str, folds: int = FOLDS) -> HeldOut:
        probabilities = np.array(results[f"{'five' if folds == FOLDS else 'three'}_fold/{name}"], dtype=float)
        dealt = outer_folds(self.cohort, folds, self.settings.seed, self.settings.repeats)
        return HeldOut(self.cohort.events, self.cohort.patients, dealt, probabilities)

    def _run(self, kind: str, subject: str) -> Any:
        cohort, seed, repeats = self.cohort, self.settings.seed, self.settings.repeats
        match kind:
            case "paper":
                run = run_paper(self.candidates[subject], cohort, seed, self.settings.paper_repeats)
                return run.model_dump(mode="json")
            case "five_fold" | "three_fold":
                folds = outer_folds(cohort, FOLDS if kind == "five_fold" else 3, seed, repeats)
                return cross_validate(self.candidates[subject], cohort, folds, [np.arange(len(cohort))])[0].tolist()
            case "fit":
                return self.candidates[subject].fit(cohort, seed).model_dump(mode="json")
            case "permutations":
                contenders = [self.candidates[name] for name in self.contenders]
                batch = batch_permutations(subject)
                return best_permuted_aucs(contenders, cohort, outer_folds(cohort, FOLDS, seed, repeats), seed, batch)
            case "umap":
                fit = self._run("paper", subject)["fit"] if self.paper_models else self._run("fit", subject)
                return embed(np.array(fit["values"]).T, seed).tolist() if fit["values"] else []
        raise ValueError(f"{kind}/{subject} is not a unit of this study.")
