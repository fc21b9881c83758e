"""A labelling project's file as a table, and what its labels cannot be used for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._project_file import ProjectFile
from .grid import CHUNK_ROWS, Table
from .header import HeaderFinder
from .source import Source

SUFFIX = ".corrbm"
#: What an export adds to a text's own columns.
ADDED_COLUMNS = ("row", "label", "rater", "time", "random")
_LEAST_SAMPLE = 10


def opened(file: Source) -> ProjectFile:
    with (project := ProjectFile(file.path)).transaction():
        return project


def read(file: Source, _: HeaderFinder) -> Table:
    """Its rows count from 0, as the project's do."""
    lines = label_table(ProjectFile(file.path), unlabelled=True).astype(object)
    again = lines["row"].duplicated()
    first = lines[~again].set_index("row")
    votes = lines[again].set_axis([f"{own.row} ({own.rater})" for own in lines[again].itertuples()])
    frames = (first[start : start + CHUNK_ROWS] for start in range(0, len(first) or 1, CHUNK_ROWS))
    return Table(first.columns.tolist(), frames, further_labels=votes[first.columns] if len(votes) else None)


def frame_of(project: ProjectFile, rows: Sequence[int]) -> pd.DataFrame:
    """Those texts' ``row`` and their own columns."""
    with project.transaction():
        frame = pd.DataFrame(project.cells(rows), columns=project.settings["columns"], dtype=object)
    frame.insert(0, "row", np.array(rows, int))
    return frame


def label_table(project: ProjectFile, unlabelled: bool) -> pd.DataFrame:
    """A line for each text and rater who labelled it, by row. With ``unlabelled``, no text lacks one."""
    with project.transaction():
        lines: list[Any] = [
            (own.row, project.label_of(own), own.rater or None, own.time, own.random)
            for own in project.labelled
        ]
        if unlabelled:
            rest = np.delete(np.arange(len(project.digests)), [own[0] for own in lines]).tolist()
            lines += [(row, None, None, None, row in project.drawn) for row in rest]
        added = pd.DataFrame(sorted(lines, key=lambda own: own[0]), columns=ADDED_COLUMNS, dtype=object)
        return frame_of(project, added.pop("row").tolist()).join(added.astype({"random": bool}))


def search_caveat(project: ProjectFile) -> str | None:
    """A search picks its texts until its draws begin, so nothing yet stands for the pile."""
    if project.settings["find"] is None or len(project.sample) >= min(_LEAST_SAMPLE, len(project.standing)):
        return None
    return (
        "These labels come from a search that has no random sample yet. So a classifier ranks the texts, "
        "but its probabilities, accuracy and shares do not hold for the pile."
    )
