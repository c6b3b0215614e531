"""The choices that, with the table, fix every number of a training run."""

from pydantic import Field

from models.necrosis.fractionation import Fractionation
from models.necrosis.grades import GradedEdge
from models.necrosis.variables import NECROSIS, Variables
from models.settings import RunSettings


class Settings(RunSettings):
    bootstraps: int = Field(200, ge=20, le=2000)
    variables: Variables = NECROSIS
    grades: tuple[GradedEdge, ...] = ()
    fractionations: tuple[Fractionation, ...] = ()
    """What the cohort received, for a table that does not say."""
