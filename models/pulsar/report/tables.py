"""The report's tables."""

import numpy as np
from scipy.stats import mannwhitneyu

from models.arrays import Floats
from models.pulsar.candidates import TITLES
from models.pulsar.cohort import Cohort
from models.pulsar.columns import ACQUISITION, FOLLOW_UP_DAYS, VOLUMES
from models.pulsar.findings import MEASURES, Findings
from models.pulsar.report.labels import GROUPS, MODES
from models.report.frame import Cell, HtmlTable, p_value, rounded
from models.settings import Mode
from models.statistics.gate import LEVEL

_MEASURE_NAMES = ("AUC", "Sensitivity", "Specificity", "Accuracy", "Precision", "F1")
_COLUMN_NAMES = dict(
    zip(
        (*VOLUMES, *ACQUISITION, FOLLOW_UP_DAYS),
        (
            "Pre-treatment volume, mm³",
            "Intra-treatment volume, mm³",
            "Follow-up volume, mm³",
            "Largest voxel spacing, mm",
            "Slice spacing, mm",
            "Days between the two MRs",
            "Days to follow-up",
        ),
        strict=True,
    )
)
_DIAMETER = "mr1__original_shape_Maximum3DDiameter"


def side_by_side(findings: Findings) -> HtmlTable:
    def standing(name: str) -> Cell:
        if name == findings.released:
            return Cell("Released", tone="good")
        if not findings.study.candidates[name].releasable:
            return Cell("Needs the second dose, so never released", tone="faint")
        return Cell("Best candidate" if findings.verdict and name == findings.verdict.best else "")

    rows: list[list[str | Cell]] = []
    for name in dict.fromkeys(name for models in findings.modes.values() for name in models):
        row: list[str | Cell] = [TITLES[name], standing(name)]
        for model in (models.get(name) for models in findings.modes.values()):
            row += map(Cell.of, (model.auc, model.three_fold_auc) if model else (None, None))
        if findings.optimism:
            row.append(Cell(f"{findings.optimism[name]:+.2f}", tone="strong") if name in findings.optimism else "")
        rows.append(row)
    header = ["Model", "", *(f"{mode.title()}, {folds}-fold" for mode in findings.modes for folds in (5, 3))]
    header += ["Paper mode higher by"] if findings.optimism else []
    caption = "AUC and its 95% interval. The 5-fold figure is the one quoted elsewhere."
    return HtmlTable("5-fold against 3-fold, in each mode", caption, header, rows, text_columns=2)


def cohort_description(cohort: Cohort) -> HtmlTable:
    def spread(values: Floats) -> Cell:
        if np.isnan(values).all():
            return Cell.of(None)
        low, median, high = (rounded(value) for value in np.nanquantile(values, [0, 0.5, 1]))
        return Cell(median, f"{low}\N{EN DASH}{high}")

    groups = [np.ones(len(cohort), dtype=bool), cohort.events, ~cohort.events]
    alone = np.bincount(cohort.patients)[cohort.patients] == 1
    rows: list[list[str | Cell]] = [
        ["Patients", *(str(len(set(cohort.patients[group]))) for group in groups)],
        ["Lesions", *(str(group.sum()) for group in groups)],
        ["A patient's only lesion", *(str((group & alone).sum()) for group in groups)],
    ]
    for column, label in (_COLUMN_NAMES | {_DIAMETER: "Pre-treatment 3D diameter, mm"}).items():
        if column in cohort.columns:
            rows.append([label, *(spread(cohort.columns[column][group]) for group in groups)])
    caption = "Counts, or the median and range. A patient can count in both groups."
    return HtmlTable("Table 1. Patients and lesions", caption, ["", "All", *GROUPS.values()], rows)


def performance(findings: Findings, mode: Mode) -> HtmlTable:
    def cell(name: str, measure: str) -> Cell:
        model = findings.modes[mode][name]
        plain = Cell.of(model.measures[measure])
        return (
            Cell(f"{plain.text} ± {model.samples[measure].std(ddof=1):.2f}", plain.detail) if mode == "paper" else plain
        )

    splits = next(iter(findings.modes[mode].values())).splits
    caption = {
        "paper": f"Mean ± SD over {splits} splits, and the 95% interval of that mean. The splits share their lesions, "
        "so these intervals are far too narrow. A lesion is called at the SVM's boundary.",
        "validated": f"From {splits} splits grouped by patient, with 95% intervals from a bootstrap of patients. "
        "A lesion is called when its probability exceeds the event rate among its training lesions.",
    }[mode]
    rows: list[list[str | Cell]] = [
        [TITLES[name], *(cell(name, measure) for measure in MEASURES)] for name in findings.modes[mode]
    ]
    return HtmlTable(f"Table 2. Performance: {MODES[mode].lower()}", caption, ["Model", *_MEASURE_NAMES], rows)


