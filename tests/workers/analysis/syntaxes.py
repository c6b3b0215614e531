"""A `patient` fixture that runs each test twice: with every object in Explicit VR, and in Implicit VR."""

from copy import copy
from io import BytesIO
from zipfile import ZipFile

import pytest
from pydicom import dcmread, uid
from pydicom.dataset import FileMetaDataset

from tests.support.patients import Patient


@pytest.fixture(name="patient", params=[uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian], ids=["ex", "im"])
def patient_in_each_syntax(request, tmp_path):
    def recoded(dataset):
        twin = copy(dataset)
        twin.file_meta = FileMetaDataset()
        twin.file_meta.TransferSyntaxUID = request.param
        return twin

    def make(*visits, rules=None):
        return Patient(tmp_path, [recoded(dataset) for visit in visits for dataset in visit], rules)

    return make


def field_case(data, name):
    with ZipFile(data / "field-cases" / f"{name}.zip") as archive:
        return [dcmread(BytesIO(archive.read(one))) for one in archive.infolist() if not one.is_dir()]
