"""The risk of brain necrosis: a treated patient's factors, outcome and report."""

from workers.assessments.interface import Assessment

ASSESSMENT = Assessment(
    name="necrosis",
    title="Necrosis risk",
    question="Will a patient develop radiation necrosis?",
    cohort_row="treated patient with an outcome and enough follow-up",
    first_series_number=9200,
    applies=lambda case, analysis: analysis.tracked_visits,
)
