"""`deltaomics necrosis`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from service.cli.options import AsJson, HomeOption, Issuer, Patient, Who, Why, actor, fields_of
from service.cli.transactions import transaction

app = typer.Typer(help="Risk factors, clinical variables and outcomes for brain necrosis.", no_args_is_help=True)


@app.command()
def show(
    patient: Patient,
    evidence: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VARIABLE=VALUE]...", help="Other evidence to try. It is not stored."),
    ] = None,
    overlay: Annotated[Path | None, typer.Option(help="Write the anatomy on its scan to this PNG file.")] = None,
    as_json: AsJson = False,
    issuer: Issuer = None,
    home: HomeOption = None,
) -> None:
    """A patient's risk, and the factors with their sources."""
    from service.actions import necrosis_evidence
    from service.cli.tables import print_table
    from store import patients
    from workers.assessments.necrosis import report

    tried = fields_of(evidence)
    with transaction(home) as tx:
        row = patients.named(tx, patient, issuer)
        findings = necrosis_evidence.findings_of(tx, row.id)
        actor().record(tx, "view", "Viewed the patient", row.id)
        if tried:
            model = necrosis_evidence.reporting_model(tx, findings)
            findings = findings.scored(
                necrosis_evidence.score_for(model, row, necrosis_evidence.evidence_with(findings, tried))
            )
    if overlay:
        if not findings.factors.overlay_png:
            raise ValueError("There is no overlay, as this patient has no anatomy.")
        overlay.write_bytes(findings.factors.overlay_png)
    if as_json:
        print(json.dumps(findings.without_overlay().to_json() | {"tried": tried}, indent=1))
        return
    if tried:
        print("Tried, and not stored:", ", ".join(f"{name} {value or 'unknown'}" for name, value in tried.items()))
    print(report.risk_in_words(findings))
    for group in report.groups(findings, {}):
        print_table(group.title, ("", "Value", "Note"), [(v.concept.meaning, v.shown, v.note) for v in group.values])
    print(report.outcome_in_words(findings.outcome), *report.cautions(findings), *findings.factors.notes, sep="\n")


@app.command()
def label_map(
    patient: Patient,
    file: Annotated[Path, typer.Argument(help="NIfTI or MGZ with FreeSurfer's labels, in the scanner's coordinates.")],
    why: Why,
    date: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The date of its scan.", show_default="the first treated scan"),
    ] = None,
    who: Who = None,
    issuer: Issuer = None,
    home: HomeOption = None,
) -> None:
    """Take a patient's anatomy from a SynthSeg or FreeSurfer label map."""
    from service.actions.label_maps import add_label_map
    from service.runtime.site import opened
    from store import patients
    from store.home import Home

    site, day = Home.at(home), date.date() if date else None
    with opened(site) as database, database.transaction() as tx:
        number = add_label_map(tx, site.archive, patients.named(tx, patient, issuer).id, file, day, actor(who), why)
    print(f"Decision {number} is stored. `deltaomics necrosis show` will say whether the map fits its scan.")
