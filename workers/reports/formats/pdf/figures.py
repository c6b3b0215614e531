"""A picture or a chart as the template takes it: an SVG of its shapes, and labels that the template sets."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from workers.pictures.picture import Label, Pen, Picture

_SIDE = 200


@dataclass(frozen=True)
class Figure:
    """An SVG drawing and its text labels, whose places run from 0 to 1."""

    svg: str
    labels: tuple[Label, ...]


def svg(width: float, height: float, shapes: Iterable[str]) -> str:
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">{"".join(shapes)}</svg>'


def polyline(points: ArrayLike, pen: Pen) -> str:
    dash = f' stroke-dasharray="{pen.dash[0]} {pen.dash[1]}"' if pen.dash else ""
    listed = ("%.2f " * np.size(points)) % tuple(np.ravel(points).tolist())
    stroke = f'stroke="{pen.colour}" stroke-width="{pen.width}" stroke-linejoin="round"{dash}'
    return f'<polyline points="{listed}" fill="none" {stroke}/>'


def svg_of_png(png: bytes) -> str:
    width, height = Image.open(io.BytesIO(png)).size
    encoded = base64.b64encode(png).decode()
    return svg(width, height, [f'<image width="{width}" height="{height}" href="data:image/png;base64,{encoded}"/>'])


def figure_of(picture: Picture) -> Figure:
    """An MR picture as a figure. Its lines stay vectors, with a dark edge to show on bright tissue and in greyscale."""
    buffer = io.BytesIO()
    Image.fromarray(picture.grey).save(buffer, "JPEG", quality=92)
    encoded = base64.b64encode(buffer.getvalue()).decode()
    shapes = [f'<image width="{_SIDE}" height="{_SIDE}" href="data:image/jpeg;base64,{encoded}"/>']
    for line in picture.lines:
        shapes.append(polyline(line.places * _SIDE, Pen("#000000", line.pen.width + 1.2, line.pen.dash)))
    shapes += [polyline(line.places * _SIDE, line.pen) for line in picture.lines]
    return Figure(svg(_SIDE, _SIDE, shapes), picture.labels)
