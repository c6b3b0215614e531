"""RT Beams and RT Ion Beams Treatment Records: which beams of a plan were given in a session."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from workers.dicom import dataset as dcm
from workers.dicom.dataset import integer, items, text
from workers.dicom.plans import TREATING, fractions_planned


@dataclass(frozen=True)
class TreatedBeam:
    fraction: int | None
    beam: str
    """Its number in the plan, or else its name."""
    is_complete: bool
    """It ran to its end. A beam that was interrupted is completed by its continuation, in this or a later record."""


@dataclass(frozen=True)
class TreatmentRecord:
    plan_uid: str
    day: date | None
    group: int | None
    planned_fractions: int | None
    beams: tuple[TreatedBeam, ...]


def read_treatment_record(path: Path) -> TreatmentRecord:
    with dcm.reading():
        dataset = dcm.open_dataset(path)
        plans, treated_at = items(dataset, "ReferencedRTPlanSequence"), dcm.moment(dataset, "Treatment", "Content")
        beams = items(dataset, "TreatmentSessionBeamSequence") + items(dataset, "TreatmentSessionIonBeamSequence")
        # A record that a simulation or a machine check left says so.
        is_treatment = text(dataset, "TreatmentRecordContentOrigin").upper() != "SIMULATION"
        return TreatmentRecord(
            plan_uid=text(plans[0], "ReferencedSOPInstanceUID") if plans else "",
            day=treated_at.date() if treated_at else None,
            group=integer(dataset, "ReferencedFractionGroupNumber"),
            planned_fractions=fractions_planned(dataset),
            beams=tuple(
                TreatedBeam(
                    fraction=integer(beam, "CurrentFractionNumber") or None,
                    beam=text(beam, "ReferencedBeamNumber") or text(beam, "BeamName") or f"item {number}",
                    is_complete=text(beam, "TreatmentTerminationStatus").upper() == "NORMAL",
                )
                for number, beam in enumerate(beams)
                if is_treatment and text(beam, "TreatmentDeliveryType").upper() in TREATING
            ),
        )
