"""The quick ways to read text and pixels, against pydicom's own."""

import numpy as np
import pydicom
from hypothesis import given
from hypothesis import strategies as st
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from service.phantom.patient import PhantomVisit
from workers.dicom.dataset import text
from workers.dicom.header import read_header


@given(
    keyword=st.sampled_from(
        ["PatientName", "PatientID", "SeriesDescription", "Modality", "SOPInstanceUID", "StudyDate"]
    ),
    value=st.text("Ab1.^= \\\0\u00e9", max_size=10),
)
def test_text_is_the_same_before_and_after_pydicom_converts_it(keyword, value):
    dataset, data = pydicom.Dataset(), value.encode("latin-1")
    dataset[Tag(keyword)] = RawDataElement(Tag(keyword), None, len(data), data, 0, True, True)
    quick = text(dataset, keyword)
    assert not dataset[keyword].is_raw
    assert quick == text(dataset, keyword)


@given(
    bits=st.integers(1, 16),
    signed=st.integers(0, 1),
    syntax=st.sampled_from([ExplicitVRLittleEndian, ImplicitVRLittleEndian]),
    padded=st.booleans(),
)
def test_pixels_equal_pydicoms_whatever_the_unused_bits_hold(tmp_path, bits, signed, syntax, padded):
    image = PhantomVisit("P", 0, [], spacing_mm=(16, 26, 56)).images[0]
    image.BitsStored, image.HighBit, image.PixelRepresentation = bits, bits - 1, signed
    image.PixelData = np.random.default_rng(bits).bytes(len(image.PixelData))
    image.file_meta.TransferSyntaxUID = syntax
    if padded:
        image.DataSetTrailingPadding = bytes(8)
    image.save_as(path := tmp_path / "image.dcm", enforce_file_format=True)
    pixels = read_header(path).pixels
    assert (pixels is None) == padded
    assert padded or np.array_equal(pixels.read(path)[0], pydicom.dcmread(path).pixel_array)
