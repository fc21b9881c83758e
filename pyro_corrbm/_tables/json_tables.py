"""JSON Lines, and tables that are one JSON value."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.messages import listing
from .cells import as_json, header_and_rows, is_missing
from .grid import Table, table_of
from .header import HeaderFinder
from .source import Source

Record = dict[str, Any]


def read(file: Source, find_header: HeaderFinder) -> Table:
    whole = None
    if file.suffix == ".json" and not _has_lines(file):
        whole = _records_in(file, _parsed(file.decoded("".join(file.lines())), file, "not JSON"), find_header)
        whole = [line for record in whole for line in _annotated(file, record)]

    def records() -> Iterator[tuple[int, Record]]:
        for number, record in _lines(file) if whole is None else enumerate(whole, start=1):
            if not isinstance(record, dict):
                raise ValueError(
                    f'{file}, row {number}: each line must hold one JSON object, such as {{"text": "..."}}. '
                    "So must each item of an array, whose file must end in .json."
                )
            yield number, record

    # A pass of its own, since a key may first appear on the last line.
    columns = list({key: None for _, record in records() for key in record})
    return table_of(columns, ((row, [_whole(own.get(key)) for key in columns]) for row, own in records()))


def _annotated(file: Source, record: Any) -> list[Any]:
    """A task of Label Studio's full export gives a line for each annotation, and none for a prediction."""
    annotations = record.get("annotations") if isinstance(record, dict) else None
    if not (isinstance(annotations, list) and isinstance(record.get("data"), dict)):
        return [record]
    lines = []
    for annotation in (own for own in annotations if not own.get("was_cancelled")):
        answers = [own for own in annotation.get("result", []) if own.get("type") in ("choices", "rating")]
        if len(answers) > 1 or (not answers and annotation.get("result")):
            raise ValueError(
                f"{file}, task {record.get('id')} must answer one question of choices or ratings, but it "
                f"answers {len(answers)}. Export it as JSON-MIN, and name the column of labels."
            )
        rater = annotation.get("completed_by")
        rater = rater.get("email", rater.get("id")) if isinstance(rater, dict) else rater
        lines += [{"label": own["value"][own["type"]], "rater": rater} for own in answers]
    return [record["data"] | line for line in lines or [{"label": None, "rater": None}]]


def _has_lines(file: Source) -> bool:
    """Any line may follow a whole object, but no line of one indented value is both first and whole."""
    first = [line.strip() for line in islice(filter(str.strip, file.lines()), 2)]
    return not first or (len(first) == 2 and first[0][0] + first[0][-1] == "{}" and first[1][0] not in ",}")


def _lines(file: Source) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), start=1):
        if line.strip():
            where = f"{file}, row {number}"
            yield number, _parsed(file.decoded(line, number), where, "not one JSON object on one line")


def _records_in(file: Source, document: Any, find_header: HeaderFinder) -> list[Any]:
    """An array, one record, or whichever of pandas' layouts and the object's own arrays has the columns."""

    def has_columns(records: list[Any]) -> bool:
        return find_header([list({key for record in records for key in record})]) is not None

    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if has_columns([{key: value for key, value in document.items() if not isinstance(value, dict | list)}]):
        return [document]
    arrays = {key: value for key, value in document.items() if _all(value, dict)}
    if len(found := [key for key, records in arrays.items() if has_columns(records)]) > 1:
        raise ValueError(f"{file} holds several tables: {listing(found)}. Save each in a file of its own.")
    if found:
        return arrays[found[0]]
    try:
        layouts = [_with_row_names(frame) for frame in _pandas_layouts(document)]
    except ValueError as error:
        raise ValueError(f"{file} has columns of different lengths.") from error
    return next(filter(has_columns, layouts), [*layouts, *arrays.values(), [document]][0])


def _pandas_layouts(document: Record) -> list[pd.DataFrame]:
    if _all(document.get("columns"), str) and _all(document.get("data"), list):
        return [pd.DataFrame(document["data"], document.get("index"), document["columns"], dtype=object)]
    if _all(list(document.values()), dict):
        return [pd.DataFrame.from_dict(document, orient, dtype=object) for orient in ("columns", "index")]
    lists = {key: own for key, own in document.items() if isinstance(own, list) and not _all(own, dict)}
    return [pd.DataFrame(lists, dtype=object)] if lists else []


def _with_row_names(frame: pd.DataFrame) -> list[Record]:
    numbered = all(str(name).isdigit() for name in frame.index)
    return (frame if numbered else frame.reset_index()).rename(columns=str).to_dict("records")


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _parsed(text: str, where: object, problem: str) -> Any:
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
    rows = header_and_rows(chunks)
    keys = next(rows, ())
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(as_json(dict(zip(keys, row, strict=True))) + "\n" for row in rows)
