"""`deltaomics commission`."""

import json
import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from service.cli.options import AsJson, HomeOption, Who, actor
from service.cli.output import fail


def commission(
    home: HomeOption = None,
    out: Annotated[Path | None, typer.Option(help="The PDF to write.", show_default="commissioning-DATE.pdf")] = None,
    who: Who = None,
    send: Annotated[bool, typer.Option("--send", help="Also send the phantoms' reports to the destinations.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the phantoms in the site, to look at them.")] = False,
    host: Annotated[str | None, typer.Option(help="The receiver's host.", show_default="this machine")] = None,
    wait_s: Annotated[int, typer.Option(min=1, help="How long to wait for the analysis.")] = 900,
    as_json: AsJson = False,
) -> None:
    """Send phantoms with known answers through the running service, and write a record to sign."""
    from service.operations.commissioning import record, running
    from service.runtime.site import as_served, connect
    from store.home import Home

    site, now = as_served(Home.at(home)), datetime.now().astimezone()
    site.require_own()
    out = out or Path(f"commissioning-{now:%Y%m%d-%H%M%S}.pdf")
    if out.is_dir():
        out /= f"commissioning-{now:%Y%m%d-%H%M%S}.pdf"
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        fail(f"Cannot write in {out.parent.resolve()}. Name another place with --out.")
    run = running.commission(site, connect(site), host, actor(who).name, wait_s, deliver=send, keep=keep)
    about = record.facts(site, run, actor(who).name, now)
    out.write_bytes(record.as_pdf(run, about))
    print(json.dumps(record.as_json(run, about), indent=1) if as_json else f"{record.verdict(run)}\nRecord: {out}")
    if not run.passed:
        fail(" ".join([record.verdict(run), *run.troubles[:1], "The phantoms stay in the site until the next run."]))
