"""`deltaomics bevacizumab`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.options import AsJson, HomeOption, Issuer, Patient, actor, fields_of
from service.cli.transactions import transaction

if TYPE_CHECKING:
    from models.files.model_file import ModelFile

app = typer.Typer(help="The response of brain necrosis to bevacizumab.", no_args_is_help=True)


@app.command()
def show(
    patient: Patient,
    as_json: AsJson = False,
    issuer: Issuer = None,
    home: HomeOption = None,
) -> None:
    """Each lesion's prediction and observed response, or what they wait for."""
    from service.cli.tables import print_table
    from store import assessments, patients
    from workers.assessments.bevacizumab import report
    from workers.assessments.bevacizumab.findings import BevacizumabFindings

    with transaction(home) as tx:
        number = patients.named(tx, patient, issuer).id
        row = assessments.latest(tx, number, "bevacizumab")
        actor().record(tx, "view", "Viewed the patient", number)
    if row is None:
        raise ValueError(f"Patient {patient} has no necrosis region and no recorded diagnosis, or is not analysed yet.")
    if as_json:
        print(json.dumps(row.content, indent=1))
        return
    findings = BevacizumabFindings.model_validate(row.content)
    for lesion in findings.lesions:
        rows = [*report.facts(lesion).items(), ("ROI", lesion.roi)]
        rows += [("Prediction", report.prediction_in_words(lesion)), ("Response", report.response_in_words(lesion))]
        print_table(report.name_of(lesion), ("", ""), rows)
    if findings.others:
        others = [(o.label, o.roi_name, o.date, round(o.volume_mm3), o.reason) for o in findings.others]
        print_table("Volumes only", ("Region", "ROI", "Date", "Volume mm3", "Why"), others)
    if sentence := report.patient_in_words(findings):
        print(sentence)


@app.command()
def calculate(
    values: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Any other inputs of the model.")
    ] = None,
    score: Annotated[float | None, typer.Option(help="The radiomics score.")] = None,
    irb: Annotated[float | None, typer.Option(help="Months from radiotherapy to the diagnosis of necrosis.")] = None,
    ibt: Annotated[float | None, typer.Option(help="Months from the diagnosis to bevacizumab.")] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Use the paper's formula, which is for its authors' score only.")
    ] = False,
    model: Annotated[Path | None, typer.Option(help="A model file.", show_default="the site's active model")] = None,
    as_json: AsJson = False,
    home: HomeOption = None,
) -> None:
    """The probability of a response, from a radiomics score and the two intervals."""
    from models.bevacizumab.calculator import SCORE
    from models.bevacizumab.columns import IBT, IRB
    from service.actions import calculator

    if not published:
        given = {SCORE: score, IRB: irb, IBT: ibt, **fields_of(values)}
        answer = calculator.by_model(_model(model, home), given)
        line = "{probability:.6f} (95% interval {low:.2f} to {high:.2f}), by model {version}".format(**answer)
    elif score is None or irb is None or ibt is None or model or values:
        raise typer.BadParameter("The published formula takes --score, --irb and --ibt, and no model.")
    else:
        answer = calculator.by_formula(score, irb, ibt)
        line = "{probability:.6f}, by the published formula".format(**answer)
    print(json.dumps(answer, indent=1) if as_json else f"Probability of a response: {line}")
    print(answer["caveat"], file=sys.stderr)


def _model(path: Path | None, home: Path | None) -> "ModelFile":
    from models.files.model_file import ModelFile

    if path:
        return ModelFile.read(path)
    from service.actions.calculator import active_model

    with transaction(home) as tx:
        if model := active_model(tx):
            return model
    raise ValueError(
        "No bevacizumab model is active. Give --model FILE, or --published if you have the authors' score."
    )
