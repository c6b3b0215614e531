"""The registration check on every pair of real heads: scans of one person must pass it, and those of two must not.

python -m benchmarks.same_person DATA
"""

import argparse
from collections import defaultdict
from itertools import combinations, product
from pathlib import Path

import numpy as np

from benchmarks.usual_case import print_table
from service.phantom.patient import random_motion
from tests.support.real_heads import CT_SOURCES, head_paths, person_of, read_head, repositioned, simulated_ct
from workers.imaging.registration.agreement import ENOUGH
from workers.imaging.registration.fitting import register, sketch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public test data")
    heads = {name: read_head(path) for name, path in head_paths(parser.parse_args().data).items()}
    scans = {name: sketch(head) for name, head in heads.items()}
    pairs = [("MR to MR", *pair) for pair in combinations(scans, 2)]
    pairs += [(kind, second, first) for kind, first, second in pairs if person_of(first) == person_of(second)]
    for visit, sulci in product(CT_SOURCES, (True, False)):
        kind = "CT to MR" if sulci else "CT without sulci to MR"
        ct = simulated_ct(heads[f"{visit}-t1"], heads[f"{visit}-t2"], sulci=sulci)
        scans[f"{visit}, {kind}"] = sketch(ct, ct=True)
        # The scans from which a CT was made would flatter it. Of other people, it meets the T1s.
        others = [name for name in heads if name not in (f"{visit}-t1", f"{visit}-t2") and "stripped" not in name]
        others = [name for name in others if person_of(name) == person_of(visit) or not name.endswith(("t2", "flair"))]
        pairs += [(kind, name, f"{visit}, {kind}") for name in others]

    rng, scores = np.random.default_rng(0), defaultdict(list)
    for kind, fixed, moving in pairs:
        fit = register(scans[fixed], repositioned(scans[moving], random_motion(rng, 10, 20)))
        scores[kind, "one" if person_of(fixed) == person_of(moving) else "two"].append(fit.agreement)
        print(f"{fixed} | {moving} | {fit.agreement:.2f}", flush=True)
    rows = [(*key, len(one), min(one), max(one), sum(score < ENOUGH for score in one)) for key, one in scores.items()]
    print_table(("Scans", "People", "Pairs", "Lowest", "Highest", "Held"), sorted(rows))


if __name__ == "__main__":
    main()
