"""The lesion whose wavelet images illustrate a site's PULSAR report."""

from itertools import product
from typing import Any

import numpy as np

from models.pulsar.columns import PRE
from store import results
from store.database import Database
from store.home import Home
from workers.analysis.pipeline import analyse
from workers.features.extraction import Unmeasurable, prepare
from workers.features.filters import filtered_values
from workers.features.profiles import PROFILES
from workers.features.region import Region
from workers.imaging.volume import Floats, Volume
from workers.tasks.cases import cache_of, snapshot


def wavelet_images(home: Home, database: Database, study: Any) -> dict[str, Floats] | None:
    """The middle slice of the largest lesion's first MR, unfiltered and in each band."""
    largest = np.argmax(study.cohort.columns[PRE])
    label = study.cohort.lesion_ids[largest].partition(".")[0]
    with database.transaction() as tx:
        patient = results.patient_with(tx, study.cohort.patient_ids[largest])
        if patient is None:
            return None
        case = snapshot(tx, home, patient).case
    analysis, recipe = analyse(case, cache_of(home, patient)), PROFILES["standard"].mr
    seen = (o for lesion in analysis.result.lesions if lesion.label == label for o in lesion.observations)
    key = next((o.feature_keys.get("mr") for o in seen if o.role == "pre"), None)
    region = next((region for region in analysis.regions if region.key == key), None)
    if region is None:
        return None
    try:
        image, mask = prepare(*region.on(analysis.scans.volume(region.visit.scan), recipe), recipe, None)
    except Unmeasurable:
        return None
    inner = Region(Volume(np.pad(np.ones(np.subtract(mask.grid.shape, 6), dtype=bool), 3), mask.grid))
    names = ["original", *(f"wavelet-{''.join(band)}" for band in product("LH", repeat=3))]
    boxes = {
        name: v.reshape(np.subtract(mask.grid.shape, 6)) for name, v in filtered_values(image, inner, recipe, names)
    }
    return {name: box[len(box) // 2] for name, box in boxes.items()}
