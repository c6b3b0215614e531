"""A patient's necrosis lesions under bevacizumab: the predicted response, and the observed one."""

from workers.assessments.interface import Assessment

ASSESSMENT = Assessment(
    name="bevacizumab",
    title="Bevacizumab response",
    question="Will a necrotic lesion respond to it?",
    cohort_row="treated lesion with an observed response",
    options=("profile",),
    first_series_number=9400,
    applies=lambda case, analysis: (
        case.decisions or any(o.kind in ("necrosis", "oedema") for o in analysis.result.lesions)
    ),
)
