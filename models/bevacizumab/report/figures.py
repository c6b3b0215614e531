"""The report's figures. Each has a panel, or a row of panels, for each mode."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from models.bevacizumab.cohort import Cohort
from models.bevacizumab.columns import FLAIR, IBT, IRB
from models.bevacizumab.evaluation import ROC_GRID
from models.bevacizumab.findings import Findings, ModeResult
from models.bevacizumab.fitting.procedure import BASELINE, MARGIN, MODEL, SIGNATURE, TITLES
from models.bevacizumab.report.labels import GROUP_COLOURS, GROUPS, MODES, SET_COLOURS, SETS, rivals
from models.report import plots
from models.report.frame import rounded
from models.report.plots import AMBER, BLUE, INK, RED, RULE, SOFT, TEAL, drawing, panels

WEIGHTS_SHOWN = 30

_BOX = {"boxstyle": "round,pad=0.6", "facecolor": "#f4f6f8", "edgecolor": RULE}
_ARROW = {"arrowstyle": "->", "color": SOFT}


@drawing
def flow(cohort: Cohort) -> Figure:
    figure, [sets, time] = panels(2, 2.7)
    left_out = sum(cohort.exclusions.values())
    whole = f"{len(cohort) + left_out:,} lesions, {left_out:,} left out\n{len(cohort.features):,} features of each"
    sets.text(0.5, 0.85, whole, ha="center", va="center", bbox=_BOX)
    for at, (name, rows) in enumerate(cohort.sets.items()):
        x, counts = (at + 0.5) / len(cohort.sets), cohort.counts(rows)
        use = "Signature and model" if name == "training" else "Validation"
        words = f"{SETS[name]} set\n{counts['patients']} patients\n{counts['lesions']} lesions\n{use}"
        sets.text(x, 0.22, words, ha="center", va="center", bbox=_BOX)
        sets.annotate("", (x, 0.46), (0.5, 0.72), arrowprops=_ARROW)

    steps = "Radiotherapy", "Necrosis\ndiagnosed", "FLAIR, then\nbevacizumab", "FLAIR and\nLENT/SOMA"
    places = np.linspace(0.12, 0.88, len(steps))
    time.plot(places, np.full(len(steps), 0.42), "o-", color=TEAL)
    for x, step in zip(places, steps, strict=True):
        time.text(x, 0.33, step, ha="center", va="top")
    for start, stop, column in zip(places, places[1:], (IRB, IBT), strict=False):
        median = f"\n{rounded(np.median(cohort.columns[column]))} months" if column in cohort.columns else ""
        time.annotate("", (stop, 0.53), (start, 0.53), arrowprops=_ARROW | {"arrowstyle": "<->"})
        time.text((start + stop) / 2, 0.58, column[:3].upper() + median, ha="center")
    for axes in (sets, time):
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.set_axis_off()
    return figure


@drawing
def lasso(findings: Findings) -> Figure:
    figure, grid = panels(2, 2.9 * len(findings.modes), rows=len(findings.modes))
    for left, right, (mode, run) in zip(grid[::2], grid[1::2], findings.modes.items(), strict=True):
        logs, best = np.log(run.fit.penalties), int(np.argmin(run.fit.deviances))
        left.plot(logs, run.fit.deviances, "o-", color=TEAL, markersize=3.5, linewidth=1)
        left.set(title=f"{MODES[mode]}: cross-validated deviance", xlabel="log λ", ylabel="Deviance per lesion")
        for weights in run.fit.path:
            right.plot(logs[: len(weights)], weights, linewidth=1)
        right.set(title=f"Features kept: {len(run.fit.weights)}", xlabel="log λ", ylabel="Weight per SD")
        for axes in (left, right):
            axes.axvline(logs[best], color=SOFT, linestyle="--", linewidth=1)
    return figure


@drawing
def weights(findings: Findings) -> Figure:
    counts = [min(len(run.fit.weights), WEIGHTS_SHOWN) + 2 for run in findings.modes.values()]
    figure, column = panels(1, 0.5 * len(counts) + 0.2 * sum(counts), rows=len(counts), height_ratios=counts)
    for axes, (mode, run) in zip(column, findings.modes.items(), strict=True):
        largest = sorted(run.fit.weights.items(), key=lambda pair: -abs(pair[1]))[:WEIGHTS_SHOWN]
        shown = dict(sorted(largest, key=lambda pair: pair[1]))
        axes.barh(range(len(shown)), list(shown.values()), color=[GROUP_COLOURS[w > 0] for w in shown.values()])
        axes.set_yticks(range(len(shown)), [name.removeprefix(FLAIR)[:70] for name in shown], color=INK, fontsize=8.5)
        axes.axvline(0, color=SOFT, linewidth=1)
        axes.set_title(MODES[mode] + ("" if shown else ": no feature was kept"))
    return figure


@drawing
def scores_by_response(findings: Findings) -> Figure:
    figure, row = panels(len(findings.modes), 3.5)
    for axes, run in _titled(row, findings):
        for at, one in enumerate(run.sets.values()):
            for event, offset in ((True, -0.19), (False, 0.19)):
                values = one.outputs[SIGNATURE][one.events == event]
                across = at + offset + np.random.default_rng(0).uniform(-0.09, 0.09, len(values))
                label = None if at else GROUPS[event]
                axes.scatter(across, values, s=9, color=GROUP_COLOURS[event], alpha=0.55, lw=0, label=label)
                box = {"widths": 0.3, "showfliers": False, "medianprops": {"color": INK}, "manage_ticks": False}
                axes.boxplot(values, positions=[at + offset], **box)  # type: ignore[arg-type]
        axes.set_xticks(range(len(run.sets)), [SETS[name] for name in run.sets], color=INK)
        axes.set_ylabel("Radiomics score")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, markerscale=2)
    return figure


@drawing
def roc_by_set(findings: Findings, output: str) -> Figure:
    figure, pair = panels(2, 4.9)
    for axes, run in _titled(pair, findings):
        aucs = {name: auc for name, one in run.sets.items() if (auc := one.auc(output))}
        curves = {f"{SETS[name]}  {auc}": (run.sets[name].roc(output), SET_COLOURS[name]) for name, auc in aucs.items()}
        plots.plot_roc(axes, ROC_GRID, curves)
    return figure


@drawing
def waterfall(findings: Findings) -> Figure:
    figure, column = panels(1, 2.5 * len(findings.modes) + 0.3, rows=len(findings.modes))
    for axes, run in _titled(column, findings):
        order = np.argsort(-run.everyone.outputs[MARGIN], kind="stable")
        margins, events = run.everyone.outputs[MARGIN][order], run.everyone.events[order]
        for event, label in GROUPS.items():
            heights = np.where(events == event, margins, 0)
            axes.stairs(heights, fill=True, color=GROUP_COLOURS[event], label=label, linewidth=0)
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.set(xticks=[], xlim=(0, len(order)), ylabel="Score less the cut-off")
    figure.legend(*column[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


@drawing
def calibration(findings: Findings) -> Figure:
    figure, pair = panels(2, 4.3)
    for axes, run in _titled(pair, findings):
        plots.plot_calibration(axes, {SETS[n]: (one.calibration, SET_COLOURS[n]) for n, one in run.sets.items()})
    return figure


@drawing
def roc_by_predictor(findings: Findings) -> Figure:
    figure, pair = panels(2, 5.1)
    for axes, run in _titled(pair, findings):
        titles, colours = rivals(findings.study.cohort, run.fit), cycle((BLUE, AMBER, "#2f9e77", "#8d63b8", TEAL))
        fixed = {MODEL: RED, BASELINE: INK}
        curves = {title: (run.compared.roc(name), fixed.get(name) or next(colours)) for name, title in titles.items()}
        plots.plot_roc(axes, ROC_GRID, curves)
    return figure


@drawing
def decision_curves(findings: Findings) -> Figure:
    figure, grid = panels(len(findings.study.cohort.sets), 3.0 * len(findings.modes) + 0.3, rows=len(findings.modes))
    shown = [(mode, name, one) for mode, run in findings.modes.items() for name, one in run.sets.items()]
    for axes, (mode, name, one) in zip(grid, shown, strict=True):
        axes.set_title(f"{mode.title()}: {name} set")
        if one.events.any():
            curves = {TITLES[n]: (expit(one.outputs[n]), colour) for n, colour in ((MODEL, RED), (BASELINE, INK))}
            plots.plot_decision_curve(axes, one.events, curves, highest=0.95)
            axes.legend().remove()
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    return figure


def _titled(row: list[Axes], findings: Findings) -> Iterator[tuple[Axes, ModeResult]]:
    for axes in row[len(findings.modes) :]:
        axes.set_axis_off()
    for axes, (mode, run) in zip(row, findings.modes.items(), strict=False):
        axes.set_title(MODES[mode])
        yield axes, run
