"""The site's PULSAR cohort, as the table that `train` reads."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from models.model_file import Logistic, ModelFile
from models.pulsar.columns import ACQUISITION, FOLLOW_UP, FOLLOW_UP_DAYS, MEASURED_BLOCKS, PAPER, REQUIRED, SEQUENCE
from models.pulsar.settings import THRESHOLD, did_not_shrink
from models.pulsar.signature import COLUMNS as SIGNATURE_COLUMNS
from models.statistics.prospective import ProspectiveScore, prospective_score
from service.exporting import Exported, name_of, real_or_phantoms, scorable, trained_on, write_table
from store import registry, results
from store.database import Record, Transaction
from workers.features.names import feature_names
from workers.features.profiles import PROFILES

if TYPE_CHECKING:  # listing the models needs none of the analysis
    from workers.analysis.model_inputs import Pair
    from workers.analysis.result import Lesion, Outcome

Row = dict[str, float | str | None]

_NO_OUTCOME = {"open": "outcome not known yet", "not_assessable": "outcome not assessable"}
_FEATURES = feature_names(PROFILES["standard"].mr)


@dataclass(frozen=True)
class Member:
    """A staged episode with both of its scans."""

    patient: Record
    lesion_id: str
    pair: Pair
    outcome: Outcome


@dataclass
class Cohort:
    synthetic: bool
    members: list[Member] = field(default_factory=list)
    exclusions: Counter[str] = field(default_factory=Counter)


def gather(tx: Transaction, *, need_outcome: bool = True, third_course: bool = False) -> Cohort:
    return cohort_among(results.latest_results(tx), need_outcome=need_outcome, third_course=third_course)


def cohort_among(everyone: Sequence[Record], *, need_outcome: bool = True, third_course: bool = False) -> Cohort:
    from workers.analysis.model_inputs import pair_of
    from workers.analysis.result import Result

    patients, synthetic = real_or_phantoms(everyone)
    cohort = Cohort(synthetic)
    for patient in patients:
        result = Result.from_json(patient.result)
        for lesion in (lesion for lesion in result.lesions if lesion.kind == "metastasis"):
            if not lesion.outcomes:
                cohort.exclusions[f"not staged ({lesion.regimen})"] += 1
            for outcome in lesion.outcomes:
                pair = pair_of(lesion, outcome.episode, result.time_points)
                excluded = None if third_course and outcome.excluded == "third course" else outcome.excluded
                reason = (excluded or _NO_OUTCOME.get(outcome.state)) if need_outcome else None
                if isinstance(pair, str) or reason:
                    cohort.exclusions[reason or str(pair)] += 1
                else:
                    cohort.members.append(Member(patient, _lesion_id(lesion, outcome), pair, outcome))
    return cohort


def _lesion_id(lesion: Lesion, outcome: Outcome) -> str:
    return lesion.label if outcome.episode == 1 else f"{lesion.label}.{outcome.episode}"


def rows(
    tx: Transaction,
    cohort: Cohort,
    profile: str,
    *,
    identified: bool = False,
    perturbed: dict[str, list[object]] | None = None,
) -> Iterator[Row]:
    """A row for each member. `perturbed` gains each block's values under perturbed contours."""
    for member in cohort.members:
        blocks = {block: key for block, key in member.pair.blocks.items() if key}
        sets = results.feature_sets_of(tx, member.patient.id, blocks.values(), perturbed=perturbed is not None)
        stored = {(one.key, one.profile): one for one in sets}
        current = {place: s for place, s in stored.items() if s.profile_hash == PROFILES[s.profile].hash}
        if any((key, name) not in current for key in blocks.values() for name in (profile, "paper")):
            cohort.exclusions[
                "features not extracted yet" if current == stored else "features of an older profile"
            ] += 1
            continue
        outcome, patient = member.outcome, member.patient
        name = name_of(patient, identified)
        row: Row = {"patient_id": name, "lesion_id": member.lesion_id, FOLLOW_UP: outcome.volume_mm3}
        row |= member.pair.columns
        row[FOLLOW_UP_DAYS] = (outcome.date - member.pair.intra.date).days if outcome.date else None
        for block, key in blocks.items():
            own, paper = current[key, profile], current[key, "paper"]
            row |= {f"{block}__{name}": value for name, value in zip(own.names, own.vals, strict=True)}
            row |= {f"{PAPER}{block}__{name}": value for name, value in zip(paper.names, paper.vals, strict=True)}
            if perturbed is not None and own.perturbed:
                perturbed[block].append(np.array(own.perturbed))
        yield row


def export(
    tx: Transaction, path: Path, *, profile: str = "standard", identified: bool = False, third_course: bool = False
) -> Exported:
    """Write the table and its .meta.json."""
    from workers.features.perturbation import icc

    cohort = gather(tx, third_course=third_course)
    features = [f"{block}__{name}" for block in MEASURED_BLOCKS for name in _FEATURES]
    columns = [*REQUIRED, SEQUENCE, *ACQUISITION, FOLLOW_UP_DAYS, *features, *dict.fromkeys(SIGNATURE_COLUMNS)]
    perturbed: dict[str, list[object]] = defaultdict(list)
    table = [
        [row.get(column) for column in columns]
        for row in rows(tx, cohort, profile, identified=identified, perturbed=perturbed)
    ]
    agreement = {
        f"{block}__{name}": value if np.isfinite(value) else None
        for block, values in perturbed.items()
        if len(values) > 1
        for name, value in zip(_FEATURES, icc(np.array(values)).tolist(), strict=True)
    }
    meta = {
        "profile": profile,
        "profile_hash": PROFILES[profile].hash,
        "paper_profile_hash": PROFILES["paper"].hash,
        "synthetic": cohort.synthetic,
        "exclusions": dict(sorted(cohort.exclusions.items())),
        "icc": agreement,
    }
    write_table(path, columns, table, meta)
    return Exported(len(table), cohort.synthetic, cohort.exclusions)


def prospective(tx: Transaction, model: ModelFile) -> ProspectiveScore:
    """How a model has done on lesions that it scored before their outcome was known."""
    given = "probability" if isinstance(model.output, Logistic) else "score"
    scored = [one for one in registry.scored_forecasts(tx, model.id) if given in one.content]
    scored = scorable(scored, synthetic=model.card.synthetic)
    threshold = model.card.settings.get("threshold", THRESHOLD)
    return prospective_score(
        [one.content[given] for one in scored],
        [did_not_shrink(one.outcome_ratio, threshold) for one in scored],
        [one.pseudonym for one in scored],
        trained_on(model.card.training_patients, scored),
        probabilities=given == "probability",
    )
