"""`deltaomics dvh`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from service.cli.output import fail

COLUMNS = (
    "roi_name", "volume_cc", "covered_fraction", "min_gy", "mean_gy", "max_gy", "d99_gy", "d95_gy", "d5_gy", "d1_gy",
    "d0.03cc_gy", "note",
)  # fmt: skip


def dvh(
    rtstruct: Annotated[Path, typer.Argument(help="An RT Structure Set file.")],
    rtdose: Annotated[Path, typer.Argument(help="An RT Dose file in the same frame of reference.")],
) -> None:
    """Dose-volume statistics for each ROI, as CSV. Needs no images and no plan."""
    from models.tables.table import write_csv
    from workers.dicom.dataset import Unreadable
    from workers.dicom.doses import read_dose, read_dose_grid
    from workers.dicom.structures import read_structure_set
    from workers.imaging.doses.dvh import dvh as measure
    from workers.imaging.polygons import BadContours
    from workers.imaging.shape import Solid

    path = rtstruct
    try:
        structures = read_structure_set(path, images=False)
        path = rtdose
        dose, grid = read_dose(path), read_dose_grid(path)
    except Unreadable as error:
        fail(f"{path} {error}.")
    if not dose.frame_uid or dose.frame_uid != structures.frame_uid:
        fail("The structure set and the dose do not share a frame of reference, so they cannot be laid together.")

    unusual = [word for word in (dose.summation, dose.dose_type) if word not in ("PLAN", "FRACTION", "PHYSICAL", "")]
    remarks = [f"The dose is of type {word}." for word in unusual]
    rows: list[list[str | float | None]] = []
    for roi in (roi for roi in structures.rois if roi.rings or roi.problem):
        values: list[float | None] = []
        try:
            if roi.frame_uid != dose.frame_uid:
                raise BadContours("is in another frame of reference than the dose")
            found = measure(Solid((structures.shape(roi),)), [grid])
            values = [found.volume_mm3 / 1000, found.covered_fraction]
            if found.is_whole:
                values += [found.min_gy, found.mean_gy, found.max_gy, *map(found.dose_to_gy, (0.99, 0.95, 0.05, 0.01))]
                values.append(found.dose_to_volume_gy(30))
                note = " ".join(remarks + ["It is smaller than 0.03 cc."] * (values[-1] is None))
            else:
                note = "The dose grid does not reach all of it; dose outside the grid is unknown."
        except BadContours as error:
            note = f"It {error}."
        cells = [None if value is None else float(f"{value:.6g}") for value in values]
        rows.append([roi.name, *cells, *[None] * (len(COLUMNS) - 2 - len(cells)), note])
    write_csv(sys.stdout, COLUMNS, rows)
