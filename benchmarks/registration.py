"""Rigid registration against elastix's default rigid map: CPU time on one thread, from volumes in memory."""

import time
from functools import partial

import itk
import numpy as np

from benchmarks.usual_case import print_table, seconds, usual_course
from service.phantom import anatomy
from workers.imaging.registration.fitting import register, sketch
from workers.imaging.rigid import inverse, move
from workers.imaging.volume import Floats, Volume
from workers.warm_up import warm_up

PROBES_MM = np.vstack([50 * np.eye(3), -50 * np.eye(3)])
SIZES = {10: (256, 256, 180), 11: (256, 256, 180), 12: (256, 256, 60), 13: (512, 512, 300)}


def ours(fixed: Volume, moving: Volume, points_mm: Floats) -> Floats:
    return move(inverse(register(sketch(fixed), sketch(moving)).matrix), points_mm)


def elastix(fixed: Volume, moving: Volume, points_mm: Floats) -> Floats:
    images = [itk.image_from_array(scan.array.astype(np.float32)) for scan in (fixed, moving)]
    for image, scan in zip(images, (fixed, moving), strict=True):
        image.SetOrigin(scan.grid.origin_mm.tolist())
        image.SetSpacing(scan.grid.spacing_mm.tolist())
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(parameters.GetDefaultParameterMap("rigid"))
    parameters.SetParameter("WriteResultImage", "false")
    method = itk.ElastixRegistrationMethod.New(*images, parameter_object=parameters, number_of_threads=1)
    method.Update()
    transform = method.GetCombinationTransform()
    return np.array([tuple(transform.TransformPoint(point)) for point in points_mm.tolist()])


def main() -> None:
    warm_up()
    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(1)
    _ = itk.ElastixRegistrationMethod  # loaded on first use, which is not the registration's time
    rows = []
    for seed, size in SIZES.items():
        visits = usual_course(seed, size=size)[:2]
        scans = [anatomy.image(one.head, one.lesions, one.grid, one.pose, one.day) for one in visits]
        before, after = (move(one.pose, PROBES_MM) for one in visits)
        errors_mm: list[float] = []

        def attempt(method, scans=scans, before=before, after=after, errors_mm=errors_mm):
            errors_mm.append(float(np.linalg.norm(method(*scans, before) - after, axis=1).max()))

        own_s, peer_s = (seconds(partial(attempt, method), time.process_time) for method in (ours, elastix))
        rows.append((" x ".join(map(str, size)), own_s, errors_mm[0], peer_s, errors_mm[1], peer_s / own_s))
    print_table(("MR", "deltaomics, s", "Error, mm", "elastix, s", "Error, mm", "Ratio"), rows)


if __name__ == "__main__":
    main()
