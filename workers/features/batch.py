"""Features for many pairs of files, where one bad pair stops no other."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from models.tables.table import TableError, column_key, read_table
from workers.features.extraction import Engine, Unmeasurable, extract, head_statistics
from workers.features.files import read_image, read_mask
from workers.features.perturbation import perturbed_features
from workers.features.profiles import Recipe
from workers.imaging.volume import Floats


@dataclass(frozen=True)
class ImageAndMask:
    """An image, a mask and a label, as the user typed them. Relative paths start at `folder`."""

    image: str
    mask: str
    label: str
    folder: Path = Path()
    notes: dict[str, str] = field(default_factory=dict)
    """The batch file's other columns."""


@dataclass(frozen=True)
class Request:
    """What to compute for every pair."""

    recipe: Recipe
    names: tuple[str, ...]
    engine: Engine = "numba"
    lps: bool = False
    perturbations: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Extracted:
    """A pair's values, as far as they could be computed, and the problem that stopped the rest."""

    values: dict[str, float]
    perturbed: dict[str, Floats]
    problem: str = ""


def read_pairs(path: Path, label: int) -> list[ImageAndMask]:
    """The rows of a batch file. `label` is for rows that give none."""
    table = read_table(path, ("Image", "Mask"))
    if not table:
        raise TableError(f"{path.name} has no rows under its header.")
    labels = table.text("Label") if "Label" in table else [""] * len(table)
    notes = {name: table.text(name) for name in table.columns if column_key(name) not in {"image", "mask", "label"}}
    return [
        ImageAndMask(
            image, mask, labels[row] or str(label), path.parent, {name: cells[row] for name, cells in notes.items()}
        )
        for row, (image, mask) in enumerate(zip(table.text("Image"), table.text("Mask"), strict=True))
    ]


def measure_pairs(pairs: Sequence[ImageAndMask], request: Request, jobs: int) -> Generator[Extracted, None, None]:
    """Each pair's outcome, in order, computed on `jobs` threads."""
    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(partial(_measure, request=request), pairs)


def _measure(pair: ImageAndMask, request: Request) -> Extracted:
    values: dict[str, float] = {}
    recipe, names, engine = request.recipe, request.names, request.engine
    try:
        mask = read_mask(_path(pair.folder, pair.mask), _label(pair.label), lps=request.lps)
        image = read_image(_path(pair.folder, pair.image), lps=request.lps)
        mask = mask.reoriented(image.grid.direction)
        head = head_statistics(image) if recipe.standardise else None
        values = extract(image, mask, recipe, names=names, engine=engine, head=head)
        if not request.perturbations:
            return Extracted(values, {})
        perturbed = perturbed_features(
            image, mask, recipe, n=request.perturbations, seed=request.seed, names=names, engine=engine, head=head
        )
    except (Unmeasurable, ValueError, OSError, RuntimeError, MemoryError) as error:
        return Extracted(values, {}, " ".join(str(error).split()) or type(error).__name__)
    return Extracted(values, perturbed)


def _path(folder: Path, typed: str) -> Path:
    if not typed:
        raise ValueError("The row needs both an Image and a Mask.")
    return folder / Path(typed.replace("\\", "/")).expanduser()


def _label(typed: str) -> int:
    with suppress(ValueError):
        if (number := float(typed.replace(",", "."))).is_integer() and number > 0:
            return int(number)
    raise ValueError(f'The label "{typed}" is not a whole number above zero.')
