"""`deltaomics export`, with a command for each assessment."""

import inspect
import sys
from pathlib import Path
from typing import Annotated

import typer

from service.cli.options import HomeOption, ProfileName, ThirdCourse, actor
from service.cli.transactions import transaction
from service.plurals import counted
from workers.assessments import ASSESSMENTS
from workers.assessments.interface import Assessment

app = typer.Typer(help="Write the site's cohort as the table that `train` reads.", no_args_is_help=True)


def _add_command(assessment: Assessment) -> None:
    def export(
        out: Annotated[Path, typer.Option(help="The CSV file. A .meta.json is written beside it.")],
        home: HomeOption = None,
        profile: Annotated[ProfileName, typer.Option(help="The feature profile.")] = ProfileName.STANDARD,
        identified: Annotated[bool, typer.Option("--identified", help="Give patient IDs, not pseudonyms.")] = False,
        third_course: ThirdCourse = False,
    ) -> None:
        from service.actions import cohorts

        if out.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".json"):
            raise typer.BadParameter(
                "The table is written as CSV. Give it a name that ends in .csv.", param_hint="--out"
            )
        given = {"profile": profile.value, "third_course": third_course}
        options = {name: given[name] for name in assessment.options}
        with transaction(home) as tx:
            table = cohorts.export(tx, assessment.name, out, actor(), identified=identified, **options)
        for reason, count in table.exclusions.most_common():
            print(f"Left out, {reason}: {count}", file=sys.stderr)
        unit = "lesion" if "lesion_id" in table.columns else "patient"
        print(f"{counted(len(table.rows), 'synthetic ' * table.synthetic + unit)} written to {out}.")

    every = inspect.signature(export).parameters.values()
    own = [one for one in every if one.name in ("out", "home", "identified", *assessment.options)]
    vars(export)["__signature__"] = inspect.Signature(own)
    app.command(assessment.name, help=f"A row for each {assessment.cohort_row}.")(export)


for one in ASSESSMENTS.values():
    _add_command(one)
