"""An ROI that may be a lesion, and how two of them lie to each other."""

from dataclasses import dataclass, field
from datetime import datetime

from workers.analysis.decisions import Kind, roi_ref
from workers.analysis.holds import Choice, choice
from workers.analysis.lesions.roi_names import Claim, Verdict
from workers.analysis.visits.assembly import Drawing
from workers.dicom.structures import Roi
from workers.imaging.shape import Shape


@dataclass(eq=False)
class Outline:
    """An ROI in its scan's coordinates."""

    drawing: Drawing
    roi: Roi
    shape: Shape
    verdict: Verdict
    is_margin: bool = False
    """Named or typed like a margin, whatever was decided about it."""
    repeats: str = ""
    """The date of the visit whose outline this one repeats."""
    held: bool = False
    vague: bool = False
    """A region whose name does not say what it is."""
    parts: list["Outline"] = field(default_factory=list)
    """The necrosis and the oedema that it joins."""
    replaces: list["Outline"] = field(default_factory=list)
    within: list["Outline"] = field(default_factory=list)
    """Margins and unions round it, through which a plan may name it."""

    @property
    def ref(self) -> str:
        return roi_ref(self.drawing.structures.uid, self.roi.number, self.roi.side)

    @property
    def refs(self) -> list[str]:
        """Its own, then those of the outlines that it replaces: a decision about any of them is about this one."""
        return [self.ref, *(other.ref for other in self.replaces)]

    @property
    def claim(self) -> Claim:
        return self.verdict.claim

    @property
    def kind(self) -> Kind:
        return self.verdict.kind

    @property
    def name(self) -> str:
        return f'"{self.roi.name}"'

    @property
    def volume_mm3(self) -> float:
        return self.shape.volume_mm3

    def using(self, label: str = "", use: str = "") -> Choice:
        label = label or f"Use {self.name} of {self.drawing.structures.label} ({self.volume_mm3:,.0f} mm3)"
        return choice(label, "roi", roi=self.ref, use=use or ("cavity" if self.verdict.cavity else self.kind))

    def dropping(self) -> Choice:
        return self.using(f"Leave {self.name} out", "none")

    def overlap(self, other: "Outline") -> float:
        """The part of the smaller that lies in the larger."""
        return self.shape.shared_mm3(other.shape) / min(self.volume_mm3, other.volume_mm3)

    def dice(self, other: "Outline") -> float:
        return 2 * self.shape.shared_mm3(other.shape) / (self.volume_mm3 + other.volume_mm3)

    def encloses(self, other: "Outline") -> bool:
        return other.volume_mm3 <= self.volume_mm3 and self.overlap(other) >= 0.85

    def is_same_lesion(self, other: "Outline") -> bool:
        """Within one set, neighbours may touch or overlap a little and still be two lesions."""
        return self.kind == other.kind and self.overlap(other) >= (0.5 if self.drawing is other.drawing else 0.3)


def newness(drawing: Drawing) -> float:
    return ((drawing.structures.drawn_at or datetime.min) - datetime.min).total_seconds()
