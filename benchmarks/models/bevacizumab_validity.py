"""Whether the bevacizumab procedure finds a real signal, and refuses noise.

python -m benchmarks.models.bevacizumab_validity PATH/Dong2022.csv.gz
"""

import sys
from pathlib import Path

import numpy as np

from models.bevacizumab.fitting.procedure import MODEL
from models.bevacizumab.settings import Settings
from models.settings import MODES
from tests.support.cohorts.bevacizumab_cohorts import simulate
from tests.support.cohorts.bevacizumab_studies import dong_aucs, findings_of
from tests.support.cohorts.dong import load

SPLITS, NOISE_COHORTS = 10, 20


def main() -> None:
    data = load(Path(sys.argv[1]))
    print("| Dong2022 split | Paper mode | Validated mode | scikit-learn |\n|---|---|---|---|")
    for seed in range(SPLITS):
        print(f"| {seed} | " + " | ".join(f"{auc:.3f}" for auc in dong_aucs(*data, seed).values()) + " |")
    runs = [findings_of(simulate(seed), Settings(seed=seed)) for seed in range(NOISE_COHORTS)]
    paper, validated = (np.mean([run.modes[mode].sets["training"].auc(MODEL).value for run in runs]) for mode in MODES)
    print("\n| Noise cohorts | Released | Mean training AUC, paper mode | Validated |\n|---|---|---|---|")
    print(f"| {NOISE_COHORTS} | {sum(bool(run.released) for run in runs)} | {paper:.2f} | {validated:.2f} |")


if __name__ == "__main__":
    main()
