"""A commissioning must be able to fail."""

import subprocess

import pytest

from service.operations.commissioning import record
from service.operations.commissioning.checks import Comparison, Measurements, checks
from service.operations.commissioning.phantoms import phantoms
from service.operations.commissioning.running import Commissioning


@pytest.mark.parametrize(
    ("measured", "passed"), [(100.9, True), (99.1, True), (101.1, False), (98.9, False), (float("nan"), False)]
)
def test_a_value_passes_only_within_its_tolerance(measured, passed):
    assert Comparison("Volumes", "A", "Volume", "mm³", 100, measured, 0.01).passed is passed


@pytest.mark.parametrize("pulses", [(3, 2), (5,)])
def test_what_was_not_measured_fails_and_the_record_says_so(pulses):
    planned = phantoms(pulses)
    found = [check for phantom in planned for check in checks(phantom, Measurements(None, {}, {}, 0))]
    assert not any(check.passed for check in found)
    pdf = record.as_pdf(Commissioning(planned, found, ["Phantom A is on hold: *why*"], ""), {"Host": "h", "Date": "d"})
    text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    assert f"Failed: {len(found)} of {len(found)} checks" in text
    assert text.count("FAIL") == len(found)
    assert "Phantom A is on hold: *why*" in text
