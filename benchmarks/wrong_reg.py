"""The two checks of a planning system's REG on real scans, with the REG right and with it shifted.

python -m benchmarks.wrong_reg DATA
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.usual_case import print_table
from tests.support.real_heads import CT_SOURCES, head_paths, read_head, real_lesions, shift, simulated_ct
from workers.imaging.registration.fitting import check, register, sketch
from workers.imaging.registration.outline_match import is_confirmed, match

SHIFTS_MM = 0, 1, 2, 4, 6, 10, 15, 30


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
