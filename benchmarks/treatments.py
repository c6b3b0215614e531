"""Simulated treatment histories, from DICOM files to each lesion's summed dose, against their known truth."""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.histories import Simulation


def main(count: int = 1000, first_seed: int = 0) -> int:
    with TemporaryDirectory() as folder:
        simulation = Simulation(Path(folder))
        verdicts = {seed: simulation.verdict(seed) for seed in range(first_seed, first_seed + count)}
    for seed, one in verdicts.items():
        if one.faults:
            print(f"Seed {seed} ({one.description}): {'; '.join(one.faults[:2])}")
    found = verdicts.values()
    print(f"{count} histories; {sum(one.sums for one in found)} sums given before any answer.")
    print(f"Held: {sum(bool(one.holds) for one in found)}; {dict(Counter(c for one in found for c in set(one.holds)))}")
    print(f"With a sum over 6% off whose files are those of another truth: {sum(bool(o.lookalikes) for o in found)}")
    for kind, number in Counter(kind for one in found for kind in one.lookalikes).most_common():
        print(f"  {number}: {kind}")
    print(f"With any other wrong sum, or one that truthful answers leave wrong: {sum(bool(o.faults) for o in found)}")
    return int(any(one.faults for one in found))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
