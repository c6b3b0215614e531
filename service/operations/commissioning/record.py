"""The commissioning record, as a PDF to sign and as JSON."""

import socket
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from service.operations.commissioning.checks import Comparison, Section
from service.operations.commissioning.running import Commissioning
from service.plurals import share
from store.home import Home
from workers.analysis.cache import ALGORITHM_VERSION, RELEASE
from workers.features.profiles import PROFILES
from workers.reports.formats import pdf
from workers.reports.formats.pdf.typesetting import typeset

_METHODS = {
    "Volumes": "Expected: 4/3 π a b c. Measured from the contours.",
    "Doses": "The dose is the prescription times 1.5 / (1 + 0.5 r^3.75), with r = 1 on the lesion's surface, on a 1 mm "
    "grid. Expected values are integrals of that formula.",
    "Registration": "The motion that the service found from the images, against the one that was applied.",
    "Features": "Standard profile. Expected: each definition, applied to the ellipsoid and the dose formula at 1 mm.",
    "Reports": "Read back from the DICOM objects that the service issued.",
}


def facts(home: Home, run: Commissioning, who: str, now: datetime) -> dict[str, str]:
    return {
        "Date": f"{now:%Y-%m-%d %H:%M %Z}",
        "Run by": who,
        "Host": socket.gethostname(),
        "Receiver": run.receiver,
        "Release": RELEASE,
        "Algorithm": ALGORITHM_VERSION,
        "Feature engine": home.settings.rules.engine,
        "Profile hash": PROFILES["standard"].hash,
    }


def as_json(run: Commissioning, about: dict[str, str]) -> dict[str, Any]:
    checks = [asdict(check) | {"passed": check.passed} for check in run.checks]
    return {"passed": run.passed, "about": about, "troubles": run.troubles, "checks": checks}


def as_pdf(run: Commissioning, about: dict[str, str]) -> bytes:
    sections = [
        {"title": title, "method": _METHODS[title], "rows": [_row(one) for one in run.checks if one.section == title]}
        for title in get_args(Section)
    ]
    content = {
        "passed": run.passed,
        "verdict": verdict(run),
        "facts": list(about.items()),
        "troubles": run.troubles,
        "phantoms": [(phantom.name, phantom.description) for phantom in run.phantoms],
        "sections": sections,
    }
    return typeset(content, Path(pdf.__file__).with_name("commissioning.typ"))


def verdict(run: Commissioning) -> str:
    failed = sum(not check.passed for check in run.checks)
    if failed:
        return f"Failed: {share(failed, len(run.checks), 'check')} out of tolerance or without a value."
    return (
        f"Passed: all {len(run.checks)} checks are within tolerance." if run.passed else "Failed: the run met trouble."
    )


def _row(check: Comparison) -> dict[str, object]:
    is_count = not check.tolerance
    places = 0 if is_count else 1 if check.expected >= 100 else 2 if check.unit else 3
    scale, unit, fine = (100, " %", 2) if check.relative else (1, f" {check.unit}".rstrip(), places)
    deviation = "" if check.deviation is None else f"{scale * check.deviation:+z.{fine}f}{unit}"
    deviation = "0" if is_count and check.passed else deviation
    cells = [
        check.subject,
        f"{check.quantity} ({check.unit})" if check.unit else check.quantity,
        f"{check.expected:.{places}f}",
        "none" if check.measured is None else f"{check.measured:.{places}f}",
        deviation.replace("-", "\N{MINUS SIGN}"),
        "exact" if is_count else f"± {scale * check.tolerance:g}{unit}",
    ]
    return {"cells": cells, "passed": check.passed}
