"""What every kind of report has, and the facts of one issue of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from pydicom.uid import generate_uid

from workers.analysis.case import IssuedReport, Pins
from workers.dicom.objects import Instance

WITHDRAWN = "withdrawn"
"""The fingerprint of a report that only withdraws its predecessor."""

Content = Mapping[str, Any]
"""All that a report says, as the JSON that is stored with it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Report(ABC):
    """A report on the scan `key`, filed in `study`. It is issued again when the `fingerprint` of its inputs changes."""

    kind: str
    key: str
    fingerprint: str
    pins: Pins
    study: Mapping[str, str]
    first_series_number: int
    predecessor: IssuedReport | None = None
    evidence: Sequence[Instance] = ()
    own_inputs: Sequence[Instance] = ()
    """The part of the evidence that decides whether it is sent: it is, if any of these asked for a report."""

    @property
    def revision(self) -> int:
        return self.predecessor.revision + 1 if self.predecessor else 1

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def content(self) -> Content: ...

    @abstractmethod
    def saying(self, content: Content) -> Self | None:
        """This report with the words and numbers of an issued one, or None if it lacks the scans that those need."""

    @abstractmethod
    def differences(self, previous: Content) -> list[str]:
        """Each value that differs from an earlier report's, in a sentence."""

    @abstractmethod
    def series_to_reissue(self, content: Content) -> str:
        """A series that a `reissue` decision can name, for an issued report of this kind."""


@dataclass(frozen=True)
class Review:
    """Who reviewed a report, and when."""

    reviewer: str
    at: datetime
    organisation: str = "Not stated"


@dataclass(frozen=True, eq=False)
class Issue:
    """One issue of a report. `previous` is what its predecessor said. With no `review`, it is unverified."""

    at: datetime
    sr_series_uid: str
    previous: Content | None = None
    review: Review | None = None
    sr_uid: str = field(default_factory=lambda: generate_uid(None))

    @classmethod
    def of(cls, report: Report, at: datetime, previous: Content | None = None, review: Review | None = None) -> Self:
        """A new issue. The revisions of one report share a series."""
        return cls(at, report.predecessor.series_uid if report.predecessor else generate_uid(None), previous, review)
