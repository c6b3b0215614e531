"""Phantom patients with brain necrosis: a FLAIR with its regions, before and after bevacizumab."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.utils import pack_bits

from service.phantom import anatomy, encoding
from service.phantom.anatomy import PhantomLesion, Triple
from service.phantom.patient import FIRST_DAY, PhantomVisit, random_motion
from workers.dicom.writing import decimals, item, reference
from workers.imaging.rigid import inverse, move
from workers.imaging.volume import Floats, Grid, Volume

CORONAL = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
SAGITTAL = np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]])

Mask = NDArray[np.bool_]


def flair_series(study: encoding.PhantomStudy, volume: Volume) -> list[Dataset]:
    images = encoding.image_series(study, volume, "T2 FLAIR")
    for image in images:
        image.update(item(ScanningSequence=["SE", "IR"], RepetitionTime=9000, EchoTime=120, InversionTime=2500))
    return images


def segmentation(
    study: encoding.PhantomStudy,
    images: Sequence[Dataset],
    grid: Grid,
    masks: Mapping[str, Mask],
    label: str = "Regions",
) -> Dataset:
    """A binary SEG of named masks on the images' grid. As from 3D Slicer, it has no empty frame."""
    tissue = [item(CodeValue="85756007", CodingSchemeDesignator="SCT", CodeMeaning="Tissue")]
    frames = [
        (n, int(z), mask[z]) for n, mask in enumerate(masks.values(), 1) for z in np.flatnonzero(mask.any((1, 2)))
    ]
    step = decimals(grid.spacing_mm[2:])
    measures = item(PixelSpacing=decimals(grid.spacing_mm[[1, 0]]), SliceThickness=step, SpacingBetweenSlices=step)
    orientation = item(ImageOrientationPatient=decimals(grid.direction[:, :2].T))
    used = [reference(images[z]) for z in sorted({z for _, z, _ in frames})]
    return study.dataset(
        uid.SegmentationStorage,
        "SEG",
        label,
        ImageType=["DERIVED", "PRIMARY"],
        ContentDate=f"{study.day:%Y%m%d}",
        ContentTime="100000",
        SegmentationType="BINARY",
        ReferencedSeriesSequence=[item(SeriesInstanceUID=images[0].SeriesInstanceUID, ReferencedInstanceSequence=used)],
        SegmentSequence=[
            item(
                SegmentNumber=number,
                SegmentLabel=name,
                SegmentAlgorithmType="MANUAL",
                SegmentedPropertyCategoryCodeSequence=tissue,
                SegmentedPropertyTypeCodeSequence=tissue,
            )
            for number, name in enumerate(masks, 1)
        ],
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])],
        PerFrameFunctionalGroupsSequence=[
            item(
                DerivationImageSequence=[item(SourceImageSequence=[reference(images[z])])],
                PlanePositionSequence=[item(ImagePositionPatient=decimals(grid.to_patient(np.array([0, 0, z]))))],
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
            )
            for number, z, _ in frames
        ],
        NumberOfFrames=len(frames),
        Rows=grid.size[1],
        Columns=grid.size[0],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        PixelRepresentation=0,
        PixelData=pack_bits(np.array([pixels for _, _, pixels in frames], dtype=np.uint8)),
    )


@dataclass(frozen=True, eq=False)
class FlairVisit(PhantomVisit):
    """A coronal FLAIR. Its `lesions` are the regions, as `structures` or as `segments`."""

    spacing_mm: Triple = (1.0, 1.0, 4.0)
    direction: Floats = field(default_factory=CORONAL.copy)

    @cached_property
    def images(self) -> list[Dataset]:
        volume = anatomy.image(self.head, self.lesions, self.grid, self.pose, noise_seed=self.head + abs(self.day))
        return flair_series(self.study, volume)

    def mask(self, lesion: PhantomLesion) -> Mask:
        return (lesion.reach(move(inverse(self.pose), self.grid.centres_mm())) <= 1).reshape(self.grid.shape)

    def segmented(self, masks: Mapping[str, Mask], label: str = "Regions") -> Dataset:
        return segmentation(self.study, self.images, self.grid, masks, label)

    @cached_property
    def segments(self) -> Dataset:
        return self.segmented({lesion.name: self.mask(lesion) for lesion in self.lesions})


@dataclass(frozen=True)
class Treated:
    """`clinical` has the fields of a bevacizumab decision, and `responds` an answer for each lesion."""

    before: FlairVisit
    after: FlairVisit
    clinical: dict[str, date | int]
    responds: tuple[bool, ...]


def treated(seed: int, spacing_mm: Triple = (1.0, 1.0, 4.0), field_mm: Triple = (176, 208, 168)) -> Treated:
    """A necrosis in each temporal lobe. An even one responds and a mottled one does not, for a model to learn."""
    # In this stream the first patients' sizes and intervals have no chance likeness to their responses.
    rng = np.random.default_rng([seed, 71])
    responds = seed % 3 != 1, seed % 4 < 2
    lesions = [
        PhantomLesion(
            f"Necrosis {side}",
            (float(sign * rng.uniform(30, 36)), float(rng.uniform(-12, 4)), float(rng.uniform(-16, -8))),
            tuple((rng.uniform(9, 12) * rng.uniform(0.85, 1.15, 3)).tolist()),
            float(rng.uniform(0.1, 0.35) if shrinks else rng.uniform(0.6, 0.95)),
        )
        for side, sign, shrinks in zip(("left", "right"), (1, -1), responds, strict=True)
    ]
    before = FlairVisit(
        f"FLAIR{seed:04}",
        7 * seed,
        lesions,
        head=seed,
        pose=random_motion(rng, 6, 8),
        spacing_mm=spacing_mm,
        field_mm=field_mm,
    )
    ratios = np.where(responds, rng.uniform(0.3, 0.55, 2), rng.uniform(1.2, 1.35, 2)).tolist()
    later = [lesion.scaled(ratio) for lesion, ratio in zip(lesions, ratios, strict=True)]
    first_dose = FIRST_DAY + timedelta(before.day + 1)
    diagnosis = first_dose - timedelta(int(rng.integers(30, 400)))
    clinical: dict[str, date | int] = {
        "radiotherapy": diagnosis - timedelta(int(rng.integers(500, 2500))),
        "diagnosis": diagnosis,
        "first_dose": first_dose,
        "last_dose": first_dose + timedelta(42),
        "grade_before": 2,
        "grade_after": 2,
    }
    after = replace(before, day=before.day + 57, lesions=later, pose=random_motion(rng, 6, 8))
    return Treated(before, after, clinical, responds)
