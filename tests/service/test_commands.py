"""What every command owes its user: quick help, and one line for a failure."""

import json
import subprocess
import sys

import pytest

from service.phantom import encoding
from service.phantom.anatomy import PhantomLesion
from service.phantom.patient import PhantomVisit
from service.plurals import counted, share
from tests.support.sites import call, run


def loaded_by(modules):
    script = f"import sys, {modules}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_imports_nothing_heavy():
    assert not loaded_by("service.cli.main") & {"numpy", "pydicom", "sqlalchemy", "celery", "pydantic", "SimpleITK"}


def test_the_registry_and_the_prospective_scores_of_assessments_import_no_imaging():
    loaded = loaded_by(
        "service.actions.registry, workers.assessments.necrosis.cohort, workers.assessments.bevacizumab.cohort"
    )
    assert not loaded & {"SimpleITK", "numba", "pydicom", "scipy.stats", "sklearn"}


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ("[dicom]\nprot = 104", "Wrong setting dicom.prot: there is no such setting."),
        ("[dicom]\nport = 0", "Wrong setting dicom.port: Input should be greater than or equal to 1."),
        ('[dicom]\naddress = "0.0.0.0"', "listens on loopback until dicom.senders lists who may send"),
        ('[rules.names]\nlesion = ["GTV("]', "is not a regular expression"),
        ("[dicom", "is not valid TOML"),
        ('[servers]\nbinaries = "/nowhere"', "There is no program"),
    ],
)
def test_a_wrong_setting_is_one_line(tmp_path, settings, line):
    (tmp_path / "deltaomics.toml").write_text(settings)
    [said] = run("serve", "--home", tmp_path, "--only", "database", status=1).stderr.splitlines()
    assert line in said


def test_one_of_a_thing_is_singular():
    assert [counted(n, "study") for n in (0, 1, 2)] == ["0 studies", "1 study", "2 studies"]
    assert [share(1, 1, "file"), share(1, 4, "series"), share(2, 4, "file")] == [
        "1 of 1 file is",
        "1 of 4 series is",
        "2 of 4 files are",
    ]


def test_a_malformed_destination_is_wrong_usage(tmp_path):
    assert "AET@HOST:PORT" in run("serve", "--home", tmp_path, "--send-to", "pacs:104", status=2).stderr


def test_analyze_says_when_there_is_nothing_to_read(tmp_path):
    (tmp_path / "letter.dcm").write_text("Dear colleague")
    [said] = run("analyze", tmp_path / "letter.dcm", "--out", tmp_path / "out", status=1).stderr.splitlines()
    assert said.endswith("letter.dcm is not a DICOM file.")


def test_analyze_lists_a_held_patient_beside_the_others_and_takes_decisions(tmp_path):
    sphere = PhantomLesion("GTV1", (20, -10, 10), (9, 9, 9))
    for patient_id, lesion in (
        ("../held", PhantomLesion("Vol 7", sphere.centre_mm, sphere.radii_mm)),
        ("=fine", sphere),
    ):
        encoding.save(PhantomVisit(patient_id, 0, [lesion], spacing_mm=(2, 2, 2)).objects, tmp_path / "in")

    def patients(*options, status):
        call("analyze", tmp_path / "in", "--out", tmp_path / "out", *options, status=status)
        return json.loads((tmp_path / "out" / "result.json").read_text())["patients"]

    held, fine = patients(status=3)
    assert ([hold["code"] for hold in held["holds"]], held["lesions"], fine["holds"]) == (["no_lesions"], [], [])
    assert (tmp_path / "out" / "features.csv").read_text().splitlines()[1].startswith("'=fine,")
    (tmp_path / "decisions.json").write_text(json.dumps([held["holds"][0]["choices"][0]["decision"]]))
    for patient in patients("--decisions", tmp_path / "decisions.json", status=0):
        assert patient["lesions"][0]["observations"][0]["volume_mm3"] == pytest.approx(sphere.volume_mm3, rel=0.02)
    assert len(list((tmp_path / "out" / "reports").glob("*.pdf"))) == 2
