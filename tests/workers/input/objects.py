"""Small DICOM objects whose answers can be worked out by hand."""

from copy import deepcopy
from datetime import date
from io import BytesIO

import numpy as np
from pydicom import uid

from service.phantom import encoding
from service.phantom.anatomy import scan_grid
from workers.dicom.header import read_header
from workers.dicom.objects import File, Instance
from workers.dicom.series import stacks_of
from workers.dicom.writing import item
from workers.imaging.doses.grid import DoseGrid
from workers.imaging.volume import Volume

STUDY = encoding.PhantomStudy("P", date(2024, 1, 8))
AXIAL = np.eye(3)


def square(side_mm, z=0.0, centre=(0, 0)):
    return np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * side_mm / 2 + [*centre, z]


def cube(side_mm=10, centre=(0, 0, 0), step_mm=2.0):
    heights = np.arange(step_mm / 2 - side_mm / 2, side_mm / 2, step_mm) + centre[2]
    return [square(side_mm, z, centre[:2]) for z in heights]


def grid(spacing_mm=(2, 2, 2), direction=AXIAL, field_mm=(40, 48, 30), centre_mm=(0, 0, 0)):
    return scan_grid(spacing_mm, np.array(centre_mm, dtype=float), direction, field_mm)


def painted(on, function):
    return Volume(function(on.centres_mm()).reshape(on.shape), on)


def slope(points_mm):
    """Image values that tell where they were taken."""
    return np.rint(2000 + points_mm @ [7.0, 11.0, 17.0])


def ramp_gy(points_mm):
    return 20 + points_mm @ [0.1, 0.2, 0.4]


def images(on=None, description="T1 post", study=STUDY):
    return encoding.image_series(study, painted(on or grid(), slope), description)


def structures(*rois, on=None, study=STUDY, label="Targets"):
    return encoding.structure_set(study, on or images(grid(field_mm=(4, 4, 2))), rois, label)


def plan(for_structures, fractions=3, gy=18, study=STUDY, label="Plan"):
    return encoding.plan(study, for_structures, fractions, {1: gy} if gy else {}, label)


def dose(function=ramp_gy, on=None, of=None, study=STUDY, label="", **attributes):
    built = encoding.dose(study, of or plan(structures()), painted(on or grid(), function), label)
    return changed(built, **attributes)


def dose_grid(function, on):
    ticks = tuple(step * np.arange(count) for step, count in zip(on.spacing_mm, on.size, strict=True))
    pose = np.block([[on.direction, on.origin_mm[:, None]], [np.eye(4)[3]]])
    return DoseGrid(painted(on, function).array.astype(np.float32), ticks, pose)


def changed(dataset, **attributes):
    """A copy with other values. None deletes an attribute."""
    copy = deepcopy(dataset)
    for keyword, value in attributes.items():
        if value is None:
            copy.pop(keyword, None)
        else:
            setattr(copy, keyword, value)
    return copy


def enhanced(slices):
    """The slices as the frames of one Enhanced MR image."""
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=one.ImageOrientationPatient)],
        )
        for one in slices
    ]
    return changed(
        slices[0],
        SOPClassUID=uid.EnhancedMRImageStorage,
        NumberOfFrames=len(slices),
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[item(PixelSpacing=slices[0].PixelSpacing)])],
        PerFrameFunctionalGroupsSequence=frames,
        PixelData=b"".join(one.PixelData for one in slices),
        **dict.fromkeys(["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"]),
    )


def in_syntax(dataset, syntax):
    copy = deepcopy(dataset)
    if not syntax.is_compressed:
        copy.file_meta.TransferSyntaxUID = syntax
    elif "PixelData" in copy:
        copy.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
    return copy


def with_undefined_lengths(dataset):
    copy = deepcopy(dataset)
    for element in (element for element in copy.iterall() if element.VR == "SQ"):
        element.is_undefined_length = True
        for one in element.value:
            one.is_undefined_length_sequence_item = True
    return copy


def encoded(dataset):
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def written(dataset, folder):
    return encoding.save([dataset], folder)[0]


def stacks_in(paths):
    return stacks_of([Instance(File(str(path), path, ""), read_header(path)) for path in paths])
