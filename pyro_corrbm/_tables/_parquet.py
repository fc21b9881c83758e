"""Parquet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ._cells import as_text, is_missing
from ._grid import Table


def read(path: Path, size: int) -> Table:
    try:
        schema = pq.read_schema(path)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is not a Parquet file, or is cut short.") from error
    return Table(schema.names, _frames(path, size))


def _frames(path: Path, size: int) -> Iterator[pd.DataFrame]:
    # Without these two settings the reader loads whole row groups ahead.
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        batches = file.iter_batches(size) if file.metadata.num_rows else [file.schema_arrow.empty_table()]
        start = 1
        for batch in batches:
            # Arrow's own types, so that a column has the same one in every frame, gaps or not.
            frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            yield frame.set_axis(pd.RangeIndex(start, start + len(frame), name="row"))
            start += len(frame)


def write(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    tables = (pa.table({name: _array(column) for name, column in chunk.items()}) for chunk in chunks)
    first = next(tables, pa.table({}))
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _array(column: pd.Series) -> pa.Array:
    if column.dtype != object:
        return pa.array(column, from_pandas=True)
    # The first rows fix a column's type, and only text can hold whatever comes later.
    return pa.array([None if is_missing(value) else as_text(value) for value in column], pa.string())
