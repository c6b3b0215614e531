"""The DICOM formats of a report. Each name in `store.settings.site.Format` is a module here, which is a `Format`."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from workers.reports.formats.documents import Document
    from workers.reports.report import Issue, Report


class Format(Protocol):
    """What a module must have to be a report format."""

    SOP_CLASS: str

    def render(self, report: "Report", issue: "Issue") -> Sequence["Document"]:
        """The DICOM files of one issue of a report."""


def format_named(name: str) -> Format:
    return cast(Format, import_module(f"{__name__}.{name}"))
