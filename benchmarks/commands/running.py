"""The commands that start the service or need it running, with Orthanc as the PACS that `retrieve` asks.

It takes root, for a network of its own. Where a command waits for the workers, the time includes their analysis and
the memory does not.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands.timing import Cost, Row, timed
from benchmarks.service.large_site import SPACING_MM
from service.phantom import encoding, flair
from service.phantom.patient import course
from service.plurals import counted
from tests.support.peers.alerts import webhook
from tests.support.peers.network import Orthanc, only_loopback
from tests.support.sites import Site

SEEDS = range(1), range(1, 6)
_NO_LARGE_INPUT = "", "", ""


def retrieve(site: Site, pacs: Orthanc, seeds: range) -> Row:
    """Patients with three lesions and two visits each, until they are analysed."""
    courses, table = [course(seed, 3, SPACING_MM)[:2] for seed in seeds], site.folder / "wanted.csv"
    objects = [one for visits in courses for visit in visits for one in visit.objects]
    pacs.load(encoding.save(objects, site.folder / "past"))
    table.write_text("\n".join(["patient_id", *(visits[0].patient_id for visits in courses)]))
    cost = timed("retrieve", table, "--from", f"ORTHANC@127.0.0.1:{pacs.port}", "--home", site.home)
    return f"{counted(len(seeds), 'patient')}, {len(objects)} objects", *cost


def against(site: Site) -> Iterator[Row]:
    def run(*arguments: object) -> Cost:
        return timed(*arguments, "--home", site.home)

    for role in ("worker", "web"):
        yield f"probe {role}", "An idle site", *run("probe", role), *_NO_LARGE_INPUT
    yield "alert", "A webhook", *run("alert"), *_NO_LARGE_INPUT
    yield "commission", "Its phantoms", *run("commission", "--out", site.folder / "record.pdf"), *_NO_LARGE_INPUT

    # Without TCP_NODELAY, Orthanc's pause after each object would be most of the time.
    known = {"deltaomics": ["DELTAOMICS", "127.0.0.1", site.dicom_port]}
    with Orthanc(site.folder / "orthanc").running({"TCP_NODELAY": "1"}, DicomModalities=known) as pacs:
        few, many = (retrieve(site, pacs, seeds) for seeds in SEEDS)
    yield "retrieve", *few, *many

    treated = flair.treated(0)
    encoding.save([*treated.before.objects, *treated.after.objects], site.folder / "flair")
    yield "import", "1 patient, two FLAIR visits", *run("import", site.folder / "flair"), *_NO_LARGE_INPUT
    yield "bevacizumab show", "Two lesions", *run("bevacizumab", "show", treated.before.patient_id), *_NO_LARGE_INPUT


def rows(folder: Path) -> Iterator[Row]:
    with only_loopback(), webhook() as hook:
        started = time.perf_counter()
        with Site(folder, f"[alerts]\n{hook.settings}") as site:
            ready = time.perf_counter() - started, max(one.memory_info().rss for one in site.processes()) >> 20
            yield "serve, until it listens", "A new home", *ready, *_NO_LARGE_INPUT
            yield from against(site)
        yield "demo --quick --exit", "Its phantom", *timed("demo", "--quick", "--exit"), *_NO_LARGE_INPUT
