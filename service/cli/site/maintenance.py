"""`backup`, `restore`, `verify`, `erase` and `retention`: looking after what a site keeps."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from service.cli.options import AsJson, HomeOption, Issuer, Patient, Who, actor
from service.cli.output import fail, progress
from service.plurals import are, counted, share

_LONGEST_REASON = 2000


def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    home: HomeOption = None,
    reuse: Annotated[
        Path | None, typer.Option(help="An earlier backup on the same disk, whose files are linked and not copied.")
    ] = None,
) -> None:
    """Copy the database, the archive and the settings, while the service runs."""
    from service.operations.backups.taking import back_up
    from service.runtime.site import opened
    from store.home import Home

    os.umask(0o077)
    site = Home.at(home)
    with opened(site) as database, progress("Copying") as advance:
        manifest = back_up(site, database, folder, reuse, advance)
        with database.transaction() as tx:
            actor().record(tx, "export", "Took a backup")
    print(f"{counted(len(manifest.objects), 'object')} and {counted(len(manifest.tables), 'table')} are in {folder}.")
    if lost := len(manifest.lost):
        fail(f"{counted(lost, 'object')} {are(lost)} missing or damaged in the archive, and left out. Run `verify`.")


def restore(
    folder: Annotated[Path, typer.Argument(help="A backup.")],
    home: HomeOption = None,
    salvage: Annotated[bool, typer.Option("--salvage", help="Go on although objects in it are damaged.")] = False,
) -> None:
    """Make a site in an empty home from a backup."""
    from service.operations.backups import restoring
    from service.runtime.logs import start_logging
    from store.home import Home

    os.umask(0o077)
    start_logging("restore")
    site = Home.at(home)
    with progress("Restoring") as advance:
        manifest, lost = restoring.restore(folder, site, actor().name, advance, salvage=salvage)
    print(f"The site is in {site.path}, as it was at {manifest.taken_at.astimezone():%Y-%m-%d %H:%M:%S %Z}.")
    if lost:
        print(f"It lacks {counted(lost, 'object')}. `deltaomics verify` says whose.")


def verify(
    folder: Annotated[Path | None, typer.Argument(help="A backup.", show_default="the site")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Check every file of the archive against the database, or of a backup against its manifest, by hash."""
    from service.cli.tables import print_table
    from service.operations.backups.checking import verify_backup, verify_site
    from service.runtime.site import opened
    from store.home import Home

    with progress("Checking") as advance:
        if folder:
            verdict = verify_backup(folder, advance)
        else:
            with opened(site := Home.at(home)) as database:
                verdict = verify_site(site, database, advance)
    if as_json:
        print(json.dumps(asdict(verdict), indent=1))
    elif verdict.findings:
        print_table("Faults", ("Patient", "Fault", "File"), [(f.patient_id, f.fault, f.path) for f in verdict.findings])
    else:
        print("The one file is whole." if verdict.checked == 1 else f"All {verdict.checked} files are whole.")
    if verdict.findings:
        remedy = "Take a new backup." if folder else "Copy each from a backup, or send its object again."
        fail(f"{share(len(verdict.findings), verdict.checked, 'file')} missing or damaged. {remedy}")


def erase(
    patient: Patient,
    why: Annotated[str, typer.Option(help="The reason. It stays in the audit trail, so do not name the patient.")],
    home: HomeOption = None,
    issuer: Issuer = None,
    who: Who = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete all that the site holds about one patient, for good."""
    from service.operations import erasing
    from service.runtime.site import opened
    from store import patients
    from store.home import Home

    if not 0 < len(why.strip()) <= _LONGEST_REASON:
        raise typer.BadParameter(f"Give a reason of at most {_LONGEST_REASON} characters.", param_hint="--why")
    if not (yes or sys.stdin.isatty()):
        raise typer.BadParameter("There is no terminal to confirm on, so add it.", param_hint="--yes")
    site = Home.at(home)
    with opened(site) as database:
        with database.transaction() as tx:
            row = patients.named(tx, patient, issuer)
            objects = counted(len(patients.objects_of(tx, row.id)), "object")
        if row.patient_id and row.patient_id.casefold() in why.casefold().replace(",", " ").rstrip(".").split():
            fail("The reason stays in the audit trail, so it must not hold the patient's ID.")
        if not yes:
            typer.confirm(f"Erase {row.patient_id!r}, with {objects} and all results?", abort=True, err=True)
        erased = erasing.erase(site, database, row, actor(who).name, why)
    if erased:
        files = counted(erased.files, "file")
        print(f"Erased patient number {row.id}: {files}. Backups and destinations keep their copies.")
        for number in erased.trainings:
            print(f"Deleted training run {number}, whose table held the patient.")
        if erased.studies_moved_away:
            studies = counted(erased.studies_moved_away, "study")
            print(f"Kept {studies} with this ID that a decision gave to another patient.")
        for number, reports in erased.reports_of_others.items():
            print(f"Kept {counted(reports, 'report')} of patient number {number}, who had one of the studies.")


def retention(
    home: HomeOption = None,
    days: Annotated[int | None, typer.Option(min=1, max=36500, show_default="retention.days")] = None,
) -> None:
    """List the patients that retention would erase now. It erases nobody."""
    from service.cli.tables import print_table
    from service.operations import erasing
    from service.runtime.site import opened
    from store.home import Home

    site = Home.at(home)
    days = days or site.settings.retention.days
    if not days:
        print("Retention is off. Add --days to see what it would erase.")
        return
    with opened(site) as database, database.transaction() as tx:
        rows = [(p.patient_id, p.issuer, f"{p.last_at:%Y-%m-%d}") for p in erasing.expired(site, tx, days)]
    if rows:
        print_table("Past retention", ("Patient", "Issuer", "Last change"), rows)
    else:
        print("No patient is past retention.")
