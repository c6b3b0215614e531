"""The published nine-feature signature, standardised against a site's own lesions."""

from collections.abc import Sequence

import numpy as np

from models.files.card import Card, installed_versions
from models.files.model_file import ModelFile, Percentile, Standardised
from models.files.prediction import Case
from models.files.ranges import accepted_ranges
from models.pulsar.cohort import event_in_words
from models.pulsar.columns import ACQUISITION, PAPER, PRE, SEQUENCE, variable
from models.pulsar.settings import THRESHOLD
from models.tables.lesions import TooFew, is_constant

MIN_LESIONS = 20

# Table 4 of "Multiomics-Based Outcome Prediction in Personalized Ultra-Fractionated Stereotactic Adaptive
# Radiotherapy (PULSAR)", F1 to F9.
WEIGHTS = {
    variable(block, feature, PAPER): weight
    for block, feature, weight in (
        ("delta_mr", "original_shape_LeastAxisLength", -1.34382),
        ("dose1", "wavelet-LHL_glszm_LowGrayLevelZoneEmphasis", -1.23960),
        ("mr2", "wavelet-LHH_glcm_Correlation", -1.17479),
        ("mr2", "original_glrlm_LongRunLowGrayLevelEmphasis", -0.78866),
        ("delta_mr", "wavelet-HHH_gldm_LargeDependenceHighGrayLevelEmphasis", -0.32663),
        ("delta_mr", "wavelet-HHH_glszm_GrayLevelNonUniformity", -0.43211),
        ("mr1", "original_glcm_MCC", 0.51466),
        ("delta_mr", "wavelet-LLH_firstorder_Median", 0.69508),
        ("delta_mr", "wavelet-HLL_firstorder_Kurtosis", 1.09794),
    )
}
COLUMNS = tuple(column for wanted in WEIGHTS for column in wanted.columns)
_NUMBERS = (*COLUMNS, PRE, *ACQUISITION)
INPUTS = (*_NUMBERS, SEQUENCE)
"""All that is read of a lesion: the features, and what decides which lesions are scored."""

_LIMITS = (
    "A research score, not a probability: the publication gives no intercept and no calibration.",
    "The weights come from 69 lesions at one centre, and were chosen and tested on the same lesions.",
    "The publication states no extraction settings. The paper profile is inferred from the values that it prints.",
)


def freeze_signature(
    lesions: Sequence[Case], patients: Sequence[str], *, paper_profile_hash: str, synthetic: bool
) -> ModelFile:
    """Fix the means and deviations from lesions that have every one of `COLUMNS`. No outcome is used."""
    values = np.array([list(map(lesion.get, _NUMBERS)) for lesion in lesions], dtype=float).reshape(-1, len(_NUMBERS))
    complete = np.flatnonzero(np.isfinite(values[:, : len(COLUMNS)]).all(axis=1)).tolist()
    if len(complete) < MIN_LESIONS:
        raise TooFew(f"The signature needs {MIN_LESIONS} lesions with all of its features, and has {len(complete)}.")
    # Sorted, so that the order of the lesions cannot change the last digit of a mean.
    values = values[complete][np.lexsort(values[complete].T)]
    for index in np.flatnonzero(is_constant(values[:, : len(COLUMNS)])):
        raise ValueError(f"The signature cannot be standardised: {COLUMNS[index]} is the same for every lesion.")
    columns = {name: column for name, column in zip(_NUMBERS, values.T, strict=True) if not np.isnan(column).all()}

    def standardised(column: str) -> Standardised:
        return Standardised(column=column, mean=columns[column].mean(), sd=columns[column].std())

    terms = tuple(wanted.term(weight, standardised) for wanted, weight in WEIGHTS.items())
    sequences = tuple(sorted({str(lesions[row].get(SEQUENCE) or "") for row in complete} - {""}))
    card = Card(
        task="pulsar",
        name="signature",
        mode="published",
        event=event_in_words(THRESHOLD),
        released=False,
        synthetic=synthetic,
        lesions=len(complete),
        patients=len({patients[row] for row in complete}),
        events=None,
        profile="paper",
        profile_hash=paper_profile_hash,
        paper_auc=None,
        validated_auc=None,
        limits=_LIMITS,
        ranges=accepted_ranges((reading for term in terms for reading in term.readings), columns, PRE, ACQUISITION),
        categories={SEQUENCE: sequences} if sequences else {},
        training_patients=(),
        settings={},
        versions=installed_versions(),
    )
    scores = np.sum([term.weight * term.value(columns) for term in terms], axis=0)
    return ModelFile(format_version=1, card=card, terms=terms, output=Percentile(reference=tuple(np.sort(scores))))
