import json

import pytest

from models.necrosis.model_file import NetworkFile
from models.necrosis.settings import Settings
from models.necrosis.study import Study
from models.necrosis.trainer import write_outputs
from models.training.units import run_units
from tests.support.cohorts.necrosis_cohorts import simulate, write


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """600 synthetic patients with a signal, whose results have been through JSON as on the training queue."""
    table = write(simulate(0, 600), tmp_path_factory.mktemp("necrosis") / "cohort.csv")
    table.with_suffix(".meta.json").write_text('{"synthetic": true, "exclusions": {"no MR": 3}}')
    settings = Settings.model_validate(Settings(repeats=1, bootstraps=20).model_dump(mode="json"))
    return Study.open(table, settings)


@pytest.fixture(scope="session")
def results(study):
    return json.loads(json.dumps(run_units(study), sort_keys=True))


@pytest.fixture(scope="session")
def trained(study, results, tmp_path_factory):
    return write_outputs(study, results, tmp_path_factory.mktemp("outputs"))


@pytest.fixture(scope="session")
def model(trained):
    return NetworkFile.read(trained.released)
