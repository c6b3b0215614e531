"""Whether `train pulsar` tells the truth about cohorts whose truth is known.

python -m benchmarks.pulsar_validity noise|copies|planted|volume [COHORTS]
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.pulsar_cohorts import Simulated, simulate
from models.files.model_file import ModelFile
from models.files.prediction import Prediction, predict
from models.pulsar.cards import model_file
from models.pulsar.findings import Findings
from models.pulsar.settings import Settings
from models.pulsar.study import Study
from models.training.units import run_units


def open_study(cohort: Simulated, settings: Settings) -> Study:
    with tempfile.TemporaryDirectory() as folder:
        return Study.open(cohort.write(Path(folder) / "cohort.csv"), settings)


def study_findings(cohort: Simulated, seed: int, repeats: int = Settings().repeats) -> Findings:
    study = open_study(cohort, Settings(mode="validated", seed=seed, repeats=repeats, umap=False))
    return Findings.of(study, run_units(study))


def efs_auc(study: Study) -> float:
    return study.held_out({"five_fold/efs": study.run("five_fold/efs")}, "efs").auc


def score_fresh(model: ModelFile, fresh: Simulated) -> tuple[float, float]:
    """The AUC of the model's predictions for these lesions, and the share that it withheld."""
    inputs = model.inputs
    results = [predict(model, {name: fresh.columns[name][row] for name in inputs}) for row in range(len(fresh.events))]
    scored = {row: result.probability for row, result in enumerate(results) if isinstance(result, Prediction)}
    return roc_auc_score(fresh.events[list(scored)], list(scored.values())), 1 - len(scored) / len(results)


def noise(cohorts: int = 20) -> None:
    validated, paper, released = [], [], 0
    for seed in range(cohorts):
        findings = study_findings(simulate(seed), seed)
        validated.append(findings.modes["validated"]["efs"].auc.value)
        paper.append(np.mean(findings.study.run("paper/efs")["five_fold"]["measures"]["auc"]))
        released += findings.released is not None
        print(f"seed {seed}: EFS {validated[-1]:.3f}, paper mode {paper[-1]:.3f}, released {findings.released}")
    print(f"mean EFS AUC {mean(validated):.3f}, in paper mode {mean(paper):.3f}; {released} of {cohorts} released")


def copies(cohorts: int = 20) -> None:
    aucs = [efs_auc(open_study(simulate(seed, near_copies=True), Settings(seed=seed))) for seed in range(cohorts)]
    print(f"mean EFS AUC {mean(aucs):.3f} over {cohorts} cohorts, from {min(aucs):.3f} to {max(aucs):.3f}")


def planted(cohorts: int = 10) -> None:
    released = covered = 0
    for seed in range(cohorts):
        findings = study_findings(simulate(seed, 138, "features"), seed)
        if findings.released is None:
            print(f"seed {seed}: nothing released")
            continue
        model = model_file(findings, "validated", findings.released)
        stated = findings.modes["validated"][findings.released].auc
        auc, withheld = score_fresh(model, simulate(seed, 1000, "features", fresh=True))
        released += 1
        covered += stated.low <= auc <= stated.high
        print(f"seed {seed}: {findings.released}, stated {stated}, fresh {auc:.3f}, withheld {withheld:.1%}")
    print(f"{released} of {cohorts} released; the fresh AUC was inside the stated interval in {covered}")


def volume(cohorts: int = 10) -> None:
    released = []
    for seed in range(cohorts):
        findings = study_findings(simulate(seed, 69, "volume"), seed)
        released.append(findings.released)
        print(f"seed {seed}: released {findings.released}, baseline {findings.auc('validated', 'baseline')}")
    print(f"the baseline was released in {released.count('baseline')} of {cohorts}, nothing in {released.count(None)}")


if __name__ == "__main__":
    {run.__name__: run for run in (noise, copies, planted, volume)}[sys.argv[1]](*map(int, sys.argv[2:]))
    print(f"{time.process_time():.0f} CPU-seconds")
