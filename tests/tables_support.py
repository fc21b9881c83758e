"""The readers and the writer of the commands, called with plain paths."""

from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd

from pyro_corrbm._tables import classes, grid, reading, writing
from pyro_corrbm._tables.delimited import CsvStyle
from pyro_corrbm._tables.source import Source
from pyro_corrbm._utils.layout import Layout
from pyro_corrbm._utils.outputs import Output
from pyro_corrbm._utils.paths import table_path


class Chunk(NamedTuple):
    frame: pd.DataFrame
    texts: list


def read_chunks(path, text="text", rows=grid.CHUNK_ROWS):
    with patch.object(grid, "CHUNK_ROWS", rows):
        return [Chunk(*chunk) for chunk in reading.read_chunks(Source(table_path(path)), Layout([text], []))]


def write_chunks(chunks, path):
    with Output(Path(path), writing.SUFFIXES, [], overwrite=True).writing() as staged:
        writing.write_chunks(chunks, staged, CsvStyle())


def read_taxonomy(path):
    return classes.read_taxonomy(Source(path))


def read_descriptions(path):
    return classes.read_descriptions(Source(path))


def read_similarity(path):
    return classes.read_similarity(Source(path))
