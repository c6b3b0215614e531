"""The real heads among the public test data, and CTs simulated from them."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from workers.dicom.header import read_header
from workers.dicom.objects import File, Instance
from workers.dicom.series import load, stacks_of, to_lps
from workers.dicom.structures import read_structure_set
from workers.imaging.registration.fitting import Sketch, register, sketch
from workers.imaging.rigid import inverse, motion, move
from workers.imaging.shape import Shape
from workers.imaging.tracing import stack_voxels, trace
from workers.imaging.volume import Floats, Volume

CT_SOURCES = "person1/visit1", "person1/visit2", "person3/visit2", "person4/visit1"
"""The visits that have both a T1 and a T2."""


def person_of(name: str) -> str:
    return name.partition("/")[0]


def head_paths(data: Path) -> dict[str, Path]:
    """Each MR's file, or its folder of slices, under a name that starts with the person's."""
    paths = {path.name.split(".")[0].replace("-", "/", 1): path for path in sorted(data.glob("real-heads/*.nii.gz"))}
    paths |= {f"proteas/{path.name}": path for path in sorted(data.glob("proteas-course/day*"))}
    for path in sorted(data.glob("proteas-nifti/*/???.nii.gz")):
        paths[f"proteas/stripped-{path.parent.name}-{path.name[:3]}"] = path
    paths |= {f"brain{n}/t1": data / f"pyradiomics-baseline/brain{n}_image.nrrd" for n in (1, 2)}
    return paths | {
        "gammaplan/t1": data / "gammaplan-mr/MR_T1",
        "lung/stripped-t1c": data / "lung-metastasis/t1c.nii.gz",
        "colin27/t1": data / "field-cases/crossing_closed_contours.zip",
    }


def read_head(path: Path) -> Volume:
    if path.suffix == ".zip":
        with TemporaryDirectory() as folder:
            shutil.unpack_archive(path, folder)
            return read_head(Path(folder))
    if path.is_file():
        return to_lps(Volume.from_sitk(sitk.ReadImage(path)))
    (stack,) = stacks_of([Instance(File(str(one), one, ""), read_header(one)) for one in path.iterdir()])
    return load(stack)


def simulated_ct(t1: Volume, t2: Volume, *, sulci: bool = True) -> Volume:
    """Hounsfield units on the T1's grid, from two scans of one session, with noise of 5 HU.

    Bone is what is dark on both, near the surface. Fluid is what is bright on the T2. Without `sulci`, the brain is
    uniform but for the ventricles.
    """
    on_t2 = t2.grid.to_index(move(inverse(register(sketch(t1), sketch(t2)).matrix), t1.grid.centres_mm()))
    other = ndimage.map_coordinates(t2.array, on_t2.T[::-1], np.float32, order=1, mode="nearest").reshape(t1.grid.shape)
    first = t1.array.astype(np.float32)
    spacing_mm = t1.grid.spacing_mm[::-1]

    def depth_mm(mask: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(mask, spacing_mm)

    filled = depth_mm(ndimage.gaussian_filter(first, 1 / spacing_mm) < 0.5 * first.mean()) < 4
    below_skin_mm = depth_mm(np.array([ndimage.binary_fill_holes(plane) for plane in filled])) - 4
    deep = (below_skin_mm > 18) & (first > first.mean())
    shading = ndimage.gaussian_filter(first * deep, 20 / spacing_mm) + 1e-3
    shading /= ndimage.gaussian_filter(deep.astype(np.float32), 20 / spacing_mm) + 1e-6
    first, other = (values / shading / np.median((values / shading)[deep]) for values in (first, other))
    dark = ndimage.gaussian_filter(np.maximum(first, other), 0.7 / spacing_mm) < 0.62
    labels = ndimage.label(depth_mm(~dark & (below_skin_mm > 7) & (first < 1.35)) > 4)[0]
    from_brain_mm = depth_mm(labels != np.bincount(labels.ravel())[1:].argmax() + 1) - 4
    cranium = ndimage.binary_fill_holes(depth_mm(from_brain_mm < 8) > 7.5)
    brain_hu = np.interp(other, [0.8, 1.15, 1.5, 2.1], [28, 38, 34, 6])
    if not sulci:
        brain_hu = np.where(depth_mm(cranium) > 25, np.interp(other, [1.6, 2.1], [32, 6]), 32)
    hu = np.where(cranium, brain_hu, np.where(first > 1.5, -80, 45))
    hu[~cranium & (below_skin_mm > 4) & (dark | (depth_mm(~cranium) < 6))] = 1000
    hu[below_skin_mm <= 0] = -1000
    hu = ndimage.gaussian_filter(hu, 0.6 / spacing_mm) + np.random.default_rng(0).normal(0, 5, hu.shape)
    return Volume(np.rint(hu).astype(np.int16), t1.grid)


def repositioned(scan: Sketch, pose: Floats) -> Sketch:
    grid = replace(scan.grid, origin_mm=move(pose, scan.grid.origin_mm), direction=pose[:3, :3] @ scan.grid.direction)
    return replace(scan, grid=grid)


def shift(rng: np.random.Generator, length_mm: float) -> Floats:
    direction = rng.standard_normal(3)
    return motion(np.eye(3), length_mm * direction / np.linalg.norm(direction))


def real_lesions(data: Path) -> Iterator[tuple[str, Volume, Shape]]:
    """Each contrast T1 in the data that has a tumour's outline."""
    paths = head_paths(data)
    drawn = {f"proteas/{day.name}": day / "RTSTRUCT.dcm" for day in sorted(data.glob("proteas-course/day*"))}
    for name, path in (drawn | {"gammaplan/t1": data / "gammaplan-mr/RTSTRUCT.dcm"}).items():
        structures = read_structure_set(path)
        roi = next((roi for roi in structures.rois if roi.name == "TV"), structures.rois[0])
        yield name, read_head(paths[name]), structures.shape(roi)
    masks = {f"proteas/stripped-{at}-t1c": f"proteas-nifti/{at}/tumor_mask.nii.gz" for at in ("baseline", "fu1")}
    masks |= {f"brain{n}/t1": f"pyradiomics-baseline/brain{n}_label.nrrd" for n in (1, 2)}
    for name, path in (masks | {"lung/stripped-t1c": "lung-metastasis/mask.nii.gz"}).items():
        labels = read_head(data / path)
        rings = [
            labels.grid.to_patient(np.column_stack([ring, np.full(len(ring), z)]))
            for z, plane in enumerate(np.isin(labels.array, (1, 2)))
            if plane.any()
            for ring in trace(plane)
        ]
        yield name, read_head(paths[name]), stack_voxels(rings, labels.grid.spacing_mm[2], [])
