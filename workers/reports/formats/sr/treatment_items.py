"""The treatment record, as SR content."""

from collections.abc import Iterator, Sequence

from workers.analysis.result import Treatment
from workers.reports import content as sr
from workers.reports.content import COMMENT, GY, UNITLESS, private
from workers.reports.encoded import Item
from workers.reports.wording import treated

BASIS = private("BASIS", "Basis of the fractions delivered")


def treatment_record(treatments: Sequence[Treatment]) -> Item:
    entries = [sr.container(private("TREATMENT", "Treatment"), list(_items(one))) for one in treatments]
    return sr.container(private("TREATMENTS", "Treatment record"), entries)


def _items(one: Treatment) -> Iterator[Item]:
    texts = {
        private("TX_PLAN", "Plan label"): one.label,
        private("TX_SCAN", "Date of the planning scan"): one.date and str(one.date),
        private("TX_LESIONS", "Lesions treated"): treated(one),
        private("TX_SUMMARY", "Dose and its basis"): one.summary,
        BASIS: one.basis,
    }
    yield from (sr.text(name, value) for name, value in texts.items() if value)
    numbers = {
        private("TX_PLANNED", "Fractions planned"): (one.planned_fractions, UNITLESS),
        private("TX_DELIVERED", "Fractions delivered of this plan"): (one.delivered_fractions, UNITLESS),
        private("TX_PRESCRIPTION", "Prescription for the fractions planned"): (one.prescription_gy, GY),
    }
    yield from (sr.number(name, value, unit) for name, (value, unit) in numbers.items() if value is not None)
    yield from (sr.text(COMMENT, doubt) for doubt in one.doubts)
