"""Matching lesions between two time points by position alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse.csgraph import connected_components

from workers.imaging.shape import Shape, Solid

SLACK_MM = 2.5
"""How far a lesion's centre may seem to move on thin slices, through registration error and brain shift."""
SPECK = 0.02
"""A piece with less than this share of its lesion's volume is a stray mark."""


@dataclass(frozen=True)
class Group:
    """Indices of earlier and later outlines that belong together. One to one is a match, none to one a new lesion."""

    old: tuple[int, ...]
    new: tuple[int, ...]
    certain: bool = True


def match(old: Sequence[Solid], new: Sequence[Solid]) -> list[Group]:
    """Every outline appears in exactly one group. Both sets are in the same coordinates."""
    shape = len(old), len(new)
    shared = np.reshape([[a.shared_mm3(b) for b in new] for a in old], shape)
    distance = np.reshape([[np.linalg.norm(a.centroid_mm - b.centroid_mm) for b in new] for a in old], shape)
    slack = np.reshape([[SLACK_MM + max(a.spacing_mm, b.spacing_mm) / 4 for b in new] for a in old], shape)
    touching_mm = np.add.outer([a.diameter_mm for a in old], [b.diameter_mm for b in new]) / 2
    of_old = shared / np.reshape([a.volume_mm3 for a in old], (-1, 1))
    of_new = shared / np.reshape([b.volume_mm3 for b in new], (1, -1))
    overlaps = np.maximum(of_old, of_new) >= 0.3
    likely = overlaps | (distance <= slack)
    possible = likely | (distance <= np.maximum(2 * slack, touching_mm + 1))

    # A likely pair is a match when any other candidate, for either outline, is clearly further away.
    linked = np.zeros(shape, dtype=bool)
    rival_mm = np.where(likely, distance, np.inf)
    for i, j in np.argwhere(likely):
        others = np.concatenate([np.delete(rival_mm[i], j), np.delete(rival_mm[:, j], i)])
        linked[i, j] = (others > 1.5 * distance[i, j] + 1).all()

    # What is left has merged into, or split from, an outline that holds much of it.
    lone_old, lone_new = ~linked.any(axis=1, keepdims=True), ~linked.any(axis=0, keepdims=True)
    linked |= lone_old & (of_old >= np.where(lone_new, 0.3, 0.5))
    linked |= lone_new & (of_new >= np.where(lone_old, 0.3, 0.5))

    # One piece of several may be all that an outline continues, and too small a part of the whole to show above.
    near_piece = np.zeros(shape, dtype=bool)
    for i, j in np.argwhere(~linked.any(axis=1, keepdims=True) | ~linked.any(axis=0, keepdims=True)):
        if len(pairs := list(product(_pieces(old[i]), _pieces(new[j])))) > 1:
            linked[i, j] = any(a.shared_mm3(b) >= 0.3 * min(a.volume_mm3, b.volume_mm3) for a, b in pairs)
            near_piece[i, j] = any(np.linalg.norm(a.centroid_mm - b.centroid_mm) <= slack[i, j] for a, b in pairs)

    lone_old, lone_new = ~linked.any(axis=1, keepdims=True), ~linked.any(axis=0, keepdims=True)
    doubtful = (lone_old & lone_new & possible) | (lone_old & (of_old >= 0.3)) | (lone_new & (of_new >= 0.3))
    doubtful |= (lone_old | lone_new) & near_piece
    graph = np.zeros((sum(shape),) * 2, dtype=bool)
    graph[: len(old), len(old) :] = linked | doubtful
    count, labels = connected_components(graph, directed=False) if graph.size else (0, np.empty(0))
    groups = []
    for label in range(count):
        olds, news = np.flatnonzero(labels[: len(old)] == label), np.flatnonzero(labels[len(old) :] == label)
        certain = min(len(olds), len(news)) < 2 and not doubtful[np.ix_(olds, news)].any()
        groups.append(Group(tuple(olds.tolist()), tuple(news.tolist()), certain))
    return groups


def _pieces(solid: Solid) -> list[Shape]:
    return [piece for shape in solid.shapes for piece in shape.pieces if piece.volume_mm3 >= SPECK * solid.volume_mm3]
