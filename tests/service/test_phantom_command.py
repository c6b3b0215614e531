from pydicom import dcmread
from typer.testing import CliRunner

from service.cli.main import app


def test_the_phantom_has_a_plan_of_five_pulses_and_a_scan_30_days_later_and_overwrites_nothing(tmp_path):
    assert CliRunner().invoke(app, ["phantom", str(tmp_path)]).exit_code == 0

    def modalities(visit):
        return {path.name.split(".")[0] for path in (tmp_path / visit).iterdir()}

    def first(pattern):
        return dcmread(next(tmp_path.glob(pattern)))

    assert modalities("day0") == {"MR", "RTSTRUCT", "RTPLAN", "RTDOSE"}
    assert modalities("day30") == {"MR", "RTSTRUCT"}
    assert first("day0/RTPLAN.*").FractionGroupSequence[0].NumberOfFractionsPlanned == 5
    assert (first("day0/MR.*").StudyDate, first("day30/MR.*").StudyDate) == ("20240108", "20240207")

    again = CliRunner().invoke(app, ["phantom", str(tmp_path)])
    assert again.exit_code == 1
    assert "is not empty" in again.output
