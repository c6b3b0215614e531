import json

import numpy as np
import pytest

from models.pulsar import signature
from models.pulsar.settings import Settings
from models.pulsar.study import Study
from models.pulsar.trainer import write_outputs
from models.training.units import run_units
from tests.support.cohorts.pulsar_cohorts import simulate


@pytest.fixture(scope="session")
def site_table(tmp_path_factory):
    """A planted cohort with everything that a site's export adds."""
    cohort, random = simulate(0, 138, "features", features=80), np.random.default_rng(0)
    cohort.columns.update({name: random.normal(size=138) for name in signature.COLUMNS})
    meta = {"voxel_mm": 1.0, "slice_mm": 1.0, "interval_days": 21.0, "followup_days": 60.0}
    cohort.columns.update({f"meta__{name}": np.full(138, value) for name, value in meta.items()})
    path = cohort.write(tmp_path_factory.mktemp("site") / "cohort.csv")
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([f"{header},meta__sequence,<script>", *(f"{row},T1 MPRAGE,x" for row in rows)]))
    provenance = {
        "profile": "standard",
        "profile_hash": "abc",
        "paper_profile_hash": "def",
        "synthetic": True,
        "icc": {"mr1__f001": 0.5, "mr1__f002": 0.9, "dose1__f003": None},
        "exclusions": {"resected": 2},
    }
    path.with_suffix(".meta.json").write_text(json.dumps(provenance))
    return path


@pytest.fixture(scope="session")
def study(site_table):
    return Study.open(site_table, Settings(repeats=1, paper_repeats=2, umap=False))


@pytest.fixture(scope="session")
def results(study):
    return run_units(study)


@pytest.fixture(scope="session")
def trained(study, results, tmp_path_factory):
    return write_outputs(study, results, tmp_path_factory.mktemp("trained"), {"MR $HHL": np.eye(8)})


@pytest.fixture
def lesion(study):
    """One of the cohort's lesions, as the service would pass it."""
    return lambda row: (
        {name: values[row] for name, values in study.cohort.columns.items()} | {"meta__sequence": "T1 MPRAGE"}
    )
