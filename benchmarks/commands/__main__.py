"""Each command as a user runs it, start-up included, on a usual input and on a large one.

python -m benchmarks.commands [site | files | training | running]...

The memory is the peak of the command's largest process, sampled four times a second. `running` takes root.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import files, running, site, training
from benchmarks.usual_case import print_table
from models.pulsar.estimators import compile_solvers
from workers.warm_up import warm_up

GROUPS = {"site": site.rows, "files": files.rows, "training": training.rows, "running": running.rows}


def main(*names: str) -> None:
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"There is no group {min(unknown)}. There are: {', '.join(GROUPS)}.")
    warm_up()
    compile_solvers()
    for name in names or GROUPS:
        with TemporaryDirectory() as folder:
            print_table(("Command", "Usual", "s", "MB", "Large", "s", "MB"), GROUPS[name](Path(folder)))
        print()


if __name__ == "__main__":
    main(*sys.argv[1:])
