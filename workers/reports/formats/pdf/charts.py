"""A lesion's volume over time and its dose-volume histograms. Lengths are in mm on the page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from workers.imaging.doses.dvh import Dvh
from workers.imaging.volume import Floats
from workers.pictures.picture import Label, Pen
from workers.reports import wording
from workers.reports.formats.pdf.figures import Figure, polyline, svg

HEIGHT_MM = 46.0

_INK, _GREY, _ACCENT = "#16222e", "#55626e", "#0f5c78"
_RULE, _AXIS = Pen("#d9dfe4", 0.15), Pen(_GREY, 0.2)
_CURVES = (
    Pen(_ACCENT, 0.55),
    Pen("#b4530a", 0.55, (1.8, 0.9)),
    Pen(_INK, 0.55, (0.5, 0.7)),
    Pen("#7a4fa3", 0.3),
    Pen("#3c7a3a", 0.3, (3.2, 0.9)),
)
_LEFT_MM, _RIGHT_MM, _BOTTOM_MM = 9.0, 5.0, 9.0


@dataclass
class _Chart:
    """Both axes start at zero, so that a small change looks small."""

    width_mm: float
    x_end: float
    y_end: float
    top_mm: float = 4.0
    inset_mm: float = 0.0

    def __post_init__(self) -> None:
        self.shapes: list[str] = []
        self.labels: list[Label] = []

    def at(self, x: ArrayLike, y: ArrayLike) -> Floats:
        across = np.interp(x, [0, self.x_end], [_LEFT_MM + self.inset_mm, self.width_mm - _RIGHT_MM])  # type: ignore[arg-type]
        down = np.interp(y, [0, self.y_end], [HEIGHT_MM - _BOTTOM_MM, self.top_mm])  # type: ignore[arg-type]
        return np.stack([across, down], axis=-1)

    def write(
        self, text: str, across: float, down: float, align: Literal["left", "center", "right"], colour: str = _GREY
    ) -> None:
        self.labels.append(Label(text, across / self.width_mm, down / HEIGHT_MM, align, colour))

    def axes(self, x_ticks: Sequence[float], y_ticks: Sequence[float], x_title: str) -> None:
        for y in y_ticks:
            down = self.at(0, y)[1]
            self.shapes.append(polyline([[_LEFT_MM, down], [self.width_mm - 1, down]], _RULE if y else _AXIS))
            self.write(f"{y:g}", _LEFT_MM - 1.5, down, "right")
        for x in x_ticks:
            across, down = self.at(x, 0)
            self.shapes.append(polyline([[across, down], [across, down + 1]], _AXIS))
            self.write(f"{x:g}", across, down + 3, "center")
        self.write(x_title, (_LEFT_MM + self.width_mm) / 2, HEIGHT_MM - 2, "center")

    def figure(self) -> Figure:
        return Figure(svg(self.width_mm, HEIGHT_MM, self.shapes), tuple(self.labels))


def _ticks(highest: float) -> list[float]:
    """Round values from zero to `highest` or just beyond."""
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= highest * 0.999)
    return [step * n for n in range(math.ceil(highest / step) + 1)]


def volume_chart(volumes_mm3: Sequence[tuple[date, float | None]], width_mm: float) -> Figure:
    """Chart a lesion's volume against time. The line breaks at a visit without a volume."""
    start = volumes_mm3[0][0]
    days = [(when - start).days for when, _ in volumes_mm3]
    y_ticks = _ticks(max(1.0, *(volume or 0 for _, volume in volumes_mm3)) / 1000)
    chart = _Chart(width_mm, max(days[-1], 1), y_ticks[-1], top_mm=5, inset_mm=5)
    x_ticks = days if len(days) < 3 or min(np.diff(days)) > days[-1] / 9 else _ticks(max(days[-1], 5))
    chart.axes([x for x in x_ticks if x <= days[-1]], y_ticks, f"Days since {wording.day(start)}")
    last, labelled_mm = None, math.inf
    for day, (_, volume_mm3) in reversed(list(zip(days, volumes_mm3, strict=True))):
        point = None if volume_mm3 is None else chart.at(day, volume_mm3 / 1000)
        if point is not None and volume_mm3 is not None:
            chart.shapes.append(f'<circle cx="{point[0]:.2f}" cy="{point[1]:.2f}" r="0.95" fill="{_ACCENT}"/>')
            if last is not None:
                chart.shapes.append(polyline([last, point], _CURVES[0]))
            if labelled_mm - point[0] > 7.5:
                chart.write(wording.cc(volume_mm3), point[0] + 1.5, point[1] - 3, "center", _INK)
                labelled_mm = point[0]
        last = point
    return chart.figure()


def dvh_chart(curves: Sequence[tuple[str, Dvh]], width_mm: float) -> Figure:
    """Chart the last five of these named dose-volume histograms."""
    curves = curves[-len(_CURVES) :]
    columns = int((width_mm - _LEFT_MM) // 25)
    x_ticks = _ticks(max(0.1, *(dvh.max_gy for _, dvh in curves)))
    chart = _Chart(width_mm, x_ticks[-1], 100, top_mm=3 + 3.2 * math.ceil(len(curves) / columns))
    chart.axes(x_ticks, (0, 25, 50, 75, 100), "Dose, Gy")
    shares = np.concatenate([[1, 0.999, 0.995], np.linspace(0.99, 0.01, 99), [0.005, 0.001, 0]])
    for number, ((name, dvh), pen) in enumerate(zip(curves, _CURVES, strict=False)):
        chart.shapes.append(polyline(chart.at([0, *map(dvh.dose_to_gy, shares)], [100, *(100 * shares)]), pen))
        across, down = _LEFT_MM + 25 * (number % columns), 2 + 3.2 * (number // columns)
        chart.shapes.append(polyline([[across, down], [across + 5, down]], pen))
        chart.write(name, across + 6, down, "left", _INK)
    return chart.figure()
