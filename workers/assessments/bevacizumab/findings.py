"""What the assessment finds. These records' JSON is stored and published, so fields are only ever added."""

import datetime

from models.bevacizumab.response import Agreement, out_of_order
from models.files.prediction import Prediction
from models.records import Record
from workers.analysis.decisions import Side


class Dates(Record):
    """The dates and LENT/SOMA grades that hold for a patient or a lesion."""

    radiotherapy: datetime.date | None = None
    diagnosis: datetime.date | None = None
    first_dose: datetime.date | None = None
    last_dose: datetime.date | None = None
    grade_before: int | None = None
    grade_after: int | None = None

    @property
    def fault(self) -> str | None:
        return out_of_order({name: value for name, value in self if isinstance(value, datetime.date)})


class Measured(Record):
    """A lesion's volume on one day. One that was typed has no time point."""

    date: datetime.date
    volume_mm3: float
    time_point: str | None
    in_window: bool


class NecrosisLesion(Record):
    """One lesion. `waits_for` and `response_waits_for` each continue "waits for"."""

    label: str
    tracking_uid: str
    roi: str
    roi_name: str
    side: Side
    course: Dates
    irb_months: float | None
    ibt_months: float | None
    baseline: Measured
    """While no FLAIR is in the window, the nearest that there is."""
    feature_key: str
    columns: dict[str, float | str | None]
    """Its values in the training table, but for the features and the response."""
    waits_for: tuple[str, ...]
    followup: Measured | None
    volume_change: float | None
    """As a share of the baseline volume."""
    response: bool | None
    response_waits_for: tuple[str, ...]
    excluded: str | None
    """Why it cannot train a model, or score one."""
    notes: tuple[str, ...]
    oedema_dropped: bool
    """Oedema was outlined beside the necrosis at baseline, and the necrosis alone later."""
    cavity: bool = False
    """It was resected before its baseline."""
    model: str | None = None
    prediction: Prediction | None = None
    score: float | None = None
    withheld: str | None = None

    @property
    def probability(self) -> float | None:
        return self.prediction.probability if self.prediction else None


class OtherRegion(Record):
    """A region that is only reported as a volume."""

    label: str
    roi_name: str
    date: datetime.date
    volume_mm3: float
    reason: str


class BevacizumabFindings(Record):
    course: Dates
    covariates: dict[str, str]
    lesions: tuple[NecrosisLesion, ...]
    others: tuple[OtherRegion, ...]
    agreement: Agreement | None = None
