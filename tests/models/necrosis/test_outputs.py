import json
import re
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf
import typer
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from models.necrosis.cards import model_file
from models.necrosis.findings import Findings
from models.necrosis.model_file import NetworkFile
from models.necrosis.risk import predict
from service.cli.models.train_necrosis import necrosis
from tests.support.cohorts.necrosis_cohorts import BLANKETS, simulate, write


def train(*arguments):
    app = typer.Typer()
    app.command()(necrosis)
    options = ["--repeats", "1", "--bootstraps", "20"]
    return CliRunner().invoke(app, [*map(str, arguments), *options], catch_exceptions=False)


def test_the_top_of_the_summary_is_validated_modes(trained, model):
    summary = trained.summary
    assert summary["released"] == "network" and summary["markov_blanket"] == BLANKETS["parents"]
    assert all(summary[key] == summary["validated"][key] for key in ("edges", "llr", "p_value", "idi", "nri", "auc"))
    assert summary["validated"]["aucs"]["null"] == 0.5 and summary["cohort"]["exclusions"] == {"no MR": 3}
    assert sorted(map(list, model.edges)) == sorted(summary["edges"])
    assert (model.card.task, model.card.validated_auc.value) == ("necrosis", summary["auc"])
    assert not NetworkFile.read(trained.report.with_name("paper-network.json")).card.released


def test_paper_modes_likelihood_ratio_and_idi_are_statsmodels(trained):
    cohort, paper = pd.DataFrame(simulate(0, 600)), trained.summary["paper"]
    for lobe in ("frontal", "temporal", "other"):
        cohort[f"lobe_{lobe}"] = cohort.lobe == lobe
    for name, cuts in trained.summary["cuts"].items():
        cohort[name] = sum(cohort[name] >= cut for cut in cuts)
    fit = smf.logit("necrosis ~ " + " + ".join(f"C({name})" for name in paper["markov_blanket"]), cohort).fit(disp=0)
    assert (paper["llr"], paper["p_value"]) == pytest.approx((fit.llr, fit.llr_pvalue), rel=1e-5, abs=0)
    assert paper["idi"] == pytest.approx(fit.predict(cohort).groupby(cohort.necrosis).mean().diff()[1], rel=1e-4)


def test_validated_figures_follow_from_the_held_out_risks(trained):
    table, summary = pd.read_csv(trained.report.with_name("predictions.csv")), trained.summary
    old, new = (log_loss(table.event, table[f"validated__{name}"], normalize=False) for name in ("null", "risk"))
    assert summary["llr"] == pytest.approx(2 * (old - new))
    moves = (table.validated__risk * 5 // 1 - table.validated__null * 5 // 1).clip(-1, 1)
    assert summary["nri"] == pytest.approx(moves.groupby(table.event).mean().diff()[1])


def test_another_order_of_results_gives_the_same_file(study, results, trained):
    again = dict(reversed(results.items())) | {"folds/validated": study.run("folds/validated")}
    assert model_file(Findings.of(study, again), "validated").to_bytes() == trained.released.read_bytes()
    assert study.progress({}) == (0, len(results)) and study.progress(results) == (len(results), len(results))


def test_the_report_stands_alone_and_names_no_patient(trained):
    page = trained.report.read_text()
    assert all(source.startswith(("data:", "#")) for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "S0001" not in page
    assert all(words in page for words in ("Synthetic cohort", "intracranial subgroup", "As published", "Table 2"))


def test_a_lone_variable_and_an_experts_edit_survive_a_run_and_stay_text(tmp_path):
    columns = {name: simulate(0, 60, "noise")[name] for name in ("patient_id", "necrosis")}
    columns["sex"] = ["F" if event else "M" for event in columns["necrosis"]]
    (tmp_path / "grades.csv").write_text(
        "parent,child,grade,note\nsex,necrosis,incidental,<b>odd</b>\nrace,sex,valid,\n"
    )
    result = train(write(columns, tmp_path / "c.csv"), "--out", tmp_path, "--mode", "paper", "--fractionation", "5x6")
    assert "No model is released" in result.stdout
    assert "&lt;b&gt;odd" in (tmp_path / "report.html").read_text()
    assert pd.read_csv(tmp_path / "grades.csv").grade.tolist() == ["incidental", "valid"]
    case = {"sex": "F", "meta__fractions": 5, "meta__dose_per_fraction_gy": 6}
    assert predict(NetworkFile.read(tmp_path / "paper-network.json"), case).group == "G5"


def test_the_rotterdam_example_finds_the_nodes(data, tmp_path):
    example = Path(__file__).parents[3] / "docs/examples/rotterdam.toml"
    result = train(data / "r-reference/rotterdam.csv", "--variables", example, "--out", tmp_path, "--mode", "validated")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert "Released" in result.stdout and "nodes" in summary["markov_blanket"]
    assert (summary["cohort"]["patients"], summary["cohort"]["events"]) == (2982, 1518)
    model = NetworkFile.read(tmp_path / "validated-network.json")
    assert model.card.task == "network"
    assert predict(model, {"nodes": 0}).high < predict(model, {"nodes": 12}).low
