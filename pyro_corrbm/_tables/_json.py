"""JSON Lines."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from ._cells import as_json, plain_rows
from ._encoding import text_lines
from ._grid import Table, table_of


def read(path: Path, size: int) -> Table:
    # A pass of its own, since a key may first appear on the last line.
    columns = list({key: None for _, record in _records(path) for key in record})
    rows = ((number, [record.get(key) for key in columns]) for number, record in _records(path))
    return table_of(columns, rows, size)


def _records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    # Decimal keeps 1.10 apart from 1.1.
    decoder = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object, strict=False)
    for number, line in enumerate(text_lines(path), start=1):
        if not line.strip():
            continue
        where = f"{path}, row {number}"
        try:
            record = decoder.decode(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"{where}: not one JSON object on one line ({error.msg}).") from error
        except ValueError as error:
            raise ValueError(f"{where}: {error}.") from error
        if not isinstance(record, dict):
            raise ValueError(f'{where}: each line must hold one JSON object, such as {{"text": "..."}}.')
        yield number, record


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    # A text cut in the middle of an emoji holds half a character, which no file can store.
    return {
        key: value.encode(errors="replace").decode() if isinstance(value, str) else value
        for key, value in pairs
    }


def write(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for chunk in chunks:
            keys = list(chunk.columns)
            file.writelines(as_json(dict(zip(keys, row, strict=True))) + "\n" for row in plain_rows(chunk))
