"""The clinical questions that a site's models answer: a folder for each, and here the one list of them."""

from importlib import import_module

from workers.assessments.interface import Assessment

_NAMES = ("pulsar", "necrosis", "bevacizumab")

ASSESSMENTS: dict[str, Assessment] = {name: import_module(f"{__name__}.{name}").ASSESSMENT for name in _NAMES}
