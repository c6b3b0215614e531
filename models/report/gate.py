"""The release gate's section of a report."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure as Drawing

from models.report.frame import Block, Cell, Figure, HtmlTable
from models.report.plots import TEAL, drawing, panels
from models.statistics.gate import PERMUTATIONS, PermutationTest, Verdict


def gate_section(verdict: Verdict | None, titles: Mapping[str, str], baseline_words: str) -> Iterator[Block]:
    """For candidates that are fitted to lesions, with a baseline to fall back on."""
    return checks_and_chance(
        verdict,
        titles,
        f"The best candidate must pass every check. If it fails, {baseline_words} is tried.",
        "Whole patients' outcomes were exchanged, and every releasable candidate was trained and tested again.",
    )


def checks_and_chance(verdict: Verdict | None, titles: Mapping[str, str], rule: str, shuffling: str) -> Iterator[Block]:
    if verdict is None:
        yield "The gate was not run, as it needs validated mode."
        return
    test, caption = verdict.permutation, shuffling
    if len(test.null) < PERMUTATIONS:
        caption += f" The test stopped after {len(test.null)} of {PERMUTATIONS} shuffles, when it could no longer pass."
    yield _checks(verdict, titles, rule)
    yield Figure("What chance achieves", caption, _permutations(test))


def _checks(verdict: Verdict, titles: Mapping[str, str], caption: str) -> HtmlTable:
    rows: list[list[str | Cell]] = [
        [titles[c.candidate], c.question, c.evidence, Cell("Yes", tone="good") if c.passed else Cell("No", tone="bad")]
        for c in verdict.checks
    ]
    return HtmlTable("The checks", caption, ["Candidate", "Question", "Evidence", "Passed"], rows, text_columns=3)


@drawing
def _permutations(test: PermutationTest) -> Drawing:
    figure, [axes] = panels(1, 2.0)
    axes.hist(test.null, bins=np.linspace(0, 1, 81).tolist(), color="#b6bfc8", rwidth=0.85, label="Shuffled outcomes")
    axes.axvline(test.observed, color=TEAL, linewidth=2.2, label="True outcomes")
    axes.set(xlim=(min(0.3, *test.null, test.observed), 1.01), xlabel="The best candidate's AUC", ylabel="Shuffles")
    axes.locator_params(axis="y", integer=True, nbins=4)
    axes.legend(loc="upper left")
    return figure
