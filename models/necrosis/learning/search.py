"""pgmpy's hill climbing with BIC, made fast and repeatable. pgmpy is slow to import, so import this late."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BaseStructureScore

from models.arrays import Flags, Floats, Indices
from models.solvers.compiled import compiled

Move = tuple[str, tuple[int, int]]

_MOVES = ("+", "-", "flip")
_TIE = 1e-7


class CountedBIC(BaseStructureScore):  # type: ignore[misc]
    """pgmpy's `bic-d` from integer counts. Nodes are the columns' positions."""

    def __init__(self, codes: Indices, sizes: Sequence[int]) -> None:
        self._columns, self._sizes = np.ascontiguousarray(codes.T), np.array(sizes)
        self._gains: dict[tuple[int, bytes], Floats] = {}

    def local_score(self, variable: int, parents: tuple[int, ...]) -> float:
        is_parent = np.isin(np.arange(len(self._sizes)), parents)
        return float(_bic(self._columns, self._sizes, variable, is_parent))

    def gains(self, child: int, is_parent: Flags) -> Floats:
        """What the score gains when each node becomes, or stops being, a parent of the child."""
        key = child, is_parent.tobytes()
        if key not in self._gains:
            self._gains[key] = _gains(self._columns, self._sizes, child, is_parent.copy())
        return self._gains[key]


class OrderedHillClimb(HillClimbSearch):  # type: ignore[misc]
    """Weighs all moves at once, and gives a tie to the earliest nodes.

    An edge and its reverse often gain the same. pgmpy takes whichever a set yields first, which PYTHONHASHSEED decides.
    """

    def _legal_operations_dag(
        self,
        model: Any,
        scoring_method: CountedBIC,
        tabu_list: Collection[Move],
        forbidden_edges: Collection[tuple[int, int]],
        **_: object,
    ) -> Iterator[tuple[Move, float]]:
        nodes = len(self.variables_)
        edges, allowed = _marked(model.edges(), nodes), ~_marked(forbidden_edges, nodes)
        reaches = _paths(edges)
        gains = np.array([scoring_method.gains(child, edges[:, child]) for child in range(nodes)]).T
        legal = np.array([allowed & ~edges & ~reaches.T, edges, edges & allowed.T & ~(edges @ reaches)])
        for kind, (parent, child) in tabu_list:
            legal[_MOVES.index(kind), parent, child] = False
            if kind == "flip":
                legal[2, child, parent] = False
        if legal.any():
            options = np.where(legal, [gains, gains, gains + gains.T], -np.inf)
            best = np.unravel_index(np.argmax(options >= options.max() - _TIE), options.shape)
            yield (_MOVES[best[0]], (int(best[1]), int(best[2]))), float(options[best])


def hill_climb(codes: Indices, sizes: Sequence[int], allowed: Flags) -> Flags:
    """The adjacency, parents by children, learned from patients by nodes with nothing unknown."""
    forbidden = {(parent, child) for parent, child in np.argwhere(~allowed | np.eye(len(sizes), dtype=bool)).tolist()}
    search = OrderedHillClimb(
        scoring_method=CountedBIC(codes, sizes),
        expert_knowledge=ExpertKnowledge(forbidden_edges=forbidden),
        return_type="dag",
        show_progress=False,
    )
    # The score holds the patients. pgmpy takes only the names from this frame, but would check every cell of it.
    return _marked(search.fit(pd.DataFrame(codes[:2])).causal_graph_.edges(), len(sizes))


def _marked(edges: Collection[tuple[int, int]], nodes: int) -> Flags:
    marks = np.zeros(nodes * nodes, dtype=bool)
    marks[[parent * nodes + child for parent, child in edges]] = True
    return marks.reshape(nodes, nodes)


@compiled
def _paths(edges: Flags) -> Flags:
    reaches = edges.copy()
    for via in range(len(edges)):
        for start in range(len(edges)):
            if reaches[start, via]:
                reaches[start] |= reaches[via]
    return reaches


@compiled
def _gains(columns: Indices, sizes: Indices, child: int, is_parent: Flags) -> Floats:
    gains, current = np.zeros(len(sizes)), _bic(columns, sizes, child, is_parent)
    for node in range(len(sizes)):
        if node != child:
            is_parent[node] = not is_parent[node]
            gains[node] = _bic(columns, sizes, child, is_parent) - current
            is_parent[node] = not is_parent[node]
    return gains


@compiled
def _bic(columns: Indices, sizes: Indices, child: int, is_parent: Flags) -> float:
    patients, states = columns.shape[1], sizes[child]
    cells, stride = columns[child].copy(), states
    for node in range(len(sizes)):
        if is_parent[node]:
            for patient in range(patients):
                cells[patient] += stride * columns[node, patient]
            stride *= sizes[node]
    counts = np.zeros(stride, dtype=np.intp)
    for cell in cells:
        counts[cell] += 1
    score = -0.5 * np.log(patients) * (stride // states) * (states - 1)
    for row in counts.reshape(-1, states):
        total = row.sum()
        for count in row:
            if count:
                score += count * np.log(count / total)
    return float(score)
