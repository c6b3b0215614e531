"""Scans, plans and doses of other parts of the body hold nothing, and give no brain lesion."""

import pytest
from pydicom import dcmread
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian
from pytest import approx

from service.phantom.dialects import ECLIPSE
from tests.support.clinic import A, B, changed, column, contoured, mean_gy, named, treated
from tests.support.patients import codes
from tests.workers.analysis.treatment.body import body_course


def as_this_patients(path, like):
    dataset = dcmread(path, force=True)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    for keyword in ("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"):
        setattr(dataset, keyword, like.get(keyword, ""))
    return dataset


def scan_of(body_part, *names):
    lesions = [named(lesion, name) for lesion, name in zip((A, B), names, strict=False)]
    return [changed(one, BodyPartExamined=body_part) if one.Modality == "MR" else one for one in contoured(30, lesions)]


@pytest.mark.parametrize("names", [("LIVER", "GTV"), ("", "GTV", "Liver"), ("ABDOMEN", "GTV"), ("LSPINE", "GTV L3")])
def test_a_gtv_on_an_mr_of_the_body_is_no_brain_lesion(patient, names):
    analysis = patient(treated(0, 3), scan_of(*names)).analyse()
    assert (codes(analysis), len(analysis.result.time_points), len(analysis.reports)) == ([], 1, 1)
    assert "another body site" in " ".join(analysis.unused)


@pytest.mark.parametrize(
    "names", [("", "GTV lung met"), ("", "GTV1", "Motor_Arm"), ("CTSPINE", "GTV1"), ("CHEST", "GTV1", "Brainstem")]
)
def test_a_brain_scan_that_is_named_for_the_primary_or_mislabelled_stays(patient, names):
    assert len(patient(treated(0, 3), scan_of(*names)).analyse().result.time_points) == 2


def test_a_decision_brings_back_a_scan_of_the_head_that_was_taken_for_another_site(patient):
    objects = scan_of("CHEST", "GTV1")
    person = patient(treated(0, 3), objects).decide("accept", series=objects[0].SeriesInstanceUID, check="head")
    assert len(person.analyse().result.time_points) == 2


def test_monacos_real_lung_plan_and_dose_withhold_no_sum(patient, data):
    first = treated(0, 3)
    lung = [as_this_patients(path, first[0]) for path in (data / "dose-variants/monaco").iterdir()]
    analysis = patient(first, lung).analyse()
    assert (codes(analysis), column(analysis, "cumulative")[0].mean_gy) == ([], approx(mean_gy(18), rel=0.03))
    assert [one.set_aside for one in analysis.result.treatments] == [None, "other_site"]


def test_a_head_and_neck_plan_may_reach_the_brain_so_it_is_not_set_aside(patient):
    neck = body_course(-400, ECLIPSE, ["PTV70", "Parotid_L", "Lung_L"], 35, 70)
    analysis = patient(treated(0, 3), neck).analyse()
    assert [one.set_aside for one in analysis.result.treatments] == [None, None]
    assert column(analysis, "cumulative") == [None]


@pytest.mark.parametrize("bone", ["Femur_Neck_L", "FemHeadNeck_L", "Hueftkopf_re"])
def test_the_head_and_neck_of_a_femur_are_in_the_pelvis(patient, bone):
    analysis = patient(treated(0, 3), body_course(-400, ECLIPSE, ["PTV", "Bladder", bone], 20, 60)).analyse()
    assert (codes(analysis), analysis.result.treatments[1].set_aside) == ([], "other_site")
