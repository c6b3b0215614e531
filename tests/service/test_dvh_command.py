import csv
from io import StringIO

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from service.cli.files.dvh import dvh
from tests.workers.imaging.solids import CENTRE_GY, GY_PER_MM, SOLIDS
from tests.workers.input.objects import changed, cube, dose, grid, square, structures, written

JUDGED = ("volume_cc", "mean_gy", "d99_gy", "d95_gy", "d5_gy", "d1_gy", "d0.03cc_gy")


def run(*paths):
    app = typer.Typer()
    app.command()(dvh)
    return CliRunner().invoke(app, list(map(str, paths)))


def rows(*paths):
    result = run(*paths)
    assert result.exit_code == 0, result.output
    return {row["roi_name"]: row for row in csv.DictReader(StringIO(result.stdout))}


def share_off(errors, name):
    errors = np.abs(errors)
    print(f"{name}: {(errors > 0.03).sum()} of {errors.size} over 3%; largest of each {(100 * errors.max(0)).round(1)}")
    return (errors > 0.03).mean()


def test_at_most_2_percent_of_the_nelms_values_are_more_than_3_percent_off(data):
    errors = []
    with (data / "nelms/expected.csv").open() as file:
        for expected in csv.DictReader(file):
            gradient = "AntPost" if "AP" in expected["Gradient direction"] else "SupInf"
            (row,) = rows(
                data / f"nelms/structures/{expected['Structure name']}.dcm",
                data / f"nelms/dose/Linear_{gradient}_{expected['Dose Voxel (mm)']}mm_Aligned.dcm",
            ).values()
            doses_gy = [float(expected[name]) / 100 for name in ("Dmean", "D99", "D95", "D5", "D1", "D0.03cc")]
            truth = [float(expected["Total Volume (cc)"]), *doses_gy]
            errors.append(np.array([float(row[name]) for name in JUDGED]) / truth - 1)

    assert len(errors) == 36
    assert share_off(errors, "nelms") <= 0.02


def test_at_most_3_percent_of_the_values_of_cones_and_lying_cylinders_are_more_than_3_percent_off(tmp_path):
    errors, truths = [], {(solid, axis): solid.statistics(axis) for solid in SOLIDS for axis in (1, 2)}
    for spacing_mm in (1, 1.5, 2, 3):
        cases = {f"{s.name} {p}": (s, p) for s in SOLIDS for p in ([0] if s.along == 2 else [0, 0.25, 0.5])}
        rois = [(name, solid.contours(spacing_mm, phase)) for name, (solid, phase) in cases.items()]
        contours = written(structures(*rois), tmp_path)
        for axis in (1, 2):
            on = grid((spacing_mm,) * 3, field_mm=(33, 33, 33))
            ramp = dose(lambda points, axis=axis: np.maximum(CENTRE_GY + GY_PER_MM * points[:, axis], 0), on)
            for name, row in rows(contours, written(ramp, tmp_path)).items():
                found = np.array([float(row[column]) for column in JUDGED]) * [1000, 1, 1, 1, 1, 1, 1]
                errors.append(found / truths[cases[name][0], axis] - 1)

    assert len(errors) == 56
    assert share_off(errors, "generated") <= 0.03


def test_what_cannot_be_measured_is_blank_with_its_reason(tmp_path):
    bent = square(10) + np.array([[0, 0, 0], [0, 0, 3], [0, 0, 0], [0, 0, 3]])
    rois = [("whole", cube()), ("edge", cube(centre=(20, 0, 0))), ("tiny", cube(2, step_mm=1)), ("bent", [bent])]

    found = rows(written(structures(*rois), tmp_path), written(dose(), tmp_path))

    assert [float(found["whole"][name]) for name in ("volume_cc", "mean_gy")] == pytest.approx([1, 20], abs=0.01)
    assert float(found["edge"]["volume_cc"]) == 1
    assert float(found["edge"]["covered_fraction"]) == pytest.approx(0.5, abs=0.01)
    assert found["edge"]["mean_gy"] == found["tiny"]["d0.03cc_gy"] == found["bent"]["volume_cc"] == ""
    assert "unknown" in found["edge"]["note"]
    assert "smaller than 0.03 cc" in found["tiny"]["note"]
    assert "parallel planes" in found["bent"]["note"]


def test_a_beams_dose_is_labelled(tmp_path):
    paths = written(structures(("GTV", cube())), tmp_path), written(dose(DoseSummationType="BEAM"), tmp_path)
    assert "BEAM" in rows(*paths)["GTV"]["note"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"FrameOfReferenceUID": "1.2.3"}, "frame of reference"),
        ({"DoseUnits": "RELATIVE"}, "not in Gy"),
        ({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.4"}, "is not an RT Dose"),
    ],
)
def test_an_unusable_dose_fails_with_one_line(tmp_path, fault, reason):
    result = run(written(structures(("GTV", cube())), tmp_path), written(changed(dose(), **fault), tmp_path))

    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert reason in line


def test_gammaplans_box_reaches_one_of_five_lesions(data):
    folder = data / "gammaplan-5mets"
    found = rows(folder / "structures/RTSS.dcm", folder / "target-dose/RTDOSE0000000000.dcm")

    lesions = [found[f"GTV {n}"] for n in range(1, 6)]
    assert [1000 * float(row["volume_cc"]) for row in lesions] == pytest.approx(
        [67.6, 39.1, 89.3, 2197.6, 256.5], abs=0.06
    )
    assert [float(row["covered_fraction"]) for row in lesions] == [0, 0, 1, 0, 0]
    assert float(found["GTV 3"]["max_gy"]) == pytest.approx(33.84, abs=0.005)
