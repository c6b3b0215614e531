"""Which ROIs are lesions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from store.settings.rules import Names
from tests.support.clinic import A, B, C, at, ball, column, contoured, dosed, drawn, named, planned, widened
from tests.support.patients import codes
from workers.analysis.roi_names import Claim, classify
from workers.dicom.structures import Roi

# A type follows a name after "@".
TABLE = {
    (Claim.NAMED, "metastasis"): """TV|TV1|GTV|GTV 3|gtv_01|GTVp|GTVm2|L_GTV|RGTV|GTV_brainstem|GTVcerebellum|Met 1|
        Met01_L_Front|BM2|Tumor 1@ORGAN|Tumour|Lesion_4|Target A|Metastasis 02|Metastase links|Lt Frontal@GTV|
        Skull base met|18Gy GTV1|GTV_2400|Ring-enhancing met|Necrotic met|Brain met 1|GTV1@CTV|GTV Lt ventricle|
        Met 12mm|GTV cav sinus|GTV_marginal""",
    (Claim.UNKNOWN, "metastasis"): """Lt Frontal|Vol2016|R cerebellum|Rt temporal|1|A|Lt Frontal 18Gy|Brainstem@GTV|
        Brainstem-PTV|BrainStem_minus_GTV|Cav sinus|GTV2@CONTROL|Met 3@AVOIDANCE""",
    (Claim.OLD, "metastasis"): "GTV1_old|GTVold|prev GTV|GTV1 copy|GTV_preop",
    (Claim.UNION, "metastasis"): "GTV_ALL|GTVall@GTV|GTV_Total|GTVs|All mets|GTV sum",
    (Claim.MARGIN, "metastasis"): """PTV|PTV1@PTV|PTV_2400|PTV_all|PGTV|GTV+2mm|GTV1 + 1|GTV_2mm|GTV_exp|Met 1@PTV|
        ITV|PTV_brainstem""",
    (Claim.MARGIN, "ctv"): "CTV|CTV_6000|CTVp1|Boost@CTV",
    (Claim.NAMED, "necrosis"): "Necrosis|RN|radionecrosis L|GTV_necrosis|Brainstem necrosis",
    (Claim.NAMED, "oedema"): "Edema|oedema_R|GTV1_edema",
    (Claim.NONE, "metastasis"): """*Skull|BODY|External|Outer Contour|Patient|Head@EXTERNAL|Skin+3mm|Cochlea|Brain|
        Brain@PTV|Whole Brain|BrainStem|Brainstem+2mm|Brainstem_PRV|Chiasm + 1|OpticNrv_R|Optic Nerve, Left|Lens_L|
        Eye, Right|Hippocampus_L|SpinalCord|Glnd_Lacrimal_L|Pituitary|Oral cavity|Cavity_Nasal@CAVITY|Thalamus@ORGAN|
        Cerebellum@OAR|Brain-GTV|Brain - PTV|Brain_minus_GTVs|PTV-GTV|PTV1-GTV1|Ring1|GTV_ring|GTVring|zPTV_opt|
        z_inner|Shell 5mm|Dose 12[Gy]|12Gy|50%|V12|Plan1[50%]12.00Gy|CouchSurface|Mask@FIXATION|Inner@CONTROL|
        GTV1@DOSE_REGION|Normal brain|Edema+5mm|PTV1@CONTROL|GTV_old@AVOIDANCE""",
}
ROWS = [(row.strip(), *verdict) for verdict, rows in TABLE.items() for row in rows.split("|")]


def verdict_on(row, **rules):
    name, _, roi_type = row.partition("@")
    return classify(Roi(1, name, roi_type, "", ()), Names(**rules))


@pytest.mark.parametrize(("row", "claim", "kind"), ROWS)
def test_names_and_types_of_planning_systems(row, claim, kind):
    verdict = verdict_on(row)
    assert (verdict.claim, verdict.kind, verdict.cavity) == (claim, kind, False)


@pytest.mark.parametrize("row", ["Cavity", "GTV_cav", "GTVcavity", "Tumor bed", "CTV_postop", "Lt temporal resection"])
def test_a_cavity_is_known_by_its_name(row):
    assert (verdict_on(row).cavity, verdict_on(row).kind) == (True, "metastasis")


@given(st.text(max_size=30), st.sampled_from(["", "GTV", "PTV", "ORGAN", "EXTERNAL"]))
def test_site_rules_come_before_any_name_or_type(name, roi_type):
    row = f"{name.replace('@', '')}@{roi_type}"
    assert verdict_on(row, lesion=["(?s).*"]).claim == Claim.SITE_RULE
    assert verdict_on(row, lesion=["(?s).*"], not_lesion=["(?s).*"]).claim == Claim.NONE


def reported(analysis):
    return sorted(lesion.observations[-1].roi_name for lesion in analysis.result.lesions)


FRONTAL, PARIETAL = named(A, "Lt Frontal"), named(B, "Rt Parietal")
CORES = [ball("core a", (-32, 22, 6.3), 2.5), ball("core b", (-24, 22, 6.3), 2.5)]
SMALL = ball("Lt Frontal", A.centre_mm, 2.5)


@pytest.mark.parametrize(
    ("rois", "lesions"),
    [
        ([A, B, widened(A, "PTV1"), widened(B, "PTV2"), [named(A, "GTV_ALL"), B], named(C, "Eye")], ["GTV1", "GTV2"]),
        ([[named(A, "GTV"), B], A, B], ["GTV1", "GTV2"]),
        ([A, widened(A, "CTV1", 1), widened(A, "PTV1"), widened(B, "PTV2")], ["GTV1", "PTV2"]),
        ([widened(A, "PTV1"), widened(B, "PTV2"), [widened(A, "PTV_all"), widened(B, "")]], ["PTV1", "PTV2"]),
        ([named(A, "TV"), widened(A, "Vol2016", -1)], ["TV"]),
        ([A, widened(A, "GTV1_old", 1), named(C, "Brainstem+2mm")], ["GTV1"]),
        ([FRONTAL, PARIETAL, [named(A, "GTV_Total"), B]], ["Lt Frontal", "Rt Parietal"]),
        ([SMALL, widened(SMALL, "PTV1")], ["Lt Frontal"]),
        ([A, *CORES, [named(A, "GTVs"), B], B], ["GTV1", "GTV2"]),
        ([A, named(A, "Met 1")], ["GTV1"]),
    ],
)
def test_one_outline_is_chosen_for_each_lesion_and_the_rest_are_listed(patient, rois, lesions):
    analysis = patient(contoured(0, rois)).analyse()
    assert (codes(analysis), reported(analysis)) == ([], lesions)
    assert len(analysis.result.time_points[0].left_out) == len(rois) - len(lesions)


def test_free_text_names_are_found_by_the_dose_and_then_by_tracking_and_the_rest_are_asked_about(patient):
    first, plan = contoured(0, [FRONTAL, PARIETAL, ball("Motor strip", (-28, 6, 6.3), 5)]), planned(0, drawn(0), 3, {})
    later = contoured(30, at(30, named(A, "a"), named(B, "b"), named(C, "c")))
    analysis = patient(first, [plan, dosed(0, plan, [(A, 18), (B, 18)])], later).analyse()
    assert codes(analysis) == ["uncertain_roi"] * 2
    assert [column(analysis, "roi_name", n) for n in range(2)] == [["Lt Frontal", "a"], ["Rt Parietal", "b"]]
    assert [one.roi_name for point in analysis.result.time_points for one in point.left_out] == ["Motor strip", "c"]


def test_a_gammaplan_dose_reference_names_its_roi(patient):
    plan = planned(0, drawn(0), 1, {1: 20, 2: 16})
    for target, name in zip(plan.DoseReferenceSequence, ["B:Rt Parietal", "A:Lt Frontal"], strict=True):
        del target.ReferencedROINumber
        target.DoseReferenceDescription = name
    analysis = patient(contoured(0, [FRONTAL, PARIETAL]), [plan, dosed(0, plan, [(A, 16), (B, 20)])]).analyse()
    assert [column(analysis, "dose", n)[0].prescription_gy for n in range(2)] == [16, 20]


def test_a_site_can_add_and_exclude_names(patient):
    person = patient(
        contoured(0, [FRONTAL, PARIETAL, C]), rules={"names": {"lesion": [".t .*"], "not_lesion": ["gtv3"]}}
    )
    assert reported(person.analyse()) == ["Lt Frontal", "Rt Parietal"]


def test_sets_on_one_scan_combine_and_the_newest_outline_wins(patient):
    analysis = patient(contoured(0), [drawn(0, [A.scaled(1.2), C], "Second", on_day=1)]).analyse()
    volumes_mm3 = sorted(lesion.observations[0].volume_mm3 for lesion in analysis.result.lesions)
    assert (codes(analysis), volumes_mm3) == ([], approx([C.volume_mm3, B.volume_mm3, 1.2 * A.volume_mm3], rel=0.02))