def pairwise(findings: Findings, mode: Mode) -> HtmlTable:
    pairs = findings.pairwise(mode)
    level = LEVEL / len(pairs)
    rows: list[list[str | Cell]] = [
        [
            f"{TITLES[one]} against {TITLES[other]}",
            *(
                Cell(f"{p_value(p)} *", tone="strong") if p < level else Cell(p_value(p), tone="faint")
                for p in ps.values()
            ),
        ]
        for (one, other), ps in pairs.items()
    ]
    test = {
        "paper": "Welch's test over the splits, which takes them for independent and so overstates every difference.",
        "validated": "A paired bootstrap of patients.",
    }[mode]
    caption = f"{test} A star marks p below {level:.4f}, Bonferroni's level for {len(pairs)} pairs."
    return HtmlTable(f"Table 3. Pairwise p-values: {MODES[mode].lower()}", caption, ["Pair", *_MEASURE_NAMES], rows)


def confusion(findings: Findings, mode: Mode) -> HtmlTable:
    events = findings.study.cohort.events
    cells = ((True, True), (True, False), (False, True), (False, False))
    rows = [
        [TITLES[name], *(str(np.sum((events == truth) & (model.called == call))) for truth, call in cells)]
        for name, model in findings.modes[mode].items()
    ]
    header = ["Model", "True positive", "False negative", "False positive", "True negative"]
    caption = "One pass of 5-fold cross-validation. Positive means did not shrink."
    return HtmlTable(f"Confusion matrices: {MODES[mode].lower()}", caption, header, rows)


def probabilities(findings: Findings, mode: Mode) -> HtmlTable:
    events = findings.study.cohort.events
    rows = []
    for name, model in findings.modes[mode].items():
        test = model.calibration.hosmer_lemeshow
        rows.append(
            [
                TITLES[name],
                *(_mean_and_sd(model.probabilities[events == event]) for event in GROUPS),
                f"{model.calibration.predicted:.2f}",
                f"{model.calibration.brier:.3f}",
                p_value(test.p_value) if test else "\N{EN DASH}",
            ]
        )
    caption = (
        f"Mean ± SD by outcome. The observed rate is {events.mean():.2f}, and giving that to every lesion has a Brier "
        f"score of {events.var():.3f}; lower is better. Hosmer-Lemeshow ignores patients, so it is only a guide."
    )
    header = ["Model", *GROUPS.values(), "Mean predicted", "Brier", "Hosmer-Lemeshow p"]
    return HtmlTable(f"Probabilities: {MODES[mode].lower()}", caption, header, rows)


def features(findings: Findings, mode: Mode, name: str) -> HtmlTable:
    cohort, fit = findings.study.cohort, findings.modes[mode][name].fit
    events = cohort.events
    rows: list[list[str | Cell]] = []
    for index, (term, values) in enumerate(zip(fit.terms, np.array(fit.values), strict=True)):
        raw = term.reading.raw(cohort.columns) - (term.minus.raw(cohort.columns) if term.minus else 0)
        block, _, feature = term.name.removeprefix("paper__").partition("__")
        detail = [TITLES.get(block, "Volume"), *([f"in {fit.votes[index]:.0%} of splits"] if fit.votes else [])]
        rows.append(
            [
                f"F{index + 1}",
                Cell(feature or term.name, ", ".join(detail)),
                f"{(fit.svm_weights[index] if fit.svm_weights else term.weight):+.3f}",
                *(
                    Cell(_mean_and_sd(values[events == event]), _raw_median(raw[events == event], bool(term.minus)))
                    for event in GROUPS
                ),
                p_value(mannwhitneyu(values[events], values[~events]).pvalue),
            ]
        )
    caption = (
        "Fitted to the whole cohort. Z-scores as mean ± SD, over the raw median. Features that were chosen for "
        "differing between these lesions have p-values that prove nothing."
        if rows
        else "LASSO kept no feature, so this model gives every lesion the same probability."
    )
    header = ["", "Feature", "SVM weight" if fit.svm_weights else "Log-odds weight", *GROUPS.values(), "Mann-Whitney p"]
    return HtmlTable(f"Table 4. {TITLES[name]}: {MODES[mode].lower()}", caption, header, rows, text_columns=2)


def _mean_and_sd(values: Floats) -> str:
    return f"{values.mean():.2f} ± {values.std(ddof=1):.2f}"


def _raw_median(values: Floats, is_change: bool) -> str:
    known = values[~np.isnan(values)]
    return f"{'raw change' if is_change else 'raw'} {rounded(np.median(known))}" if len(known) else ""
