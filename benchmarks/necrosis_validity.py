"""Whether `train necrosis` tells the truth about cohorts whose truth is known.

python -m benchmarks.necrosis_validity [noise|recovery|planted]...
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.necrosis_cohorts import BLANKETS, Kind, simulate, write
from models.necrosis.cards import model_file
from models.necrosis.findings import Findings
from models.necrosis.graph import Edge, markov_blanket
from models.necrosis.network import edges_of
from models.necrosis.risk import Risk, predict
from models.necrosis.settings import Settings
from models.necrosis.study import Study
from models.necrosis.variables import NECROSIS
from models.settings import Mode
from models.training.units import run_units


def open_study(seed: int, patients: int, kind: Kind, repeats: int = Settings().repeats) -> Study:
    """Without subgroups and with few bootstraps, as neither bears on a blanket, an AUC or the gate."""
    variables = NECROSIS.model_copy(update={"subgroups": None})
    settings = Settings(seed=seed, repeats=repeats, bootstraps=20, variables=variables)
    with tempfile.TemporaryDirectory() as folder:
        return Study.open(write(simulate(seed, patients, kind), Path(folder) / "cohort.csv"), settings)


def findings_of(study: Study) -> Findings:
    return Findings.of(study, run_units(study))


def learned(seed: int, patients: int, kind: Kind, mode: Mode) -> list[Edge]:
    sample = open_study(seed, patients, kind).everyone
    return edges_of(sample.learn(mode), sample.names)


def against_tiers(edges: list[Edge]) -> list[Edge]:
    tier = {node: NECROSIS.tiers.index(each.tier) for each in NECROSIS.variables for node in each.node_titles}
    return [edge for edge in edges if NECROSIS.outcome not in edge and tier[edge[0]] > tier[edge[1]]]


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
