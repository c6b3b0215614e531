"""Pulling past patients from a PACS. What the site holds is not asked for, so a second run resumes the first."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from models.tables.dates import read_dates
from models.tables.table import TableError, column_key, is_missing, read_table
from service.plurals import counted, share
from store import retrievals
from store.database import Database
from store.identity import folded
from store.settings.site import Destination, Dicom
from workers.network import querying
from workers.network.associations import PeerFault
from workers.network.querying import FoundStudy, Pacs, QueryFault, Series

_DAYS = ("from_date", "until_date")
_LONGEST_ID = 64
_STRAGGLERS_S = 10


@dataclass(frozen=True)
class Wanted:
    """A patient to retrieve, and the dates between which studies are wanted."""

    patient_id: str
    issuer: str = ""
    first_day: date | None = None
    last_day: date | None = None

    def covers(self, study: FoundStudy) -> bool:
        """A study that lacks its issuer or its date is not ruled out by it."""
        if self.issuer and study.issuer and folded(self.issuer) != folded(study.issuer):
            return False
        return not study.day or (self.first_day or date.min) <= study.day <= (self.last_day or date.max)


@dataclass(frozen=True)
class Retrieved:
    series: int = 0
    new_objects: int = 0
    patients: frozenset[int] = frozenset()
    """Those who are now due for analysis."""
    problem: str = ""


def read_list(path: Path, column: str = "patient_id") -> tuple[list[Wanted], list[str]]:
    """Read the patients to retrieve from a table of IDs, issuers and dates. Also returns the unused columns."""
    table = read_table(path, [column])
    issuers = table.text("issuer") if "issuer" in table else [""] * len(table)
    dated = [name for name in _DAYS if name in table]
    days = [read_dates(table, name, dated) if name in dated else [None] * len(table) for name in _DAYS]
    wanted = []
    for row, (patient_id, issuer, first, last) in enumerate(zip(table.text(column), issuers, *days, strict=True)):
        patient_id = " ".join(patient_id.split())
        if is_missing(patient_id):
            raise table.error(row, column, "the ID is missing. Fill it in, or remove the row.")
        # To a PACS, * and ? match other patients.
        if len(patient_id) > _LONGEST_ID or set(patient_id) & set("*?\\") or not patient_id.isprintable():
            raise table.error(
                row, column, f"an ID has up to {_LONGEST_ID} characters: none hidden, no *, ? or backslash."
            )
        if first and last and first > last:
            raise table.error(row, "until_date", "it is before from_date.")
        wanted.append(Wanted(patient_id, "" if is_missing(issuer) else issuer, first, last))
    if not wanted:
        raise TableError(f"{table.source} lists no patient.")
    used = (column_key(column), "issuer", *_DAYS)
    return list(dict.fromkeys(wanted)), [name for name in table.columns if column_key(name) not in used]


def retrieve(
    database: Database, own: Dicom, peer: Destination, wanted: Wanted, modalities: Collection[str]
) -> Retrieved:
    """Retrieve one patient from a PACS, series by series. Raises PeerFault if trying the next patient is pointless."""
    with querying.calling(own, peer) as pacs:
        try:
            known = pacs.studies(wanted.patient_id)
            studies = [study for study in known if wanted.covers(study)]
            if len({folded(study.issuer) for study in studies if study.issuer}) > 1:
                return Retrieved(problem="Several issuers use this ID. Name one in a column called issuer.")
            series = [one for study in studies for one in pacs.series(study) if one.modality.upper() in modalities]
            counts = {one: pacs.count(one) for one in series}
        except QueryFault as fault:
            return Retrieved(problem=f"The query failed: {fault}.")
        if not known:
            return Retrieved(problem="The PACS has no such patient. Check the ID, and any leading zeros.")
        if not series:
            return Retrieved(problem="The PACS has no series of the wanted kinds, dates and issuer.")
        before = sum(_held(database, one) for one in series)
        problems = [problem for one, count in counts.items() if (problem := _fetch(database, pacs, one, count))]
    whole = [one.uid for one, count in counts.items() if _held(database, one) >= count]
    with database.transaction() as tx:
        due = retrievals.finish(tx, whole)
    problem = f"{share(len(problems), len(series), 'series')} incomplete. {problems[0]}" if problems else ""
    return Retrieved(len(series), sum(_held(database, one) for one in series) - before, frozenset(due), problem)


def _fetch(database: Database, pacs: Pacs, series: Series, count: int) -> str:
    """What went wrong, if anything. Only our own index is believed: the PACS may have sent the series elsewhere."""
    if _held(database, series) >= count:
        return ""
    with database.transaction() as tx:
        retrievals.await_series(tx, series.uid)
    cause, held = "", -1
    try:
        pacs.move(series)
    except QueryFault as fault:
        cause = f" ({fault})"
    while held < (held := _held(database, series)) < count and not cause:
        time.sleep(_STRAGGLERS_S)  # some systems answer first and send afterwards
    if held >= count:
        return ""
    if not held and not cause:  # it must not be given more patients to send to a stranger
        raise PeerFault("it reports a series as sent, and nothing arrived. Check the address that it has for us")
    remedy = "See the receiver's log" if held else "Check dicom.senders, and the address that the PACS has for us"
    return f"The PACS sent {held} of {counted(count, 'object')} of one {series.modality} series{cause}. {remedy}."


def _held(database: Database, series: Series) -> int:
    with database.transaction() as tx:
        return retrievals.count_held(tx, series.uid)
