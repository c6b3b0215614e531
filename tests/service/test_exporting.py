from types import SimpleNamespace

import pytest

from service.actions.cohorts import write_cohort
from workers.assessments.cohorts import real_or_phantoms, scorable, trained_on
from workers.assessments.interface import CohortTable
from workers.assessments.pulsar import cohort

PHANTOM, REAL = SimpleNamespace(issuer="deltaomics-phantom"), SimpleNamespace(issuer="")


def test_phantoms_make_a_cohort_only_alone():
    assert real_or_phantoms([PHANTOM]) == ([PHANTOM], True)
    assert real_or_phantoms([PHANTOM, REAL]) == ([REAL], False)


def test_phantoms_never_score_a_real_model():
    assert scorable([PHANTOM], synthetic=False) == []
    assert scorable([PHANTOM], synthetic=True) == [PHANTOM]


@pytest.mark.parametrize(
    ("at_site", "in_table"), [("AB 12", "ab12"), ("0012", "12"), ("A^B", "A^B^HOSPITAL"), ("A", "A^HOSPITAL")]
)
def test_a_training_patient_is_known_however_the_table_spelt_the_id(at_site, in_table):
    patients = [SimpleNamespace(patient_id=at_site, pseudonym="seen"), SimpleNamespace(patient_id="7", pseudonym="new")]
    assert trained_on([in_table], patients) == {"seen"}


def test_the_order_of_a_table_says_nothing_of_the_ids_behind_its_pseudonyms(tmp_path, monkeypatch):
    table = CohortTable(["patient_id", "lesion_id"], [["b", "L2"], ["b", "L10"], ["a", "L1"]], False, {})
    monkeypatch.setattr(cohort, "cohort_rows", lambda site: table)
    write_cohort(None, "pulsar", tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split()[1:] == ["a,L1", "b,L2", "b,L10"]
