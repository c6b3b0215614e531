"""Plans and contours as real planning systems export them: each with its own approval, dates, references and names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydicom import Dataset
from pydicom.uid import RTPlanStorage

from workers.dicom.label import VARIAN_PLAN
from workers.dicom.writing import decimals, item
from workers.imaging.volume import Floats

CENTRE_DOSE = 1.5
"""The phantom's dose at a lesion's centre, as a share of its prescription."""


@dataclass(frozen=True)
class Aim:
    """A target of a plan."""

    roi_number: int
    roi_name: str
    prescription_gy: float
    centre_mm: Floats


@dataclass(frozen=True)
class Dialect:
    name: str
    manufacturer: str
    model: str
    label: str
    """The label that it gives a plan unless someone types another."""
    gtv: str
    """How a numbered GTV is named."""
    references: Literal["roi", "none", "organ", "named_site", "unnamed_site", "point"]
    roi_type: str = ""
    approval: str = "UNAPPROVED"
    is_dated: bool = True
    plan_class: str = RTPlanStorage

    @property
    def has_plan_per_target(self) -> bool:
        return self.references == "point"

    def roi_name(self, name: str) -> str:
        numbered = re.fullmatch(r"GTV(\d+)", name)
        return self.gtv.format(numbered[1]) if numbered else name

    def signed(self, dataset: Dataset) -> Dataset:
        dataset.Manufacturer, dataset.ManufacturerModelName = self.manufacturer, self.model
        return dataset

    def structure_set(self, structures: Dataset) -> Dataset:
        """Rewrites a phantom's structure set in place."""
        for roi, observation in zip(
            structures.StructureSetROISequence, structures.RTROIObservationsSequence, strict=True
        ):
            if roi.ROIName.startswith("GTV"):
                roi.ROIName, observation.RTROIInterpretedType = self.roi_name(roi.ROIName), self.roi_type
        if self.is_dated:
            structures.ApprovalStatus = self.approval
        else:
            structures.StructureSetDate = structures.StructureSetTime = ""
        return self.signed(structures)

    def plan(self, plan: Dataset, aims: Sequence[Aim]) -> Dataset:
        """Rewrites a phantom's plan in place."""
        plan.SOPClassUID, plan.ApprovalStatus = self.plan_class, self.approval
        if not self.is_dated:
            plan.RTPlanDate = plan.RTPlanTime = ""
        if self.references != "roi":
            del plan.DoseReferenceSequence
        if references := self._references(aims):
            plan.DoseReferenceSequence = references
        if self.references in ("unnamed_site", "point"):
            plan.FractionGroupSequence[0].ReferencedDoseReferenceSequence = [item(ReferencedDoseReferenceNumber=1)]
        if self.references == "unnamed_site":
            del plan.FrameOfReferenceUID
        return self.signed(plan)

    def _references(self, aims: Sequence[Aim]) -> list[Dataset]:
        def reference(number: int, kind: str, purpose: str = "TARGET", /, **more: object) -> Dataset:
            return item(DoseReferenceNumber=number, DoseReferenceStructureType=kind, DoseReferenceType=purpose, **more)

        first, name = aims[0], {"DoseReferenceDescription": self.roi_name(aims[0].roi_name)}
        point = {"DoseReferencePointCoordinates": decimals(first.centre_mm.round(2))}
        return {
            "organ": [reference(1, "SITE", "ORGAN_AT_RISK", **name)],
            "named_site": [reference(1, "SITE", TargetPrescriptionDose=first.prescription_gy, **name)],
            "unnamed_site": [
                reference(1, "SITE", TargetPrescriptionDose=first.prescription_gy),
                reference(2, "COORDINATES", **point),
            ],
            "point": [
                reference(1, "COORDINATES", TargetPrescriptionDose=CENTRE_DOSE * first.prescription_gy, **name, **point)
            ],
        }.get(self.references, [])


PLAIN = Dialect("plain", "Phantom", "", "Plan", "GTV{}", "roi", approval="APPROVED")
"""States all that a plan can, as no real system does."""
GAMMAPLAN = Dialect(
    "gammaplan", "Elekta Instrument AB", "Leksell GammaPlan®", "Plan1", "GTV {}", "none", is_dated=False
)
ECLIPSE = Dialect("eclipse", "Varian Medical Systems", "ARIA RadOnc", "VMAT_plan", "GTV{}", "organ", "GTV")
HALCYON = Dialect(
    "halcyon", "Varian Medical Systems", "ARIA RadOnc", "Plan1", "GTV{}", "named_site", "GTV", plan_class=VARIAN_PLAN
)
RAYSTATION = Dialect("raystation", "RaySearch Laboratories", "RayStation", "VMAT", "GTV_{}", "none", "GTV")
MONACO = Dialect("monaco", "CMS, Inc.", "Monaco", "AVMAT", "GTV{}", "unnamed_site", "GTV")
BRAINLAB = Dialect("brainlab", "Brainlab", "iPlan RT Dose", "Isoc. Norm.:G", "GTV_{}", "point", "GTV")

VENDORS = (GAMMAPLAN, ECLIPSE, HALCYON, RAYSTATION, MONACO, BRAINLAB)
STANDARD = tuple(dialect for dialect in VENDORS if dialect.plan_class == RTPlanStorage)
"""Those whose objects any DICOM program can send."""
