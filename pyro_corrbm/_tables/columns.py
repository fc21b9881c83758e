"""A column's cells as texts, names, labels or numbers, with what is doubtful reported by row."""

import re
from collections.abc import Collection

import pandas as pd

from .._utils.label_forms import items_of, joined_labels, separator_of, written_items
from .._utils.messages import warn
from .._utils.records import CODE, as_number
from .cells import Formatted, as_text, folded, unguarded
from .source import Source

# What a failed formula leaves, and keeps when the sheet is saved in another format.
_ERROR_CODE = re.compile(
    r"#(N/?[AVDB]|(NAME|NOM|NAAM|NOME|¿NOMBRE)\?"
    r"|¡?(REF|BEZUG|VERW|RIF|VALUE|VALEUR|VALORE?|WERT|WAARDE|DIV/0|NUM|ZAHL|NULL|SPILL|CALC|ERROR)!)|Err:5\d\d"
)
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*(\d{1,30})(?:\.0*|,00?)?")
_SHOWN = 10
_DOUBTFUL = "may have a mark for thousands or decimals. Drop the mark, or else add a 0 at the end"


def name_rows(numbers: Collection[object], limit: int = _SHOWN) -> str:
    """Row numbers for a message, such as "row 3" or "rows 3, 8 and 12 more"."""
    return f"{'row' if len(numbers) == 1 else 'rows'} {_first_few(list(map(str, numbers)), limit)}"


def describe_labels(labels: pd.Series, between: str = ", ") -> str:
    """Such as "'cat' (rows 3, 8), 'dog' (row 5)"."""
    groups = [f"{label!r} ({name_rows(same.index)})" for label, same in labels.groupby(labels, sort=False)]
    return _first_few(groups, between=between)


def _first_few(items: list[str], limit: int = _SHOWN, between: str = ", ") -> str:
    return between.join(items[:limit]) + f" and {len(items) - limit} more" * (len(items) > limit)


def is_error(cell: object) -> bool:
    if isinstance(cell, Formatted):
        return cell.value is None
    return isinstance(cell, str) and bool(_ERROR_CODE.fullmatch(cell.strip()))


def strings(file: Source, column: pd.Series) -> pd.Series:
    if set(map(type, cells := column.tolist())) <= {str}:  # as all of a CSV file's are
        return pd.Series(cells, index=column.index, dtype=str)
    if nested := [row for row, cell in column.items() if isinstance(cell, list | dict)]:
        raise ValueError(f"{file}, {name_rows(nested)}: {column.name!r} must hold one value, not several.")
    texts = ["" if isinstance(cell, Formatted) and is_error(cell) else as_text(cell) for cell in column]
    return pd.Series(texts, index=column.index, dtype=str)


def names(file: Source, column: pd.Series) -> pd.Series:
    """Classes or groups, without the spaces around them. An error or an invisible character is no name."""
    cells = strings(file, column).str.strip()
    return cells.mask(cells.isin([name for name in cells.unique() if is_error(name) or not folded(name)]), "")


def labels(file: Source, column: pd.Series, classes: Collection[str]) -> pd.Series:
    """One label a row. A list of one is that label, and an empty list is none."""
    written = {cell for cell in column.tolist() if isinstance(cell, str)} - set(classes)
    lists = {cell: written_items(cell.strip()) for cell in written}
    cells = [lists.get(cell, [cell]) if isinstance(cell, str) else items_of(cell) for cell in column.tolist()]
    single = [as_text(items) if len(items) > 1 else next(iter(items), None) for items in cells]
    found = names(file, pd.Series(single, column.index, object, column.name))
    refuse_joined(file, found, classes, {as_text(items) for items in cells if len(items) > 1})
    return found


def refuse_joined(
    where: object, labels: pd.Series, classes: Collection[str], lists: Collection[str] = ()
) -> None:
    if (joined := labels.isin({*lists, *joined_labels(labels.unique(), classes)})).any():
        advice = f"To read them so, pass --label-separator {separator_of(labels[joined])!r}"
        advice = "Each must have one here" if lists else f"{advice}, or label_separator= to read_table"
        raise ValueError(
            f"{where} has several labels in one cell: {describe_labels(labels[joined])}. {advice}. If these "
            "really are classes, list all with --classes, or classes= in Python."
        )


