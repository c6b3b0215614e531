"""What people enter for the necrosis risk. Decisions are stored as JSON, so fields are only ever added."""

import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field

from workers.analysis.decisions import Day, Decision, RoiRefs, Uid

Answer = Literal["yes", "no", "unknown"]


class NecrosisVariables(Decision):
    """Give clinical variables for the necrosis risk. One that is left out keeps its value, and unknown clears it."""

    model_config = ConfigDict(title="Give necrosis variables")

    kind: Literal["necrosis_variables"] = "necrosis_variables"
    sex: Literal["F", "M", "unknown"] | None = None
    race: Literal["white", "other", "unknown"] | None = None
    diabetes: Answer | None = None
    hypertension: Answer | None = None
    surgery: Literal["none", "subtotal", "near total", "gross total", "extent unknown", "unknown"] | None = Field(
        None, title="Prior surgery"
    )
    definitive_rt: Answer | None = Field(None, title="Definitive radiotherapy")
    chemotherapy: Answer | None = Field(None, title="Concurrent chemotherapy")

    def model_post_init(self, context: Any) -> None:
        if not self.model_dump(exclude={"kind"}, exclude_none=True):
            raise ValueError("give at least one variable")


class NecrosisOutcome(Decision):
    """Give the worst CTCAE grade of brain necrosis (0 for none), when and where it was first seen, and the follow-up.

    The follow-up is either the date when the patient was last seen, or its length in months.
    """

    model_config = ConfigDict(title="Give the necrosis outcome")

    kind: Literal["necrosis_outcome"] = "necrosis_outcome"
    grade: int = Field(ge=0, le=5, title="CTCAE grade")
    first_seen: Day | None = Field(None, title="Necrosis first seen")
    rois: RoiRefs = Field((), title="Lesions that necrosed")
    last_seen: Day | None = Field(None, title="Patient last seen")
    followup_months: float | None = Field(None, ge=0, le=1200, title="Or follow-up, months")

    def model_post_init(self, context: Any) -> None:
        if self.last_seen is None and self.followup_months is None:
            raise ValueError("the follow-up needs last_seen or followup_months")
        if not self.grade and (self.first_seen or self.rois):
            raise ValueError("grade 0 is no necrosis, so it has neither a date when it was first seen nor a lesion")
        if self.first_seen and self.last_seen and self.last_seen < self.first_seen:
            raise ValueError("the necrosis is dated after the patient was last seen")
        tomorrow = datetime.date.today() + datetime.timedelta(1)
        if any(day and day > tomorrow for day in (self.first_seen, self.last_seen)):
            raise ValueError("a date is in the future")


class UseLabelMap(Decision):
    """Take a scan's anatomy from a SynthSeg or FreeSurfer label map, which the archive has under this digest."""

    kind: Literal["label_map"] = "label_map"
    series: Uid
    file: str = Field(pattern="^[0-9a-f]{64}$")

    @property
    def subject(self) -> str:
        """Nothing, as no adaptation report rests on anatomy."""
        return ""
