"""Joining a necrosis and the oedema round it into one lesion, however they were drawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from workers.analysis.cache import Cache
from workers.analysis.lesions.outlines import Outline
from workers.imaging.tracing import union
from workers.imaging.volume import Grid

RIM_MM = 5.0
"""The enhancing rim between a necrotic core and its oedema is often drawn as neither."""


def fuse(outlines: Sequence[Outline], scan: Grid, cache: Cache) -> list[Outline]:
    """The outlines, with each necrosis and the oedema that adjoins it joined into one."""
    linked = np.array(
        [[n < m and _belong_together(a, b) for m, b in enumerate(outlines)] for n, a in enumerate(outlines)]
    )
    count, labels = connected_components(linked, directed=False) if len(outlines) else (0, [])
    groups = ([one for one, label in zip(outlines, labels, strict=True) if label == n] for n in range(count))
    return [_as_one(group, scan, cache) if len(group) > 1 else group[0] for group in groups]


def _belong_together(a: Outline, b: Outline) -> bool:
    """Two that are each named as necrosis, or each as oedema, were drawn apart on purpose."""
    if a.held or b.held or {a.roi.side, b.roi.side} == {"L", "R"} or (a.kind == b.kind and not (a.vague and b.vague)):
        return False
    gaps_mm = KDTree(a.shape.vertices_mm).query(b.shape.vertices_mm, distance_upper_bound=RIM_MM)[0]
    return bool(np.isfinite(gaps_mm).any()) or a.overlap(b) > 0


def _as_one(group: Sequence[Outline], scan: Grid, cache: Cache) -> Outline:
    core, *others = group = sorted(group, key=lambda one: one.kind != "necrosis")
    shapes = [one.shape for one in group]
    inputs = [shape.key for shape in shapes], scan.origin_mm.tolist(), scan.spacing_mm.tolist(), scan.direction.tolist()
    return replace(
        core,
        roi=replace(core.roi, name=" + ".join(one.roi.name for one in group), stated_volume_cc=None),
        shape=cache.get("union", inputs, lambda: union(shapes, scan)),
        replaces=[*core.replaces, *(twin for other in others for twin in (other, *other.replaces))],
        parts=group,
    )
