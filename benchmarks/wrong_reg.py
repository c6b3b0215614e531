"""The two checks of a planning system's REG on real scans, with the REG right and with it shifted.

python -m benchmarks.wrong_reg DATA
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.real_heads import CT_SOURCES, head_paths, read_head, simulated_ct
from benchmarks.usual_case import print_table
from workers.dicom.structures import read_structure_set
from workers.imaging.registration.fitting import check, register, sketch
from workers.imaging.registration.outline_match import is_confirmed, match
from workers.imaging.rigid import motion
from workers.imaging.shape import Shape
from workers.imaging.tracing import stack_voxels, trace
from workers.imaging.volume import Floats, Volume

SHIFTS_MM = 0, 1, 2, 4, 6, 10, 15, 30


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public test data")
    data, rng = parser.parse_args().data, np.random.default_rng(0)
    columns, rows = [f"{mm} mm" for mm in SHIFTS_MM], []
    for name, scan, lesion in real_lesions(data):
        passed = [sum(is_confirmed([match(scan, lesion.moved(shift(rng, mm)))]) for _ in range(10)) for mm in SHIFTS_MM]
        rows.append((name, match(scan, lesion).in_place, *passed))
    print("Without the CT: REGs that pass, of 10")
    print_table(("Lesion", "Correlation", *columns), rows)

    paths, rows = head_paths(data), []
    for visit in CT_SOURCES:
        t1, t2, flair = (read_head(paths[f"{visit}-{kind}"]) for kind in ("t1", "t2", "flair"))
        mr, ct = sketch(flair), sketch(simulated_ct(t1, t2), ct=True)
        right = register(mr, sketch(t1)).matrix
        rows.append(
            (visit, *(sum(check(mr, ct, shift(rng, mm) @ right).is_good for _ in range(3)) for mm in SHIFTS_MM))
        )
    print("With a simulated CT, against the FLAIR: REGs that pass, of 3")
    print_table(("Head", *columns), rows)


if __name__ == "__main__":
    main()
