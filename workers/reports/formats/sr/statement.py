"""The report of an assessment as an SR."""

from pydicom.uid import generate_uid

from workers.reports import content as sr
from workers.reports.content import COMMENT, CONTEXT, PROPERTIES, UNITLESS, dcm
from workers.reports.encoded import Item
from workers.reports.formats.documents import Document
from workers.reports.formats.sr.document import sr_document
from workers.reports.report import Issue
from workers.reports.statement import WITHDRAWAL, Group, StatementReport, Value


def statement_sr(report: StatementReport, issue: Issue) -> Document:
    if not (statement := report.statement):
        return sr_document(report, issue, [], [WITHDRAWAL], [])
    groups = [_measurement_group(group, report) for group in statement.groups]
    headlines = [f"{line.subject}: {line.figure} {line.sentence}" for line in statement.headlines]
    remarks = [statement.title, *headlines, *statement.cautions, *statement.remarks]
    return sr_document(report, issue, groups, remarks, report.changes(issue.previous))


def _measurement_group(group: Group, report: StatementReport) -> Item:
    own_uid = generate_uid(entropy_srcs=[report.study["StudyInstanceUID"], report.kind, group.title])
    label, tracking_uid = group.lesion or (group.title, own_uid)
    items = [
        sr.text(dcm("112039", "Tracking Identifier"), label, CONTEXT),
        sr.uid(dcm("112040", "Tracking Unique Identifier"), tracking_uid),
        *map(_item, group.values),
    ]
    return sr.container(dcm("125007", "Measurement Group"), items, "1501")


def _item(value: Value) -> Item:
    if value.number is None:
        return sr.text(value.concept, f"{value.shown} ({value.note})" if value.note else value.shown)
    notes = [sr.text(COMMENT, value.note, PROPERTIES)] if value.note else []
    return sr.number(value.concept, value.number, value.unit or UNITLESS, children=notes)
