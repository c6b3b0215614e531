"""Valid RT objects with fields spoilt at random. DELTAOMICS_TEST_MUTATIONS sets how many are tried."""

import json
import os
import resource
import signal
from collections import Counter
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from pydicom.dataelem import DataElement
from pydicom.multival import MultiValue

from service.phantom.anatomy import head_motion
from service.phantom.encoding import registration
from tests.support.patients import Patient, codes
from tests.workers.input.objects import STUDY, cube, dose, grid, images, plan, structures
from tests.workers.reports.issuing import sr_of
from workers.analysis.cache import Cache
from workers.dicom.writing import item, reference

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.filterwarnings("error::RuntimeWarning")]

COUNT = int(os.environ.get("DELTAOMICS_TEST_MUTATIONS", 300))
CAP_CPU_S, CAP_BYTES = 20, 2**30

NUMBERS = ["NaN", "inf", "-inf", "0", "-1", "1", "2", "0.5", "1e-30", "1e30", "1e308", "9999", "99999999999", "x"]
WORDS = [
    "?", "x" * 300, "1.2.3", "ü\\ü", "00000000", "99991231", "19020101", "20240301", "POINT", "OPEN_PLANAR", "BEAM",
    "FRACTION_SESSION", "MULTI_PLAN", "RELATIVE", "EFFECTIVE", "REJECTED", "PTV", "EXTERNAL",
]  # fmt: skip


def valid_objects():
    """An MR, and the contours, plan and dose of a CT that a REG ties to it."""
    ct = replace(STUDY, name="CT")
    on_ct = images(grid(field_mm=(4, 4, 6)), study=ct)
    contours = structures(("GTV1", cube(6)), ("GTV2", cube(4, (10, 8, 0))), on=on_ct, study=ct)
    contours.StructureSetROISequence[0].ROIVolume = 0.216
    contours.ROIContourSequence[0].ContourSequence[0].ContourImageSequence = [reference(on_ct[0])]
    own = plan(contours, study=ct)
    own.FractionGroupSequence[0].ReferencedBeamSequence = [item(ReferencedBeamNumber=1)]
    own.DoseReferenceSequence.append(
        item(DoseReferenceType="TARGET", DoseReferencePointCoordinates=[10, 8, 0], TargetPrescriptionDose=18)
    )
    peak = dose(
        lambda points: 26 / (1 + (points**2).sum(axis=1) ** 2 / 400**2), grid((4, 4, 4), field_mm=(60,) * 3), own, ct
    )
    return images(), [contours, own, peak, registration(STUDY, ct.frame_uid, head_motion((0, 0, 5), (1, 2, 0)))]


def fields(dataset):
    for element in dataset:
        yield dataset, element
        for child in element.value if element.VR == "SQ" else ():
            yield from fields(child)


def spoil(dataset, rng):
    """Change one field, and say how."""
    every = list(fields(dataset))
    # Numbers and structure are where a wrong result would come from.
    parent, element = rng.choices(every, [4 if e.VR in ("DS", "IS", "US", "SQ") else 1 for _, e in every])[0]
    how = rng.choice(["missing", "empty", "absurd", "absurd", "absurd", "shorter", "longer", "borrowed"])
    values = list(element.value) if isinstance(element.value, MultiValue) or element.VR == "SQ" else [element.value]
    if how == "missing":
        del parent[element.tag]
    elif how == "empty" or element.is_empty:
        element.clear()
    elif element.VR == "SQ":
        element.value = values[1:] if how == "shorter" else [*values, deepcopy(rng.choice(values))]
    elif isinstance(element.value, bytes):
        element.value = rng.choice([element.value[:-8], element.value * 2, rng.randbytes(len(element.value))])
    elif element.VR in ("US", "AT"):
        element.value = rng.choice([0, 1, 2, 3, 8, 12, 16, 64, 4096, 65535])
    else:
        texts, place = [str(value) for value in values], rng.randrange(len(values))
        if how == "shorter":
            del texts[place]
        elif how == "longer":
            texts *= 2
        elif how == "borrowed":
            other = rng.choice([e.value for _, e in every if e.VR == element.VR])
            texts = [str(value) for value in other] if isinstance(other, MultiValue) else [str(other)]
        else:
            texts[place] = rng.choice(NUMBERS if element.VR in ("DS", "IS") else WORDS)
        how = f"{how} {texts[place : place + 1]}"
        # As text, since pydicom writes no bad number. Implicit VR makes it a number again for the reader.
        parent[element.tag] = DataElement(element.tag, "UT", "\\".join(texts))
    return f"{dataset.get('Modality')} {element.keyword} {how}"


def bare_bytes(dataset, path):
    """Without file meta, which pydicom would refuse to write for a spoilt UID."""
    del dataset.file_meta
    dataset.save_as(path, implicit_vr=True, little_endian=True)
    return path.read_bytes()


@contextmanager
def capped():
    def overrun(*_):
        pytest.fail(f"One case took more than {CAP_CPU_S} s")

    before, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, overrun)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + CAP_BYTES, before[1]))
    signal.setitimer(signal.ITIMER_PROF, CAP_CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, before)


def outcome(case):
    analysis = case.analyse(commit=False)
    json.dumps(analysis.result.to_json(), allow_nan=False)
    assert "nan" not in repr([analysis.result.lesions]).replace("=", " ").replace(",", " ").replace(")", " ").split()
    assert all(sr_of(report).data for report in analysis.reports)
    assert all(hold.message and hold.choices for hold in analysis.result.holds)
    assert analysis.result.holds or analysis.result.lesions, "neither a result nor a hold"
    return codes(analysis) or ["result"]


def test_every_spoilt_object_ends_in_a_result_or_a_named_hold(tmp_path):
    mr, valid = valid_objects()
    whole = Patient(tmp_path, [*mr, *valid], cache=Cache())
    assert outcome(whole) == ["poor_registration"]  # its MR shows no lesions on which to check the REG
    assert outcome(whole.decide("accept", series=valid[0].SeriesInstanceUID, check="registration")) == ["result"]
    files, outcomes, failures = whole.files, Counter(), []

    for seed in range(COUNT):
        rng, victim = Random(seed), seed % len(valid)
        dataset = deepcopy(valid[victim])
        charset = dataset.pop("SpecificCharacterSet")
        changes = [spoil(dataset, rng) for _ in range(rng.choice([1, 1, 1, 2, 4]))]
        dataset.add(charset)
        whole.files = [file for n, file in enumerate(files) if n != len(mr) + victim]
        whole.add_bytes(bare_bytes(dataset, tmp_path / "spoilt"), valid[victim].SeriesInstanceUID)
        try:
            with capped():
                outcomes.update(outcome(whole))
        except Exception as error:
            failures.append(f"{seed} {changes}: {error!r:.200}")

    print(dict(outcomes))
    assert not failures, "\n".join(failures)
    assert outcomes["result"] and outcomes["unreadable"] and outcomes["bad_contours"]
