"""Imports with one worker and with two, each held to one core, against external PostgreSQL and Redis.

The same patients are imported each time. The clock runs from when they are all due until the last is complete.
"""

import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from service.actions.importing import store_all, wait_until_analysed
from service.operations import erasing
from service.phantom import encoding
from service.phantom.patient import course
from service.runtime.processes import DELTAOMICS
from service.runtime.site import connect
from store import patients
from store.console import overview
from store.home import Home
from tests.support.peers.external import running, servers
from tests.support.sites import until
from workers.dicom.folders import find

PATIENTS, WARMING = 16, 2


def _unseen(*_):
    """No progress is shown."""


def _cpu_s(workers):
    family = [one for worker in workers for one in psutil.Process(worker.pid).children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def _import(home, database, found, scheduler, workers):
    """The seconds that it took, and the workers' CPU seconds. The patients are erased again."""
    scheduler.send_signal(signal.SIGSTOP)
    gained = store_all(home, database, found, _unseen)
    started, used_s = time.monotonic(), _cpu_s(workers)
    scheduler.send_signal(signal.SIGCONT)
    wait_until_analysed(database, gained, _unseen)
    figures = time.monotonic() - started, _cpu_s(workers) - used_s
    with database.transaction() as tx:
        assert not overview.troubles(tx)
        rows = [patients.get(tx, patient) for patient in gained]
    assert all(row.result["lesions"] for row in rows)
    for row in rows:
        erasing.erase(home, database, row, "benchmark", "to import it again")
    return figures


def main():
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise SystemExit("This needs two cores.")
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        log = stack.enter_context((folder / "log").open("w"))
        ports = stack.enter_context(servers("secret", [], ["--save", ""], log))
        home = Home(folder / "home")
        home.create()
        home.settings_file.write_text(
            f'database_url = "postgresql://deltaomics:secret@127.0.0.1:{ports[0]}/deltaomics"\n'
            f'broker_url = "redis://127.0.0.1:{ports[1]}"\n[work]\nprocesses = 1\n'
        )
        database = connect(home)
        stack.callback(database.close)
        database.migrate()
        scheduler = stack.enter_context(running([*DELTAOMICS, "scheduler", "--home", home.path], stderr=log))
        for seed in range(PATIENTS):
            visits = course(seed, 2, (2, 2, 2.5))[:2]
            encoding.save((one for visit in visits for one in visit.objects), folder / "cohort")
        found = find([folder / "cohort"], folder, print, _unseen)
        few = [one for one in found if int(one.label.patient_id[-4:]) < WARMING]

        workers, figures = [], []
        for core in cores:
            command = ["taskset", "-c", core, *DELTAOMICS, "worker", "--lane", "background", "--home", home.path]
            workers.append(stack.enter_context(running(command, stderr=log)))
            until(lambda: len(psutil.Process(workers[-1].pid).children(recursive=True)) == 2, 400)
            _import(home, database, few, scheduler, workers)
            figures.append(_import(home, database, found, scheduler, workers))

    print(f"| Workers | {PATIENTS} patients, s | Workers' CPU, s | Speed against one |\n|---|---|---|---|")
    for count, (wall_s, cpu_s) in enumerate(figures, 1):
        print(f"| {count} | {wall_s:.1f} | {cpu_s:.1f} | {figures[0][0] / wall_s:.2f} |")


if __name__ == "__main__":
    main()
