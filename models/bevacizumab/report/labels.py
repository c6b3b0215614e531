"""The words and colours that the report's tables and figures share."""

from models.bevacizumab.cohort import Cohort
from models.bevacizumab.columns import SetName
from models.bevacizumab.fitting.fit import Fit
from models.bevacizumab.fitting.procedure import BASELINE, CLINICAL, MODEL, TITLES, alone
from models.report.plots import AMBER, BLUE, INK, RED, TEAL
from models.settings import Mode

MODES: dict[Mode, str] = {"paper": "Paper mode (optimistic)", "validated": "Validated"}
SETS: dict[SetName, str] = {"training": "Training", "internal": "Internal", "external": "External"}
SET_COLOURS: dict[SetName, str] = {"training": INK, "internal": TEAL, "external": AMBER}
GROUPS = {True: "Responded", False: "Did not respond"}
GROUP_COLOURS = {True: BLUE, False: RED}


def rivals(cohort: Cohort, fit: Fit) -> dict[str, str]:
    """The outputs that the model is compared with, after the model itself, and their titles."""
    singly = {alone(one.column): one.title for one in cohort.predictors if one.column in fit.clinical}
    return {MODEL: TITLES[MODEL], CLINICAL: "Clinical predictors together", **singly, BASELINE: TITLES[BASELINE]}
