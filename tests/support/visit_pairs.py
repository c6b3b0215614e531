"""Random pairs of visits whose matches are known, and how an analysis scores on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydicom import Dataset

from service.phantom.anatomy import BRAIN_RADII_MM, PhantomLesion, Triple
from service.phantom.encoding import save, structure_set
from service.phantom.patient import PhantomVisit, random_motion, scatter_lesions
from tests.support.planted_lesions import FIELD_MM, SCANS, Head, PlantedVisit, Shift, head
from workers.analysis.case import Case
from workers.analysis.pipeline import analyse
from workers.analysis.result import Result
from workers.dicom.folders import find
from workers.imaging.rigid import move
from workers.imaging.volume import Floats
from workers.offline import cases_of

SPACINGS_MM: tuple[Triple, ...] = ((1.5, 1.5, 1.5), (1.2, 1.2, 2.0), (1.2, 1.2, 3.0), (1.0, 1.0, 5.0))
DRIFT_MM = 1.0
"""How far a lesion's centre may move within the tissue round it."""
SHIFT_MM = 10.0


@dataclass(frozen=True)
class Pair:
    """`earlier_name` has, for each ROI name of the second visit, that of the same lesion at the first, if any."""

    first: PhantomVisit
    second: PhantomVisit
    earlier_name: dict[str, str | None]
    in_one_roi: bool = False
    """The second visit's lesions are exported as the pieces of one ROI."""
    shifts_mm: tuple[float, ...] = ()
    """How far each lesion of both visits has moved within the head."""

    @property
    def objects(self) -> list[Dataset]:
        second = self.second
        if not self.in_one_roi:
            return [*self.first.objects, *second.objects]
        rings = [ring for lesion in second.lesions for ring in lesion.contours(second.grid, second.pose)]
        return [*self.first.objects, *second.images, structure_set(second.study, second.images, [("GTV", rings)])]


@dataclass(frozen=True)
class Score:
    outlines: int
    wrong: int
    holds: tuple[str, ...]
    error_mm: float | None
    """The largest error of the registration at any lesion of either visit."""


def _direction(rng: np.random.Generator) -> Floats:
    vector = rng.standard_normal(3)
    return vector / np.linalg.norm(vector)


def _in_phantom(centre_mm: Floats, radius_mm: float) -> bool:
    return bool(np.linalg.norm(centre_mm / (BRAIN_RADII_MM - radius_mm - 2)) < 1)


def random_sites(rng: np.random.Generator, count: int, fits: Callable[[Floats, float], bool]) -> list[PhantomLesion]:
    """Lesions at their largest. About a third lie 2 to 5 mm from another."""
    sites: list[PhantomLesion] = []
    while len(sites) < count:
        (site,) = scatter_lesions(rng, 1, (3.5, 10), 0)
        if sites and rng.random() < 0.35:
            other = sites[rng.integers(len(sites))]
            apart_mm = max(site.radii_mm) + max(other.radii_mm) + rng.uniform(2, 5)
            site = replace(site, centre_mm=tuple((other.centre_mm + apart_mm * _direction(rng)).tolist()))
        centre, radius_mm = np.array(site.centre_mm), max(site.radii_mm)
        clear = all(np.linalg.norm(centre - s.centre_mm) >= radius_mm + max(s.radii_mm) + 2 for s in sites)
        if clear and fits(centre, radius_mm):
            sites.append(site)
    return sites


def _contourable(visit: PhantomVisit, lesion: PhantomLesion) -> bool:
    index, reach = visit.grid.to_index(visit.centre_mm(lesion)), max(lesion.radii_mm) / visit.grid.spacing_mm
    inside = (index > reach).all() and (index < np.array(visit.grid.size) - 1 - reach).all()
    return bool(inside and lesion.contours(visit.grid, visit.pose))


def _contoured(
    rng: np.random.Generator, visit: PhantomVisit, lesions: dict[int, PhantomLesion]
) -> tuple[PhantomVisit, dict[int, str]]:
    """The visit with those lesions that its scan shows, named in a random order, and each site's name."""
    shown = [site for site, lesion in lesions.items() if _contourable(visit, lesion)]
    names = {shown[index]: f"GTV{number}" for number, index in enumerate(rng.permutation(len(shown)), 1)}
    return replace(visit, lesions=[replace(lesions[site], name=name) for site, name in names.items()]), names


def _fates(
    rng: np.random.Generator, sites: Sequence[PhantomLesion]
) -> tuple[dict[int, PhantomLesion], dict[int, PhantomLesion]]:
    """The lesions of each visit, by site. Each changes its size, and about one in four is at one visit only."""
    before, after = {}, {}
    for number, site in enumerate(sites):
        ratio, fate = float(np.exp(rng.uniform(np.log(0.15), np.log(2.5)))), rng.random() if number else 1
        drifted = tuple((site.centre_mm + rng.uniform(0, DRIFT_MM) * _direction(rng)).tolist())
        if fate > 0.12:
            before[number] = site.scaled(min(1, 1 / ratio))
        if not 0.12 < fate < 0.24:
            after[number] = replace(site.scaled(min(1, ratio)), centre_mm=drifted)
    return before, after


