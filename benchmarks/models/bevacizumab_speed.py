"""`train bevacizumab` on a cohort of the paper's size, from starting the command to its report."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.cohorts.bevacizumab_cohorts import simulate, write


def main() -> None:
    print("| 194 lesions, 1,316 features | Wall s | CPU s |\n|---|---|---|")
    with TemporaryDirectory() as folder:
        table = write(simulate(0, "features"), Path(folder, "cohort.csv"))
        for mode in ("paper", "both"):
            command = [sys.executable, "-m", "service", "train", "bevacizumab", table, "--out", folder, "--mode", mode]
            start, before = time.perf_counter(), _cpu_s()
            subprocess.run(command, check=True, capture_output=True)
            print(f"| --mode {mode} | {time.perf_counter() - start:.1f} | {_cpu_s() - before:.1f} |")


def _cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
