import highdicom as hd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from pydicom.sr.codedict import codes
from pytest import approx

from service.phantom import encoding
from service.phantom.anatomy import head_motion
from service.phantom.flair import flair_series, segmentation
from service.phantom.patient import FIRST_DAY
from store.settings.rules import Names
from workers.analysis.roi_names import classify
from workers.dicom import limits
from workers.dicom.dataset import Unreadable
from workers.dicom.segmentations import read_segmentation
from workers.imaging.shape import Solid
from workers.imaging.volume import Grid, Volume

GRID = Grid((13, 11, 9), np.array([-20.0, 7, 31]), np.array([0.7, 1.1, 5]), head_motion((80, 10, -5))[:3, :3])
STUDY = encoding.PhantomStudy("P", FIRST_DAY)
IMAGES = flair_series(STUDY, Volume(np.ones(GRID.shape), GRID))
LABELS = np.random.default_rng(0).integers(0, 3, GRID.shape, dtype=np.uint8)
LABELS[[0, 3, 5, 7]] = 0
STEP = GRID.direction[:, 2] * 5


def read(dataset, folder):
    return read_segmentation(encoding.save([dataset], folder)[0])


def assert_encloses(shape, mask):
    assert shape.volume_mm3 == approx(mask.sum() * GRID.voxel_mm3)
    assert (Solid((shape,)).contains(GRID.centres_mm()) == mask.ravel()).all()


def by_highdicom(kind, label="Segment_1", **options):
    described = [
        hd.seg.SegmentDescription(n, label, codes.SCT.MorphologicallyAbnormalStructure, code, "MANUAL")
        for n, code in enumerate((codes.SCT.Necrosis, codes.SCT.Edema), 1)
    ]
    pixels = LABELS
    if kind == "FRACTIONAL":
        pixels = np.stack([np.where(n == LABELS, 0.6, 0.4) for n in (1, 2)], axis=-1)
    uids = STUDY.uid("seg series"), 2, STUDY.uid("seg"), 1
    return hd.seg.Segmentation(IMAGES, pixels, kind, described, *uids, "Maker", "Model", "1", "1", **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("BINARY", {}),
        ("BINARY", {"omit_empty_frames": False}),
        ("FRACTIONAL", {}),
        ("LABELMAP", {}),
    ],
)
def test_another_tools_segments_enclose_exactly_their_voxels(tmp_path, kind, options):
    structures = read(by_highdicom(kind, **options), tmp_path)
    assert [classify(roi, Names()).kind for roi in structures.rois] == ["necrosis", "oedema"]
    assert list(structures.series) == [IMAGES[0].SeriesInstanceUID]
    for roi in structures.rois:
        assert_encloses(structures.shape(roi), roi.number == LABELS)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(mask=arrays(bool, GRID.shape).filter(np.any))
def test_any_mask_comes_back_as_it_was(tmp_path_factory, mask):
    structures = read(segmentation(STUDY, IMAGES, GRID, {"RN": mask}), tmp_path_factory.mktemp("seg"))
    assert_encloses(structures.shape(structures.rois[0]), mask)


@pytest.mark.parametrize("planes", [[4], [2, 3, 4], [2, 4, 6]])
@pytest.mark.parametrize("thickness", [None, 4, 2.5])
def test_the_gap_between_slices_belongs_to_the_volume(tmp_path, planes, thickness):
    mask = np.zeros(GRID.shape, dtype=bool)
    mask[planes, 2:6, 3:9] = True
    dataset = segmentation(STUDY, IMAGES, GRID, {"RN": mask})
    measures = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SpacingBetweenSlices, measures.SliceThickness = None, thickness
    structures = read(dataset, tmp_path)
    assert_encloses(structures.shape(structures.rois[0], [STEP]), mask)


def test_an_older_export_has_the_name_in_the_description(tmp_path):
    dataset = segmentation(STUDY, IMAGES, GRID, {"Tissue": LABELS == 1, "Left": LABELS == 2})
    for segment in dataset.SegmentSequence:
        segment.SegmentDescription = "necrosis"
    assert [roi.name for roi in read(dataset, tmp_path).rois] == ["necrosis", "Left"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.SegmentSequence.pop(), "no segment that it declares"),
        (lambda d: setattr(d.SegmentSequence[1], "SegmentNumber", 1), "a number of its own"),
        (lambda d: d.PerFrameFunctionalGroupsSequence.pop(), "where each of its frames lies"),
        (lambda d: setattr(d, "PixelData", d.PixelData[:-20]), "another size"),
        (lambda d: setattr(d, "SegmentationType", "HEIGHTMAP"), "no definite volume"),
        (lambda d: d.PerFrameFunctionalGroupsSequence[1].update(d.PerFrameFunctionalGroupsSequence[0]), "same plane"),
    ],
)
def test_a_segmentation_that_contradicts_itself_is_refused(tmp_path, spoil, message):
    dataset = segmentation(STUDY, IMAGES, GRID, {"A": LABELS == 1, "B": LABELS == 2})
    spoil(dataset)
    with pytest.raises(Unreadable, match=message):
        read(dataset, tmp_path)


def test_noise_is_refused_before_it_is_traced(tmp_path):
    grid = Grid((800, 800, 1), np.zeros(3), np.ones(3), np.eye(3))
    checkered = np.indices(grid.shape).sum(axis=0) % 2 == 0
    with pytest.raises(Unreadable, match=f"{limits.SEGMENT_CORNERS:,}"):
        read(segmentation(STUDY, IMAGES, grid, {"RN": checkered}), tmp_path)
