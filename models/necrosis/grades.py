"""An expert's opinion of each edge. A grade is shown beside its edge, and changes no number."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, get_args

from models.necrosis.graph import Edge
from models.necrosis.variables import Variables
from models.records import Record
from models.tables.table import column_key, read_table, write_csv

Grade = Literal["valid", "conceivable", "incidental", "ungraded"]
GRADES: tuple[Grade, ...] = get_args(Grade)


class GradedEdge(Record):
    parent: str
    child: str
    grade: Grade = "ungraded"
    note: str = ""

    @property
    def edge(self) -> Edge:
        return self.parent, self.child


def graded(edges: Iterable[Edge], opinions: Sequence[GradedEdge]) -> list[GradedEdge]:
    """The last opinion of a pair counts, in either direction: data seldom settles which way an edge runs."""
    by_pair = {frozenset(opinion.edge): opinion.model_dump(include={"grade", "note"}) for opinion in opinions}
    return [GradedEdge(parent=edge[0], child=edge[1], **by_pair.get(frozenset(edge), {})) for edge in edges]


def read_grades(path: Path, variables: Variables) -> tuple[GradedEdge, ...]:
    """The rows that hold a grade or a note."""
    table = read_table(path, ("parent", "child", "grade"))
    nodes = {column_key(name): name for name in variables.node_titles}
    notes = table.text("note") if "note" in table else [""] * len(table)
    rows = zip(table.text("parent"), table.text("child"), table.text("grade"), notes, strict=True)
    opinions: dict[frozenset[str], GradedEdge] = {}
    for row, (parent, child, word, note) in enumerate(rows):
        grade = next((grade for grade in GRADES if grade == (word.casefold() or "ungraded")), None)
        if grade is None:
            raise table.error(row, "grade", f'"{word[:40]}" is not one of {", ".join(GRADES)}.')
        if grade == "ungraded" and not note:
            continue
        for column, name in (("parent", parent), ("child", child)):
            if column_key(name) not in nodes:
                raise table.error(row, column, f'"{name[:40]}" is not a node of this study. Correct or remove the row.')
        opinion = GradedEdge(parent=nodes[column_key(parent)], child=nodes[column_key(child)], grade=grade, note=note)
        if opinions.setdefault(frozenset(opinion.edge), opinion).grade != grade:
            raise table.error(row, "grade", "an earlier row gives this pair another grade. Keep one of them.")
    return tuple(opinions.values())


def write_grades(path: Path, edges: Iterable[GradedEdge]) -> None:
    """One row for each pair of nodes, so that an edit cannot contradict another row."""
    by_pair = {frozenset(edge.edge): edge for edge in edges}
    with path.open("w", newline="", encoding="utf-8") as stream:
        write_csv(stream, list(GradedEdge.model_fields), ([*e.edge, e.grade, e.note] for e in by_pair.values()))
