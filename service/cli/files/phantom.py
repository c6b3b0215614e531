"""`deltaomics phantom`."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.output import fail


def phantom(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Write a synthetic patient as DICOM files: a plan of five pulses, and an MR 30 days later."""
    from dataclasses import replace

    from service.phantom.dialects import PLAIN
    from service.phantom.encoding import save
    from service.phantom.patient import course

    if folder.exists() and any(folder.iterdir()):
        fail(f"{folder} is not empty. Name a new folder.")
    first, second, _ = course(seed=100, dialect=PLAIN)
    for visit in (replace(first, fractions=5), replace(second, day=30, fractions=0)):
        place = folder / f"day{visit.day}"
        print(f"{place}: {len(save(visit.objects, place))} files of {visit.patient_id}, dated {visit.study.day}.")
