"""The frame of every structured report: a Comprehensive SR under TID 1500."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage, generate_uid

from workers.analysis.cache import ALGORITHM_VERSION, RELEASE
from workers.dicom.header import MANUFACTURER
from workers.dicom.objects import Instance
from workers.dicom.writing import item
from workers.reports import content as sr
from workers.reports import wording
from workers.reports.content import COMMENT, CONTEXT, MODIFIER, Code, dcm, private
from workers.reports.encoded import Item, encoded, put
from workers.reports.formats.documents import Document, document, series
from workers.reports.report import Issue, Report, Review

DEVICE_UID = generate_uid(entropy_srcs=[MANUFACTURER])


def sr_document(
    report: Report,
    issue: Issue,
    groups: Sequence[Item],
    remarks: Iterable[str],
    changes: Iterable[str],
    appended: Sequence[Item] = (),
) -> Document:
    """Build an SR from its measurement groups, remarks and changes. `appended` follows TID 1500's own content."""
    predecessor, review = report.predecessor, issue.review
    dataset = item(
        ValueType="CONTAINER",
        ContinuityOfContent="SEPARATE",
        SOPClassUID=ComprehensiveSRStorage,
        Modality="SR",
        SOPInstanceUID=issue.sr_uid,
        SeriesInstanceUID=issue.sr_series_uid,
        **series(report, 1, "measurements"),
        InstanceNumber=report.revision,
        CompletionFlag="COMPLETE",
        VerificationFlag="VERIFIED" if review else "UNVERIFIED",
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        CodingSchemeIdentificationSequence=[
            item(CodingSchemeDesignator=sr.PRIVATE_SCHEME, CodingSchemeName="deltaomics report concepts")
        ],
    )
    put(dataset, "ConceptNameCodeSequence", sr.REPORT.sequence())
    put(dataset, "ContentTemplateSequence", sr.template_named("1500"))
    put(dataset, "ContentSequence", [*_content(report, groups, remarks, changes), *appended])
    if report.evidence:
        put(dataset, "CurrentRequestedProcedureEvidenceSequence", _by_study([_place(one) for one in report.evidence]))
    if predecessor:
        place = (
            predecessor.study["StudyInstanceUID"],
            predecessor.series_uid,
            ComprehensiveSRStorage,
            predecessor.sop_uid,
        )
        put(dataset, "PredecessorDocumentsSequence", _by_study([place]))
    if review:
        dataset.VerifyingObserverSequence = [_verifier(review)]
    return document(report, issue.at, dataset)


def _verifier(review: Review) -> Dataset:
    return item(
        VerifyingObserverName=_one_value(review.reviewer),
        VerifyingObserverIdentificationCodeSequence=[],
        VerifyingOrganization=_one_value(review.organisation),
        VerificationDateTime=f"{review.at.astimezone():%Y%m%d%H%M%S%z}",
    )


def _one_value(name: str) -> str:
    """A backslash, as in a Windows login, would start a second value. Validators count the limit of 64 in bytes."""
    return name.replace("\\", "/").encode()[:64].decode(errors="ignore")


def _content(report: Report, groups: Sequence[Item], remarks: Iterable[str], changes: Iterable[str]) -> Iterator[Item]:
    yield sr.coded(
        dcm("121049", "Language of Content Item and Descendants"), Code("en", "RFC5646", "English"), MODIFIER
    )
    yield sr.coded(dcm("121005", "Observer Type"), dcm("121007", "Device"), CONTEXT)
    yield sr.uid(dcm("121012", "Device Observer UID"), DEVICE_UID)
    yield sr.text(dcm("121013", "Device Observer Name"), MANUFACTURER, CONTEXT)
    yield sr.coded(dcm("121058", "Procedure reported"), Code("25056-3", "LN", "MRI unspecified body region"), MODIFIER)
    algorithm = sr.algorithm(MANUFACTURER, f"{RELEASE} (algorithm {ALGORITHM_VERSION})")
    if groups:
        yield sr.container(dcm("126010", "Imaging Measurements"), [*algorithm, *groups])
    changed = private("CHANGED", "Change from the superseded report")
    revised = report.predecessor and f"Revision {report.revision}. It supersedes report {report.predecessor.sop_uid}."
    evaluations = [
        *(sr.text(COMMENT, remark) for remark in (wording.RESEARCH, revised, *remarks) if remark),
        *(sr.text(changed, sentence) for sentence in changes),
    ]
    yield sr.container(Code("C0034375", "UMLS", "Qualitative Evaluations"), evaluations)


def _place(instance: Instance) -> tuple[str, str, str, str]:
    return instance.header.study_uid, instance.header.series_uid, instance.header.sop_class, instance.uid


def _by_study(places: Sequence[tuple[str, str, str, str]]) -> list[Item]:
    studies: dict[str, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for study_uid, series_uid, sop_class, sop_uid in dict.fromkeys(places):
        studies[study_uid][series_uid].append(
            encoded(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=sop_uid)
        )
    return [
        encoded(
            StudyInstanceUID=study_uid,
            ReferencedSeriesSequence=[
                encoded(SeriesInstanceUID=uid, ReferencedSOPSequence=refs) for uid, refs in series.items()
            ],
        )
        for study_uid, series in studies.items()
    ]
