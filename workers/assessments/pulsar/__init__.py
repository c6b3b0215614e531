"""Whether a staged lesion will shrink. Its predictions are part of the adaptation report, so it has no job."""

from workers.assessments.interface import Assessment

ASSESSMENT = Assessment(
    name="pulsar",
    title="PULSAR response",
    question="Will a lesion fail to shrink after its staged course?",
    cohort_row="staged lesion with an outcome",
    options=("profile", "third_course"),
)
