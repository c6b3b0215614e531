"""A training study as units of work that can run in any order, the last of them batches of permutations."""

from collections.abc import Callable, Mapping
from itertools import chain, takewhile
from typing import Any, Protocol

from joblib import Parallel, delayed

from models.statistics.gate import PERMUTATIONS, PermutationTest

Results = Mapping[str, Any]
"""What `Study.run` returned for each unit so far. It may have been through JSON."""

Progress = Callable[[int, int], None]
"""Takes the units done and their total. The total falls when the permutation test ends early."""

_BATCH = 9
BATCHES = tuple(f"permutations/{start}" for start in range(0, PERMUTATIONS, _BATCH))


class Units(Protocol):
    def pending(self, results: Results, ahead: int = ...) -> list[str]: ...

    def progress(self, results: Results) -> tuple[int, int]: ...

    def run(self, unit: str) -> Any: ...


def run_units(study: Units, jobs: int = 1, progress: Progress | None = None) -> Results:
    """Run all of a study's units on this machine, in `jobs` processes."""
    results: dict[str, Any] = {}
    with Parallel(jobs, return_as="generator", batch_size=1, max_nbytes=None) as pool:
        while units := study.pending(results, ahead=jobs):
            for result, unit in zip(pool(delayed(study.run)(unit) for unit in units), units, strict=True):
                results[unit] = result
                if progress:
                    progress(*study.progress(results))
    return results


def batch_permutations(start: str) -> range:
    """The permutations of the unit `permutations/START`."""
    return range(int(start), min(int(start) + _BATCH, PERMUTATIONS))


def null_aucs(results: Results) -> list[float]:
    """The permuted AUCs in order, up to the first batch that has not been run."""
    return list(chain.from_iterable(results[batch] for batch in takewhile(results.__contains__, BATCHES)))


def pending_batches(results: Results, observed: float, ahead: int) -> list[str]:
    """The next `ahead` batches of permutations to run, or none once the test has ended."""
    if PermutationTest.sequential(observed, null_aucs(results)).finished:
        return []
    return [batch for batch in BATCHES if batch not in results][: max(ahead, 1)]


def count_units(results: Results, pending: list[str], *, permutes: bool) -> tuple[int, int]:
    """Units done, and the most that there can be."""
    remaining = {*pending, *(BATCHES if pending and permutes else ())} - results.keys()
    return len(results), len(results) + len(remaining)
