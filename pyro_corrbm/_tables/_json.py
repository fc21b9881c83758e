"""JSON Lines, and tables that are one JSON value."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.messages import listing
from ._cells import as_json, is_missing, plain_rows
from ._grid import Table, table_of
from ._header import HeaderFinder
from ._source import Source

Record = dict[str, Any]


def read(source: Source, find_header: HeaderFinder, size: int) -> Table:
    records: Callable[[], Iterator[tuple[int, Any]]] = partial(_lines, source)
    if source.suffix == ".json" and not _has_lines(source):
        document = _decoded("".join(source.lines()), str(source.path), "not JSON")
        records = partial(enumerate, _records_in(source.path, document, find_header), 1)
    # A pass of its own, since a key may first appear on the last line.
    columns = list({key: None for _, record in _objects(source.path, records()) for key in record})
    rows = ((number, [_whole(record.get(key)) for key in columns]) for number, record in records())
    return table_of(columns, rows, size)


def _has_lines(source: Source) -> bool:
    """Any line may follow a whole object, but no line of one indented value is both first and whole."""
    first = [line.strip() for line in islice(filter(str.strip, source.lines()), 2)]
    return not first or (len(first) == 2 and first[0][0] + first[0][-1] == "{}" and first[1][0] not in ",}")


def _lines(source: Source) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(source.lines(), start=1):
        if line.strip():
            yield number, _decoded(line, f"{source.path}, row {number}", "not one JSON object on one line")


def _objects(path: Path, records: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Record]]:
    for number, record in records:
        if not isinstance(record, dict):
            raise ValueError(
                f'{path}, row {number}: each line must hold one JSON object, such as {{"text": "..."}}. '
                "So must each item of an array, whose file must end in .json."
            )
        yield number, record


def _records_in(path: Path, document: Any, find_header: HeaderFinder) -> list[Any]:
    """An array, one record, or whichever of pandas' layouts and the object's own arrays has the columns."""

    def has_columns(records: list[Any]) -> bool:
        keys = {
            key for record in records for key, value in record.items() if not isinstance(value, dict | list)
        }
        return find_header([list(keys)]) is not None

    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if has_columns([document]):
        return [document]
    arrays = {key: value for key, value in document.items() if _all(value, dict)}
    if len(found := [key for key, records in arrays.items() if has_columns(records)]) > 1:
        raise ValueError(f"{path} holds several tables: {listing(found)}. Save each in a file of its own.")
    if found:
        return arrays[found[0]]
    try:
        layouts = [_with_row_names(frame) for frame in _pandas_layouts(document)]
    except ValueError as error:
        raise ValueError(f"{path} has columns of different lengths.") from error
    return next(filter(has_columns, layouts), [*layouts, *arrays.values(), [document]][0])


def _pandas_layouts(document: Record) -> list[pd.DataFrame]:
    if _all(document.get("columns"), str) and _all(document.get("data"), list):
        return [pd.DataFrame(document["data"], document.get("index"), document["columns"], dtype=object)]
    if _all(list(document.values()), dict):
        return [pd.DataFrame.from_dict(document, orient, dtype=object) for orient in ("columns", "index")]
    lists = {
        key: value for key, value in document.items() if isinstance(value, list) and not _all(value, dict)
    }
    return [pd.DataFrame(lists, dtype=object)] if lists else []


def _with_row_names(frame: pd.DataFrame) -> list[Record]:
    numbered = all(str(name).isdigit() for name in frame.index)
    return (frame if numbered else frame.reset_index()).rename(columns=str).to_dict("records")


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _decoded(text: str, where: str, problem: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = f", in line {error.lineno}" * ("\n" in text.strip())
        raise ValueError(f"{where}: {problem} ({error.msg}{line}).") from error
    except ValueError as error:
        raise ValueError(f"{where}: {error}.") from error


def _object(pairs: list[tuple[str, Any]]) -> Record:
    if len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return {key: _whole(value) for key, value in pairs}


def _whole(value: Any) -> Any:
    """A text cut in the middle of an emoji holds half a character, which no file can store."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return None if is_missing(value) else value


# Decimal keeps 1.10 apart from 1.1.
_DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object, strict=False)


def write(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for chunk in chunks:
            keys = list(chunk.columns)
            file.writelines(as_json(dict(zip(keys, row, strict=True))) + "\n" for row in plain_rows(chunk))
