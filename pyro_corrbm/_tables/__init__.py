"""Tables as people save them: CSV, TSV, JSON, Parquet, xlsx and folders of texts."""

from ._cells import as_text, as_written, name_rows, unguarded
from ._classes import read_class_names, read_descriptions, read_similarity, read_taxonomy
from ._columns import names, require_filled, strings
from ._delimited_writing import CsvStyle
from ._excel import Question
from ._header import columns_named, find_column
from ._names import look_of, warn_of_look_alikes
from ._numbers import amounts
from ._reading import Chunk, delimiter_of, has_column, read_chunks
from ._texts import read_table
from ._writing import check_output, check_rows, refuse_within_inputs, write_chunks

__all__ = [
    "Chunk",
    "CsvStyle",
    "Question",
    "amounts",
    "as_text",
    "as_written",
    "check_output",
    "check_rows",
    "columns_named",
    "delimiter_of",
    "find_column",
    "has_column",
    "look_of",
    "name_rows",
    "names",
    "read_chunks",
    "read_class_names",
    "read_descriptions",
    "read_similarity",
    "read_table",
    "read_taxonomy",
    "refuse_within_inputs",
    "require_filled",
    "strings",
    "unguarded",
    "warn_of_look_alikes",
    "write_chunks",
]
