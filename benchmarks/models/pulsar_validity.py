"""Whether `train pulsar` tells the truth about cohorts whose truth is known.

python -m benchmarks.models.pulsar_validity noise|copies|planted|volume [COHORTS]
"""

import sys
import time
from statistics import mean

import numpy as np

from models.pulsar.cards import model_file
from models.pulsar.settings import Settings
from tests.support.cohorts.pulsar_cohorts import simulate
from tests.support.cohorts.pulsar_studies import efs_auc, open_study, score_fresh, study_findings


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
