"""A labelling project's file as a table."""

from .._project_file import ProjectFile
from .grid import CHUNK_ROWS, Table
from .header import HeaderFinder
from .source import Source

SUFFIX = ".corrbm"


def opened(file: Source) -> ProjectFile:
    with (project := ProjectFile(file.path)).transaction():
        return project


def read(file: Source, _: HeaderFinder) -> Table:
    """Its rows count from 0, as the project's do."""
    lines = ProjectFile(file.path).table(unlabelled=True).astype(object)
    again = lines["row"].duplicated()
    first = lines[~again].set_index("row")
    votes = lines[again].set_axis([f"{own.row} ({own.rater})" for own in lines[again].itertuples()])
    frames = (first[start : start + CHUNK_ROWS] for start in range(0, len(first) or 1, CHUNK_ROWS))
    return Table(first.columns.tolist(), frames, further_labels=votes[first.columns] if len(votes) else None)
