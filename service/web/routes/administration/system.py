"""The site's health and its destinations."""

import time

from fastapi import APIRouter, HTTPException, Response

from service.plurals import counted
from service.runtime.health import check
from service.web.access import Caller, Physicist, Viewer
from service.web.bodies import Body, Done, Json
from service.web.pages import page
from store import refusals
from store.console import listings, overview
from store.reports import commitments
from workers.network import associations

router = APIRouter(tags=["System"])


class Echo(Body):
    destination: str


class Echoed(Done):
    ok: bool


def alerts(caller: Caller) -> list[str]:
    """What the banner says."""
    lines, known = check(caller.home, caller.database).problems, {one.key for one in caller.home.settings.destinations}
    with caller.database.transaction() as tx:
        for row in listings.pending_deliveries(tx):
            if row.destination not in known:
                lines.append(f"Reports wait for {row.destination}, which is not in the settings. Add it again.")
            elif row.error:
                lines.append(f"Reports are not reaching {row.destination}: {row.error}. Sending is being retried.")
        for row in listings.uncommitted(tx):
            lines.append(f"{row.destination} has not committed {counted(row.objects, 'object')}: {row.error}.")
    return lines


@router.get("/api/system")
def system(caller: Viewer) -> Json:
    """Health, totals, the receiver, and each destination with its deliveries."""
    settings = caller.home.settings
    with caller.database.transaction() as tx:
        totals, sent = listings.totals(tx), {row.destination: row._asdict() for row in overview.deliveries(tx)}
        committed = {row.destination: row.committed for row in commitments.by_destination(tx)}
        refused = [row._asdict() for row in refusals.totals(tx)]
    nothing = {"delivered": 0, "pending": 0, "error": None}
    return {
        "alerts": alerts(caller),
        "totals": totals._asdict() | {"free_bytes": caller.home.archive.free_bytes()},
        "receiver": settings.dicom.model_dump(include={"ae_title", "port", "senders"})
        | {"tls_port": settings.dicom.tls.port, "refusals": refused},
        "destinations": [
            one.model_dump()
            | {"destination": one.key, "committed": committed.get(one.key, 0)}
            | sent.get(one.key, nothing)
            for one in settings.destinations
        ],
    }


@router.get("/system", include_in_schema=False)
def system_page(caller: Viewer) -> Response:
    return page("system.html", caller, **system(caller))


@router.post("/api/destinations/echo")
def echo(caller: Physicist, body: Echo) -> Echoed:
    """Send a C-ECHO to one of the destinations in the settings."""
    destination = next((one for one in caller.home.settings.destinations if one.key == body.destination), None)
    if destination is None:
        raise HTTPException(404, "The settings have no such destination. See /api/system.")
    with caller.database.transaction() as tx:
        caller.record(tx, "access", f"Tested {destination.key}")
    started = time.monotonic()
    if fault := associations.echo(caller.home.settings.dicom, destination):
        return Echoed(ok=False, message=f"{destination.key}: {fault}.")
    return Echoed(ok=True, message=f"{destination.key} answered in {1000 * (time.monotonic() - started):.0f} ms.")
