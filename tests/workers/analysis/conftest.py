import pytest

from tests.support.patients import Patient


@pytest.fixture
def patient(tmp_path):
    """Makes a patient from lists of datasets."""

    def make(*visits, rules=None):
        return Patient(tmp_path, [dataset for visit in visits for dataset in visit], rules)

    return make
