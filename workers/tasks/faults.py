"""Describing an exception for the log. Its message may quote a patient's data; its type and place cannot."""

import traceback
from pathlib import Path


def places(error: BaseException) -> list[str]:
    """The file and line of each frame of an exception's traceback, outermost first."""
    return [f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]


def described(error: BaseException) -> dict[str, str]:
    return {"cause": type(error).__name__, "where": " > ".join(places(error)[-12:])}
