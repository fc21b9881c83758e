"""Tables as people save them: CSV, TSV, JSON Lines, Parquet and xlsx, in and out."""

from ._classes import read_descriptions, read_similarity, read_taxonomy
from ._grid import name_rows
from ._reading import Chunk, read_chunks
from ._texts import read_table
from ._writing import check_output, write_chunks

__all__ = [
    "Chunk",
    "check_output",
    "name_rows",
    "read_chunks",
    "read_descriptions",
    "read_similarity",
    "read_table",
    "read_taxonomy",
    "write_chunks",
]