def refuse_totals(file: Source, texts: pd.Series, labels: pd.Series) -> None:
    """A spreadsheet's last row may sum or count numeric labels."""
    if len(texts) > 2 and re.fullmatch(r"(grand )?totals?:?", folded(texts.iloc[-1])):
        numbers = pd.to_numeric(labels, errors="coerce")
        if numbers.iloc[-1] > numbers.iloc[:-1].max():
            raise ValueError(f"{file}, row {texts.index[-1]} holds the total of the other rows. Delete it.")


def _numbers(cells: pd.Series, column: pd.Series, semicolons: bool) -> tuple[pd.Series, pd.Series]:
    """With NaN for other cells, and the cells in doubt. The column's other cells tell what 1.250 means."""
    different = cells.unique()
    point, comma = (
        cells.map({cell: as_number(cell, mark) for cell in different}).astype(float) for mark in ".,"
    )
    typed = pd.Series([type(cell) is str for cell in column.tolist()], column.index, bool)
    comma = comma.where(typed, point)
    by_point, by_comma = (typed & point.notna() & comma.isna()).any(), (comma.notna() & point.isna()).any()
    doubtful = cells[(point - comma).abs() > 0] if by_point == by_comma else cells[:0]
    # A point is a decimal mark, unless the file looks Continental or has whole numbers such as 980.
    if not (by_comma or semicolons or cells.str.fullmatch(r"[1-9]\d+").any()):
        doubtful = doubtful[doubtful.str.contains(",")]
    return comma.fillna(point) if by_comma else point.fillna(comma), doubtful


def values(file: Source, column: pd.Series, semicolons: bool) -> pd.Series:
    """A column to learn from: numbers however they are written, and all else, such as 007, as text."""
    cells = names(file, column).map(unguarded).astype(str)
    numbers, doubtful = _numbers(cells, column, semicolons)
    _refuse(file, column, {_DOUBTFUL: doubtful})
    return cells.astype(object).mask(numbers.notna() & ~cells.str.fullmatch(CODE), numbers)


def amounts(file: Source, column: pd.Series, semicolons: bool) -> pd.Series:
    """Numbers of at least 0, with NaN for an empty cell."""
    cells = strings(file, column).str.strip()
    numbers, doubtful = _numbers(cells, column, semicolons)
    problems = {
        # As an empty cell, a failed count would pass for 0.
        "is a failed formula": (unread := column[numbers.isna()])[[*map(is_error, unread)]].map(as_text),
        "is not a number": cells[numbers.isna() & (cells != "")],
        "is negative": cells[numbers < 0],
        _DOUBTFUL: doubtful,
    }
    _refuse(file, column, problems)
    return numbers.rename(str(column.name).strip())


def _refuse(file: Source, column: pd.Series, problems: dict[str, pd.Series]) -> None:
    for problem, bad in problems.items():
        if len(bad):
            name = str(column.name).strip()
            raise ValueError(f"{file}, {name_rows(bad.index)}, column {name!r}: {bad.iloc[0]!r} {problem}.")


def require_filled(file: Source, advice: str = "", /, **columns: pd.Series) -> None:
    blanks = {name: column.index[column.str.strip() == ""] for name, column in columns.items()}
    if gaps := [f"no {name} in {name_rows(rows)}" for name, rows in blanks.items() if len(rows)]:
        raise ValueError(f"{file} has {', and '.join(gaps)}. Fill in or delete each such row.{advice}")


def look_of(name: str) -> str:
    """Folded, and the same for 7, 7.0 and 007, which programs turn into one another. 1.10 may be a code."""
    number = _WHOLE_NUMBER.fullmatch(folded(name))
    return "".join(number.groups()) if number else folded(name)


def warn_of_look_alikes(file: Source, what: str, names: pd.Series) -> None:
    looks = names.map({name: look_of(name) for name in names.unique()})
    kinds = "letter case or Unicode form, spacing or the way that a number is written"
    warn_of_mixed(f"{file} has {what} that differ only in {kinds}", names, looks)


def warn_of_mixed(problem: str, labels: pd.Series, keys: pd.Series) -> None:
    """Name the rows of each key that has more than one label."""
    mixed = labels.groupby(keys).transform("nunique") > 1
    if groups := [describe_labels(own, " and ") for _, own in labels[mixed].groupby(keys[mixed], sort=False)]:
        warn(f"{problem}, kept as they are: {_first_few(groups, between='; ')}.")
