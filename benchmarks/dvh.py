"""DVHs against dicompyler-core with interpolation on: CPU time from the files, best of three."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pydicom.dicomio

from benchmarks.usual_case import print_table, seconds
from service.phantom import encoding
from service.phantom.anatomy import PhantomLesion
from service.phantom.patient import PhantomVisit
from workers.dicom.doses import read_dose_grid
from workers.dicom.structures import read_structure_set
from workers.imaging.doses.dvh import dvh
from workers.imaging.shape import Solid
from workers.warm_up import warm_up

pydicom.dicomio.read_file = pydicom.dcmread  # dicompyler-core still uses pydicom 2's name
from dicompylercore import dvhcalc  # noqa: E402

DOSE_MM = 2.0


def ours(structures: Path, dose: Path) -> float:
    found = read_structure_set(structures, images=False)
    return dvh(Solid((found.shape(found.rois[0]),)), [read_dose_grid(dose)]).mean_gy


def dicompyler(structures: Path, dose: Path) -> float:
    """At a quarter of the dose grid in the plane, with two more planes between each pair of contours."""
    fine = {"interpolation_resolution": DOSE_MM / 4, "interpolation_segments_between_planes": 2}
    return dvhcalc.get_dvh(str(structures), str(dose), 1, **fine).mean


def main() -> None:
    warm_up()
    rows = []
    for radius_mm in (3, 10, 30):
        lesion = PhantomLesion("GTV1", (5, -8, 3), (radius_mm,) * 3)
        visit = PhantomVisit("P", 0, [lesion], spacing_mm=(4, 4, 1))
        with TemporaryDirectory() as folder:
            paths = encoding.save([visit.structures, visit.planned(1, {1: 20}, dose_mm=DOSE_MM)[1]], Path(folder))
            own_s, peer_s = (
                min(seconds(partial(method, *paths), time.process_time) for _ in range(3))
                for method in (ours, dicompyler)
            )
            means_gy = ours(*paths), float(dicompyler(*paths))
        rows.append((lesion.volume_mm3 / 1000, own_s, means_gy[0], peer_s, means_gy[1], peer_s / own_s))
    print_table(("Lesion, cc", "deltaomics, s", "Mean, Gy", "dicompyler-core, s", "Mean, Gy", "Ratio"), rows)


if __name__ == "__main__":
    main()
