"""Parquet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ._cells import as_text, is_missing
from ._grid import Table
from ._source import Source

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def read(parts: Sequence[Source], size: int, folder: Path) -> Table:
    pd.io.parquet.get_engine("pyarrow")  # registers pandas' periods, which would otherwise read as counts
    keys = [_partition_keys(part.path.relative_to(folder)) for part in parts]
    schemas = [
        _with_keys(_schema(part).empty_table(), own).schema for part, own in zip(parts, keys, strict=True)
    ]
    try:
        schema = (
            pa.unify_schemas(list(map(_without_categories, schemas)), promote_options="permissive")
            if len(parts) > 1
            else schemas[0]
        )
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ValueError(f"The Parquet files in {folder} are not parts of one table: {error}") from error
    tables = (
        _with_keys(table, own) for part, own in zip(parts, keys, strict=True) for table in _tables(part, size)
    )
    return Table(schema.names, _frames(tables, schema))


def _schema(part: Source) -> pa.Schema:
    try:
        with part.open() as file:
            return pq.read_schema(file)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{part.path} is not a Parquet file, or is cut short.") from error


def _without_categories(schema: pa.Schema) -> pa.Schema:
    """One part may store as categories what another stores as strings."""
    return pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    )


def _partition_keys(part: Path) -> dict[str, str | None]:
    """Columns that folders such as label=007 hold. pyarrow's own reader would turn that into 7."""
    pairs = (map(unquote, name.split("=", 1)) for name in part.parent.parts if "=" in name)
    return {name: None if value == _NO_KEY else value for name, value in pairs}


def _with_keys(table: pa.Table, keys: dict[str, str | None]) -> pa.Table:
    for name, value in keys.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.array([value] * len(table), pa.string()))
    return table


def _tables(part: Source, size: int) -> Iterator[pa.Table]:
    # Without these two settings the reader loads whole row groups ahead.
    with part.open() as stream, pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as file:
        yield from map(pa.table, file.iter_batches(size))


def _frames(tables: Iterator[pa.Table], schema: pa.Schema) -> Iterator[pd.DataFrame]:
    def own_type(kind: pa.DataType) -> pd.ArrowDtype | None:
        """Arrow's, so that a column has the same one in every frame, gaps or not."""
        return None if getattr(kind, "extension_name", "").startswith("pandas.") else pd.ArrowDtype(kind)

    start = 1
    for table in chain([next(tables, schema.empty_table())], tables):
        if table.schema != schema:
            table = pa.concat_tables(
                [schema.empty_table(), table.cast(_without_categories(table.schema))],
                promote_options="permissive",
            )
        frame = table.to_pandas(types_mapper=own_type, ignore_metadata=True)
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
