"""32 senders at once, beside idle and broken connections: what is lost, and the receiver's memory over time.

python -m benchmarks.service.crowding [PATIENTS]

Each patient is 20 slices of 256 x 256, on an association of its own. No worker runs.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.peers.crowds import rounds
from tests.support.sites import bare_site


def main(patients: int = 500) -> None:
    print("| Patients | Objects in the round | Lost | Seconds | Resident MB | Open files |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as scratch, bare_site(Path(scratch) / "site") as servers:
        for one in rounds(servers, Path(scratch) / "receiver", patients):
            cells = one.patients, one.objects, one.lost, f"{one.seconds:.1f}", f"{one.resident_mb:.0f}", one.descriptors
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
