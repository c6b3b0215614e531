import pytest

from service.phantom.anatomy import PhantomLesion, head_motion
from service.phantom.flair import SAGITTAL
from service.phantom.patient import PhantomVisit
from tests.support.patients import Patient


@pytest.fixture(scope="session")
def visits():
    """GTV1 lies to the patient's left, front and top, and halves. The second scan is sagittal, with the head turned."""
    first, second = (
        PhantomLesion("GTV1", (32, -30, 20), (10, 8, 9), 0),
        PhantomLesion("GTV2", (-25, 35, -15), (7, 7, 7), 0),
    )
    pose = head_motion((6, -4, 8), (7, -5, 9))
    return [
        PhantomVisit("P", 0, [first, second], fractions=3, spacing_mm=(2, 2, 2)),
        PhantomVisit(
            "P", 30, [first.scaled(0.5), second.scaled(1.3)], pose=pose, spacing_mm=(1.5, 2, 2), direction=SAGITTAL
        ),
    ]


@pytest.fixture(scope="session")
def analysis(visits, tmp_path_factory):
    return Patient(tmp_path_factory.mktemp("patient"), [o for visit in visits for o in visit.objects]).analyse()


@pytest.fixture(scope="session")
def report(analysis):
    return analysis.reports[-1]


@pytest.fixture(scope="session")
def withdrawal(visits, tmp_path_factory):
    """A report, and the analysis that withdraws it."""
    patient = Patient(tmp_path_factory.mktemp("withdrawn"), visits[0].objects)
    issued = patient.analyse().reports[0]
    patient.files.clear()
    return issued, patient.analyse()
