"""The case that the speed targets name: a 256 x 256 x 180 MR, three lesions, a dose and a model."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from models.files.card import Card, Range
from models.files.model_file import Logistic, ModelFile, Standardised, Term
from models.pulsar.columns import PAPER
from models.pulsar.signature import WEIGHTS
from models.statistics.estimate import Estimate
from service.phantom.dialects import PLAIN
from service.phantom.patient import PhantomVisit, course
from workers.features.profiles import PROFILES


def usual_course(seed: int, lesions: int = 3, size: tuple[int, int, int] = (256, 256, 180)) -> list[PhantomVisit]:
    field_mm = (256, 256, 180)
    x, y, z = (mm / count for mm, count in zip(field_mm, size, strict=True))
    return [replace(visit, field_mm=field_mm) for visit in course(seed, lesions, (x, y, z), PLAIN)]


def timing_model() -> ModelFile:
    """It costs what the published signature does: nine features, from two MRs and a dose. It means nothing."""
    terms = []
    for number, wanted in enumerate(WEIGHTS):
        later, *earlier = (Standardised(column=c.removeprefix(PAPER), mean=0, sd=1e4) for c in wanted.columns)
        terms.append(Term(name=f"F{number + 1}", weight=0.1, reading=later, minus=next(iter(earlier), None)))
    anything = Range(low=-1e12, high=1e12, accept_low=-1e12, accept_high=1e12)
    card = Card(
        task="pulsar", name="timing", mode="validated", event="this is a benchmark", released=True, synthetic=True,
        lesions=1, patients=1, events=0, profile="standard", profile_hash=PROFILES["standard"].hash, paper_auc=None,
        validated_auc=Estimate(0.5, 0.5, 0.5), limits=(), categories={}, training_patients=(), settings={}, versions={},
        ranges={reading.label: anything for term in terms for reading in term.readings},
    )  # fmt: skip
    replicates = tuple(map(tuple, np.random.default_rng(0).normal(0.1, 0.05, (200, len(terms) + 1)).tolist()))
    return ModelFile(
        format_version=1, card=card, terms=tuple(terms), output=Logistic(intercept=0, replicates=replicates)
    )


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
