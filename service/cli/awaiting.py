"""How `import` and `retrieve` end: waiting for the analysis, and saying what it could not finish."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import typer

from service.cli.output import ON_HOLD, fail, progress
from service.plurals import counted

if TYPE_CHECKING:
    from store.database import Database


def await_analysis(database: "Database", gained: Collection[int]) -> None:
    from service.actions.importing import wait_until_analysed
    from service.cli.tables import print_hold
    from store import patients
    from store.console import overview

    with progress("Analysing") as advance:
        wait_until_analysed(database, gained, advance)
    with database.transaction() as tx:
        names = {(row.patient_id, row.issuer) for row in (patients.get(tx, patient) for patient in gained)}
        holds = [row._asdict() for row in overview.holds(tx) if (row.patient_id, row.issuer) in names]
        failed = {(row.patient_id, row.issuer) for row in overview.queue(tx) if row.failure} & names
    for hold in holds:
        print_hold(hold)
    if failed:
        fail(f"The analysis of {counted(len(failed), 'patient')} failed. See `deltaomics status`.")
    if holds:
        raise typer.Exit(ON_HOLD)
