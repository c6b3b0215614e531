"""`deltaomics import` of usual-sized patients with three visits each, and a live patient sent in the middle of it.

python -m benchmarks.service.importing [--patients 39]
"""

import argparse
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.report import activate_model, delays_s, send, settle
from benchmarks.usual_case import print_table, usual_course
from service.cli import demonstration
from service.phantom import encoding
from service.runtime.processes import DELTAOMICS
from store.home import Home

_ANALYSED = "SELECT count(*) FROM patients WHERE analysis IS NOT NULL"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=39)
    patients = parser.parse_args().patients
    with TemporaryDirectory() as past, TemporaryDirectory() as name, demonstration.running(Home.at(Path(name))) as site:
        for seed in range(patients):
            encoding.save((one for visit in usual_course(seed) for one in visit.objects), Path(past, str(seed)))
        alone, amid = usual_course(1000), usual_course(1001)
        for visit in (alone[0], amid[0]):
            send(site, visit.objects)
        settle(site)
        activate_model(site)
        send(site, alone[1].objects)
        settle(site)
        alone_s, objects = delays_s(site, alone[1].patient_id)[0], amid[1].objects

        started = time.perf_counter()
        with subprocess.Popen([*DELTAOMICS, "import", past, "--home", name], stdout=subprocess.DEVNULL) as command:
            while command.poll() is None:
                with site.database.transaction() as tx:
                    if tx.value(_ANALYSED) >= 2 + patients / 4:
                        break
                time.sleep(1)
            send(site, objects)
        import_s = time.perf_counter() - started
        if command.returncode:
            raise RuntimeError("The import failed.")
        settle(site)
        row = patients, import_s, alone_s, delays_s(site, amid[1].patient_id)[0]
    print_table(("Patients", "Import with every feature, s", "A live SR alone, s", "During the import, s"), [row])


if __name__ == "__main__":
    main()
