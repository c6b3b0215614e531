import pytest

from tests.support.patients import Patient


@pytest.fixture
def patient(tmp_path):
    return lambda *datasets, **options: Patient(tmp_path, datasets, **options)


@pytest.fixture(params=[False, True], ids=["as_written", "implicit_vr"])
def implicit(request):
    return request.param


@pytest.fixture
def either_vr(patient, implicit):
    """Like `patient`, and the test runs again with every object in Implicit VR."""
    return lambda *datasets: patient(*datasets, implicit=implicit)
