"""Short forms of `benchmarks/models/pulsar_validity.py`, with fewer features and repeats."""

from dataclasses import replace

import numpy as np
import pytest

from models.files.model_file import ModelFile
from models.pulsar.settings import Settings
from models.pulsar.validated_mode import cross_validate, outer_folds
from models.statistics.resampling import exchange_patients
from models.training.units import null_aucs
from tests.support.cohorts.pulsar_cohorts import simulate
from tests.support.cohorts.pulsar_studies import efs_auc, open_study, score_fresh, study_findings


def altered(cohort, rows, names):
    random, columns = np.random.default_rng(1), dict(cohort.columns)
    for name in names:
        columns[name] = np.where(rows, columns[name] * random.uniform(0.2, 5, len(rows)), columns[name])
    return replace(cohort, columns=columns)


@pytest.mark.parametrize("name", ["efs", "elastic_net", "baseline", "signature"])
def test_a_prediction_depends_on_no_outcome_and_no_other_lesion_of_its_fold(study, name):
    folds, rows = outer_folds(study.cohort, 5, 0, 1), np.arange(len(study.cohort))
    tested = folds[0] == 0
    watched = tested & (rows % 2 == 0)
    changed = altered(altered(study.cohort, tested, ["volume_followup_mm3"]), tested & ~watched, study.cohort.columns)
    before, after = (cross_validate(study.candidates[name], c, folds, [rows])[0, 0] for c in (study.cohort, changed))
    assert before[watched].tolist() == after[watched].tolist()
    assert before[~tested].tolist() != after[~tested].tolist()


def test_a_permutation_is_the_whole_procedure_run_on_the_exchanged_outcomes(study, results):
    cohort, source = study.cohort, exchange_patients(study.cohort.patients, 0, 4)
    follow_up = cohort.columns["volume_pre_mm3"] * (1 + cohort.change[source])
    exchanged = replace(study, cohort=replace(cohort, columns=cohort.columns | {"volume_followup_mm3": follow_up}))
    afresh = {f"five_fold/{name}": exchanged.run(f"five_fold/{name}") for name in study.contenders}
    assert null_aucs(results)[4] == max(exchanged.held_out(afresh, name).auc for name in study.contenders)


@pytest.mark.parametrize("near_copies", [False, True])
def test_noise_scores_as_chance(near_copies):
    cohorts = (simulate(seed, features=60, near_copies=near_copies) for seed in range(20))
    aucs = [efs_auc(open_study(cohort, Settings(seed=seed, repeats=2))) for seed, cohort in enumerate(cohorts)]
    assert 0.43 <= np.mean(aucs) <= 0.57


def test_noise_seldom_releases_a_model():
    findings = [study_findings(simulate(seed, features=60), seed, repeats=1) for seed in range(5)]
    assert sum(found.released is not None for found in findings) <= 1


def test_paper_mode_flatters_noise_of_the_papers_shape():
    run = open_study(simulate(0), Settings(paper_repeats=10)).run("paper/efs")
    assert np.mean(run["five_fold"]["measures"]["auc"]) > 0.75


def test_a_planted_signal_is_released_and_holds_on_fresh_lesions(trained):
    model = ModelFile.read(trained.released)
    fresh = simulate(0, 1000, "features", features=80, fresh=True)
    ranges = {name: known for name, known in model.card.ranges.items() if not name.startswith("meta__")}
    model = model.model_copy(update={"card": model.card.model_copy(update={"ranges": ranges, "categories": {}})})
    auc, withheld = score_fresh(model, fresh)
    assert model.card.name in {"delta_mr", "efs", "elastic_net"}
    assert model.card.validated_auc.low <= auc <= model.card.validated_auc.high
    assert withheld < 0.03


def test_the_baseline_is_released_when_only_volume_carries_signal():
    assert study_findings(simulate(0, 138, "volume", features=20), 0, repeats=1).released == "baseline"


def test_a_signal_in_the_second_dose_is_reported_and_never_released():
    cohort = simulate(0, features=20)
    cohort.columns["dose2__f000"] = cohort.columns["volume_followup_mm3"] / cohort.columns["volume_pre_mm3"]
    findings = study_findings(cohort, 0, repeats=1)
    assert findings.auc("validated", "dose2").value > 0.95
    assert findings.released is None
    for name in findings.study.contenders:
        assert not any("dose2" in column for column in findings.study.candidates[name].columns)
