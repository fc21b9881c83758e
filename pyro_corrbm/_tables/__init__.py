"""Tables as people save them: CSV, TSV, JSON Lines, Parquet and xlsx, in and out."""

from ._cells import as_text
from ._classes import read_class_names, read_descriptions, read_similarity, read_taxonomy
from ._delimited import as_written
from ._excel import Question
from ._grid import name_rows
from ._header import columns_named, find_column
from ._numbers import amounts
from ._reading import Chunk, read_chunks, require_filled, strings
from ._texts import read_table, warn_of_look_alikes
from ._writing import check_output, write_chunks

__all__ = [
    "Chunk",
    "Question",
    "amounts",
    "as_text",
    "as_written",
    "check_output",
    "columns_named",
    "find_column",
    "name_rows",
    "read_chunks",
    "read_class_names",
    "read_descriptions",
    "read_similarity",
    "read_table",
    "read_taxonomy",
    "require_filled",
    "strings",
    "warn_of_look_alikes",
    "write_chunks",
]
