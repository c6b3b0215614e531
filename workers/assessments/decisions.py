"""Every kind of decision, the analysis's and the assessments', and reading one from its fields."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from workers.analysis.decisions import Decision
from workers.assessments import ASSESSMENTS

for assessment in (one for one in ASSESSMENTS.values() if one.has("decisions")):
    assessment.load("decisions")

KINDS: dict[str, type[Decision]] = {cls.model_fields["kind"].default: cls for cls in Decision.__subclasses__()}


def parse(fields: Mapping[str, Any]) -> Decision:
    """Build a decision from its fields. Raises ValueError with one line on what is wrong."""
    kind = fields.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"There is no decision {kind!r}. There are: {', '.join(KINDS)}.")
    try:
        return TypeAdapter(KINDS[kind]).validate_python(fields)
    except ValidationError as error:
        faults = []
        for one in error.errors():
            field, said = ".".join(map(str, one["loc"])), one["msg"].removeprefix("Value error, ")
            _, should, rest = said.partition(" should ")
            worded = {"missing": f"it needs {field}", "extra_forbidden": f"it has no field {field}"}.get(one["type"])
            faults.append(worded or (f"{field}{should}{rest}" if field and should else f"{field}: {said}".lstrip(": ")))
        raise ValueError(f"This is no valid {kind} decision: {'; '.join(faults)}.") from None
