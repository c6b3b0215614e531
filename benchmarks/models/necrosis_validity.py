"""Whether `train necrosis` tells the truth about cohorts whose truth is known.

python -m benchmarks.models.necrosis_validity [noise|recovery|planted]...
"""

import sys
from statistics import mean

import numpy as np
from sklearn.metrics import roc_auc_score

from models.necrosis.cards import model_file
from models.necrosis.graph import markov_blanket
from models.necrosis.risk import Risk, predict
from models.necrosis.variables import NECROSIS
from models.settings import Mode
from tests.support.cohorts.necrosis_cohorts import BLANKETS, Kind, simulate
from tests.support.cohorts.necrosis_studies import against_tiers, findings_of, learned, open_study


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _head(*titles: str) -> None:
    print()
    _row(*titles)
    _row(*["---"] * len(titles))


def noise(cohorts: int = 20) -> None:
    runs = [findings_of(open_study(seed, 130, "noise")) for seed in range(cohorts)]
    _head(f"{cohorts} cohorts of noise", "Mean AUC", "p < 0.05", "Released")
    for mode in runs[0].modes:
        own = [run.modes[mode] for run in runs]
        released = sum(run.released is not None for run in runs) if mode == "validated" else "never"
        _row(mode, f"{mean(one.auc.value for one in own):.2f}", sum(one.gain.p_value < 0.05 for one in own), released)


def recovery(cohorts: int = 20) -> None:
    cases: list[tuple[Kind, Mode]] = [("parents", "validated"), ("parents", "paper"), ("child", "paper")]
    _head("Patients", "Network", "Mode", f"Exact blanket, of {cohorts}", "All its members", "Edges against the tiers")
    for patients in (2000, 130):
        for kind, mode in cases:
            graphs = [learned(seed, patients, kind, mode) for seed in range(cohorts)]
            blankets = [markov_blanket(graph, NECROSIS.outcome) for graph in graphs]
            exact, whole = blankets.count(BLANKETS[kind]), sum(set(BLANKETS[kind]) <= set(b) for b in blankets)
            _row(patients, kind, mode, exact, whole, sum(len(against_tiers(graph)) for graph in graphs))


def planted(cohorts: int = 5) -> None:
    _head("Seed", "Released", "Stated AUC", "AUC on 500 new patients", "True risk in the interval", "Withheld")
    for seed in range(cohorts):
        findings, fresh = findings_of(open_study(seed, 400, "parents")), simulate(1000 + seed, 500)
        model = model_file(findings, "validated")
        results = [predict(model, dict(zip(fresh, row, strict=True))) for row in zip(*fresh.values(), strict=True)]
        risks = {row: result for row, result in enumerate(results) if isinstance(result, Risk)}
        auc = roc_auc_score(fresh["necrosis"][list(risks)], [risk.probability for risk in risks.values()])
        covered = np.mean([risk.low <= fresh["true_risk"][row] <= risk.high for row, risk in risks.items()])
        withheld = len(results) - len(risks)
        _row(seed, model.card.released, model.card.validated_auc, f"{auc:.2f}", f"{covered:.0%}", withheld)


def main(*names: str) -> None:
    parts = {"noise": noise, "recovery": recovery, "planted": planted}
    for name in names or parts:
        parts[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
