"""Each fitted model as a model file, with its card."""

from models.files.card import Card, installed_versions
from models.files.model_file import ModelFile
from models.files.ranges import accepted_ranges
from models.pulsar.cohort import event_in_words
from models.pulsar.columns import ACQUISITION, PRE, SEQUENCE
from models.pulsar.findings import Findings
from models.settings import Mode

LIMITS = (
    "Research software, not a medical device. It gives no treatment advice.",
    "Validated only within the training cohort, whose second course was adapted to the intra-treatment MR.",
    "A prediction's interval covers the weights and the calibration, not which features were chosen.",
)


def model_file(findings: Findings, mode: Mode, name: str) -> ModelFile:
    cohort, settings, fit = findings.study.cohort, findings.study.settings, findings.modes[mode][name].fit
    provenance, published = cohort.provenance, name == "signature"
    unchecked = [column for column in ACQUISITION if column not in cohort.columns]
    unchecked += [] if cohort.sequences else [SEQUENCE]
    conditional = {
        "Trained on phantoms. It must never score a real patient.": provenance.synthetic,
        "Fitted by the paper's protocol, whose estimates and probabilities are optimistic.": mode == "paper",
        "The second dose does not exist when the prediction is due.": not findings.study.candidates[name].releasable,
        f"Not in the table, so not checked before a prediction: {', '.join(unchecked)}.": bool(unchecked),
    }
    card = Card(
        task="pulsar",
        name=name,
        mode=mode,
        event=event_in_words(cohort.threshold),
        released=mode == "validated" and name == findings.released,
        synthetic=provenance.synthetic,
        lesions=len(cohort),
        patients=cohort.patient_count,
        events=int(cohort.events.sum()),
        profile="paper" if published else provenance.profile,
        profile_hash=provenance.paper_profile_hash if published else provenance.profile_hash,
        paper_auc=findings.auc("paper", name),
        validated_auc=findings.auc("validated", name),
        limits=(*(limit for limit, applies in conditional.items() if applies), *LIMITS),
        ranges=accepted_ranges(
            (reading for term in fit.terms for reading in term.readings), cohort.columns, PRE, ACQUISITION
        ),
        categories={SEQUENCE: cohort.sequences} if cohort.sequences else {},
        training_patients=tuple(sorted(set(cohort.patient_ids))),
        settings=settings.model_dump(exclude={"mode", "umap"}),
        versions=installed_versions(),
    )
    return ModelFile(format_version=1, card=card, terms=fit.terms, output=fit.output)
