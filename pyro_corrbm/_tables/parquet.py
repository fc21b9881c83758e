"""Parquet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from . import grid
from .cells import as_text, is_missing
from .source import Source

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def read(parts: Sequence[Source], folder: Path) -> grid.Table:
    pd.io.parquet.get_engine("pyarrow")  # registers pandas' periods, which would otherwise read as counts
    unit = "ns" if all(map(_fits_nanoseconds, parts)) else "us"
    schemas = [next(_tables(part, folder, unit)).schema for part in parts]
    alike = [_plain_schema(own, categories=False) for own in schemas]
    try:
        schema = pa.unify_schemas(alike, promote_options="permissive") if parts[1:] else schemas[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ValueError(f"The Parquet files in {folder} are not parts of one table: {error}") from error
    tables = (table for part in parts for table in _tables(part, folder, unit) if len(table))
    return grid.Table(schema.names, _frames(tables, schema))


@contextmanager
def _opened(part: Source, unit: str) -> Iterator[pq.ParquetFile]:
    try:
        with part.open() as stream:  # without the first two settings, whole row groups are loaded ahead
            yield pq.ParquetFile(
                stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit=unit
            )
    except pa.ArrowInvalid as error:
        raise ValueError(f"{part} is not a Parquet file, or is cut short.") from error


def _fits_nanoseconds(part: Source) -> bool:
    """Spark's INT96 times wrap round outside the years 1678 to 2261, if they are read in that unit."""
    with _opened(part, "us") as file:
        times = [column.path for column in file.schema if column.physical_type == "INT96"]
        columns = (column for batch in file.iter_batches(columns=times) for column in batch) if times else ()
        return all(
            pa.types.is_timestamp(own.type) and (abs(own.drop_null().cast("int64").to_numpy()) < 9.2e15).all()
            for own in columns
        )


def _tables(part: Source, folder: Path, unit: str) -> Iterator[pa.Table]:
    """The first is empty. A folder such as label=007 is a column, which pyarrow would read as 7."""
    folders = part.path.relative_to(folder).parts[:-1]
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    keys = {name: None if value == _NO_KEY else value for name, value in pairs}
    with _opened(part, unit) as file:
        for table in chain(
            [file.schema_arrow.empty_table()], map(pa.table, file.iter_batches(grid.CHUNK_ROWS))
        ):
            for name in (name for name in keys if name not in table.column_names):
                table = table.append_column(name, pa.array([keys[name]] * len(table), pa.string()))
            yield table.cast(_plain_schema(table.schema, categories=True))


def _plain_schema(fields: Iterable[pa.Field], categories: bool) -> pa.Schema:
    """pandas cannot hold Arrow's views, and one part may store as categories what another does not."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct(_plain_schema(kind, categories))
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(plain(kind.value_type))
        if pa.types.is_dictionary(kind) and not categories:
            return kind.value_type
        return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)

    return pa.schema(field.with_type(plain(field.type)) for field in fields)


def _frames(tables: Iterator[pa.Table], schema: pa.Schema) -> Iterator[pd.DataFrame]:
    def own_type(kind: pa.DataType) -> pd.ArrowDtype | None:
        """Arrow's, so that a column has the same one in every frame, gaps or not."""
        return None if getattr(kind, "extension_name", "").startswith("pandas.") else pd.ArrowDtype(kind)

    start = 1
    for table in chain([next(tables, schema.empty_table())], tables):
        if table.schema != schema:
            own = table.cast(_plain_schema(table.schema, categories=False))
            table = pa.concat_tables([schema.empty_table(), own], promote_options="permissive")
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
