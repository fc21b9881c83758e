"""How a row becomes a text and its cells. An export includes this file, so it imports nothing of ours."""

from __future__ import annotations

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

#: Between a text and its cells, where one string must stand for a row. No cell's spelling holds it.
SEPARATOR = "\x1f"
_MISSING = ("", "nan", "nat", "<na>", "na", "n/a", "#n/a", "null")
CODE = r"0\d+|\d{16,}"  # digits that are no amount, such as 007
# Its day and its month cannot be told apart for sure, and as a category it would say nothing.
_LOCAL_DATE = re.compile(r"\d\d?([./ -])(\d\d?|[a-z]{3})\1(19|20)\d\d\b|(19|20)\d\d/\d\d?/\d\d?\b")


def joined_text(parts: Iterable[Any]) -> str:
    """The text of a row with several columns of text, of which some may be empty."""
    written = (part if isinstance(part, str) else spelling(part) for part in parts)
    filled = [part for part in written if part.strip()]
    return filled[0] if len(filled) == 1 else "\n\n".join(map(str.strip, filled))


def spelling(cell: Any) -> str:
    """The same for a value and for the ways in which a file may spell it; empty for a missing one."""
    return "" if cell is None else _spelling(str(cell))


@lru_cache(maxsize=2**16)
def _spelling(written: str) -> str:
    if (text := _folded(written)) in _MISSING:
        return ""
    if _LOCAL_DATE.match(text):
        raise ValueError(f"A column has the date {written!r}. Write its dates in the form 2025-03-14.")
    for mark in ".,":
        if not (re.fullmatch(CODE, text) or math.isnan(number := as_number(text, mark))):
            return f"{number + 0:.15g}"
    return text if (moment := _moment(text)) == datetime.min else moment.isoformat()


def number_of(spelt: str) -> float:
    """A number, or a date in days; NaN for a category."""
    if (moment := _moment(spelt)) != datetime.min:
        return (moment - datetime(1970, 1, 1)).total_seconds() / 86400
    return math.nan if re.fullmatch(CODE, spelt) else as_number(spelt, ".")


def as_number(cell: str, decimal_mark: str) -> float:
    """NaN for what is no finite number with that mark."""
    groups = "[" + {".": ",", ",": "."}[decimal_mark] + r"\s'’]"
    digits = rf"(?:[1-9]\d{{0,2}}(?:{groups}\d{{3}})+|\d*)(?:[{decimal_mark}]\d*)?"
    form = rf"([+-]?{digits}(?:e[+-]?\d{{1,3}})?)\s?(%?)"
    if not (match := re.fullmatch(form, _folded(cell).replace("−", "-"))) or not re.match(r"[^e]*\d", cell):
        return math.nan
    number = float(Decimal(re.sub(groups, "", match[1]).replace(",", ".")) / (100 if match[2] else 1))
    return number if math.isfinite(number) else math.nan


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _moment(text: str) -> datetime:
    """In UTC, if it has a zone; ``datetime.min`` for what is no date."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text.upper())
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return datetime.min


def row_key(text: str, cells: Iterable[str]) -> str:
    """The same for rows with one text and the same spellings of their cells."""
    return SEPARATOR.join([text.strip(), *cells])


def category_of(spelt: str) -> int:
    return int.from_bytes(hashlib.blake2b(spelt.encode(errors="replace"), digest_size=6).digest())


def column_values(cells: np.ndarray, categories: np.ndarray, knots: np.ndarray, usual: np.ndarray) -> Any:
    """From ``[row, (category, number)]``: a flag for each category, and a ramp from each knot to the next.

    A row without a number has the ``usual`` ramps.
    """
    ramps = ((cells[:, 1:2] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return np.hstack([cells[:, :1] == categories, np.where(np.isnan(ramps), usual, ramps)]).astype(np.float32)
