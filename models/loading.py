"""Reading a model file of any task."""

from pathlib import Path

from pydantic import ConfigDict

from models.files.model_file import ModelFile, SavedModel
from models.necrosis.model_file import NetworkFile

Model = ModelFile | NetworkFile


class _Outline(SavedModel):
    model_config = ConfigDict(extra="ignore")

    nodes: list[object] | None = None

    @property
    def form(self) -> type[Model]:
        return ModelFile if self.nodes is None else NetworkFile


def parse_model(text: str, source: str) -> Model:
    return _Outline.parse(text, source).form.parse(text, source)


def read_model(path: Path) -> Model:
    return _Outline.read(path).form.read(path)
