"""An assessment's job while objects keep arriving, in a real PostgreSQL."""

from contextlib import closing
from dataclasses import replace

import pytest
from pydicom.uid import RawDataStorage

from service.actions import registry
from service.actions.actor import Actor
from service.actions.importing import store_all
from service.phantom import encoding
from service.runtime.site import connect
from store import jobs
from tests.models.necrosis.networks import white_matter_model
from tests.support.sites import bare_site
from tests.workers.assessments.necrosis.cases import CT_STUDY, fractionated
from workers.dicom.folders import find
from workers.tasks import assessing, issuing


def unseen(*_):
    pass


@pytest.fixture
def home(tmp_path):
    with bare_site(tmp_path / "home") as running:
        yield running


@pytest.fixture
def database(home):
    with closing(connect(home)) as connected:
        with connected.transaction() as tx:
            registry.set_state(tx, registry.add(tx, white_matter_model(), Actor("tester")), "active", Actor("tester"))
        yield connected


def test_an_object_that_arrives_meanwhile_withholds_only_a_report_it_may_change(home, database, tmp_path, monkeypatch):
    def store(datasets):
        paths = encoding.save(datasets, tmp_path / "sent")
        return store_all(home, database, find(paths, tmp_path, unseen, unseen), unseen)

    def assess_while_one_arrives_in(study):
        """How many assessments and reports the site has afterwards."""

        def rendered_then_overtaken(*arguments, **options):
            reports = rendered(*arguments, **options)
            assert store([study.dataset(RawDataStorage, "MR", "Raw")]) == {patient}
            return reports

        monkeypatch.setattr(issuing, "rendered", rendered_then_overtaken)
        with database.transaction() as tx:
            tx.run("DELETE FROM jobs")
            jobs.request(tx, patient, "necrosis", live=False)
            job = jobs.claim(tx, "lease", 600, live=False)
        assessing.assess(home, database, job)
        with database.transaction() as tx:
            return [tx.value(f"SELECT count(*) FROM {table}") for table in ("current_assessments", "reports")]

    [patient], rendered = store(fractionated()), issuing.rendered
    assert assess_while_one_arrives_in(CT_STUDY) == [1, 0]
    with database.transaction() as tx:
        assert tx.value("SELECT wanted > done AND due_at <= now() FROM jobs WHERE stage = 'necrosis'")
    assert assess_while_one_arrives_in(replace(CT_STUDY, name="Unrelated")) == [1, 1]