def random_pair(seed: int) -> Pair:
    """A phantom with 1 to 20 lesions."""
    rng = np.random.default_rng(seed)
    while True:
        before, after = _fates(rng, random_sites(rng, 1 + seed % 20, _in_phantom))
        first = PhantomVisit(f"PAIR{seed}", 0, [], head=seed, spacing_mm=SPACINGS_MM[rng.integers(4)])
        second = replace(first, day=30, pose=random_motion(rng, 20, 30), spacing_mm=SPACINGS_MM[rng.integers(4)])
        if rng.random() < 0.3:
            height_mm, offset_mm = rng.uniform(60, 100), rng.uniform(-25, 25)
            second = replace(second, field_mm=(176, 208, height_mm), field_offset_mm=(0, 0, offset_mm))
        (first, old), (second, new) = _contoured(rng, first, before), _contoured(rng, second, after)
        if old and new:
            return Pair(first, second, {name: old.get(site) for site, name in new.items()})


def planted_pair(data: Path, seed: int) -> Pair:
    """A real head with 1 to 12 lesions, whose tissue shifts round one of them. Every third follow-up is one ROI."""
    rng, real = np.random.default_rng(seed), head(data, seed % len(SCANS))
    in_one_roi = seed % 3 == 2
    while True:
        sites = random_sites(
            rng, 1 + rng.integers(12), lambda centre, radius_mm: real.depth_at(centre)[0] > radius_mm + 2
        )
        sites = [replace(site, mottle=rng.choice([0.3, 0.8], p=[0.7, 0.3])) for site in sites]
        before, after = _fates(rng, sites)
        shift = _shift(rng, real, sites[0])
        after = {number: shift.carrying(lesion) for number, lesion in after.items()}
        spacings = [SPACINGS_MM[n] for n in rng.integers(4, size=2)]
        # Lesions that meet on the slices have merged, and no one match is the right one.
        if not _lie_apart([*after.values()], 1 + in_one_roi * spacings[1][2]):
            continue
        first = PlantedVisit(f"PAIR{seed}", 0, [], spacing_mm=spacings[0], field_mm=FIELD_MM, source=real.scans[0])
        second = replace(first, day=30, pose=random_motion(rng, 12, 20), spacing_mm=spacings[1], source=real.scans[1])
        first, old = _contoured(rng, replace(first, swollen=[before[0]]), before)
        second, new = _contoured(rng, replace(second, shift=shift), after)
        if 0 in old and 0 in new:
            shifts_mm = (np.linalg.norm(np.subtract(after[n].centre_mm, before[n].centre_mm)) for n in {*old} & {*new})
            names = {name: old.get(site) for site, name in new.items()}
            return Pair(first, second, names, in_one_roi, tuple(map(float, shifts_mm)))


def _shift(rng: np.random.Generator, real: Head, lesion: PhantomLesion) -> Shift:
    by_mm = rng.uniform(0.4, 1) * SHIFT_MM * _direction(rng)
    return Shift(real, lesion.centre_mm + by_mm, by_mm, rng.uniform(15, 30))


def _lie_apart(lesions: Sequence[PhantomLesion], gap_mm: float) -> bool:
    return all(
        np.linalg.norm(np.subtract(a.centre_mm, b.centre_mm)) >= max(a.radii_mm) + max(b.radii_mm) + gap_mm
        for a, b in combinations(lesions, 2)
    )


def analysed(pair: Pair) -> Result:
    with TemporaryDirectory() as name:
        folder = Path(name)
        save(pair.objects, folder)
        (case,) = cases_of(find([folder], folder, print, lambda *_: None), Case("", "", []))
        return analyse(case).result


def score(pair: Pair) -> Score:
    return score_of(analysed(pair), pair)


def score_of(result: Result, pair: Pair) -> Score:
    """A later lesion is right if it is reported alone, with exactly its earlier outline. Else it is held, or wrong."""
    second = pair.second
    holds = tuple(hold.code.value for hold in result.holds)
    if len(result.time_points) < 2:
        return Score(len(second.lesions), 0, holds, None)
    right = set()
    for lesion in result.lesions:
        *earlier, now = lesion.observations
        if now.date == second.study.day and now.state in ("matched", "new"):
            shown = min(second.lesions, key=lambda one: np.linalg.norm(second.centre_mm(one) - now.centroid_mm))
            is_alone = abs(now.volume_mm3 / _contoured_mm3(second, shown) - 1) < 0.002
            if is_alone and pair.earlier_name[shown.name] == (earlier[0].roi_name if earlier else None):
                right.add(shown.name)
    held = {one.decision["roi"] for hold in result.holds for one in hold.choices if "roi" in one.decision}
    centres = np.array([lesion.centre_mm for lesion in (*pair.first.lesions, *second.lesions)])
    errors = move(np.reshape(result.time_points[1].to_first_scan, (4, 4)) @ second.pose, centres) - centres
    wrong = len(second.lesions) - len(right) - len(held)
    return Score(len(second.lesions), wrong, holds, float(np.linalg.norm(errors, axis=1).max()))


def _contoured_mm3(visit: PhantomVisit, lesion: PhantomLesion) -> float:
    """The areas of its contours, times the slice spacing."""
    rings = lesion.contours(visit.grid, visit.pose)
    areas = [np.linalg.norm(np.cross(ring, np.roll(ring, 1, axis=0)).sum(axis=0)) / 2 for ring in rings]
    return float(sum(areas) * visit.spacing_mm[2])


def stranger_is_held(seed: int) -> bool:
    """The hardest stranger: another head, with lesions in the same places."""
    pair = random_pair(seed)
    result = analysed(replace(pair, second=replace(pair.second, head=seed + 1000)))
    return [hold.code.value for hold in result.holds] == ["poor_registration"] and len(result.time_points) == 1
