"""How a row becomes a text and its cells. An export includes this file, so it imports nothing of ours."""

from __future__ import annotations

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

#: Between a text and its cells, where one string must stand for a row. No cell's spelling holds it.
SEPARATOR = "\x1f"
_MISSING = ("", "none", "nan", "nat", "<na>", "na", "n/a", "#n/a", "null")
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?")  # 007 is a code


def joined_text(parts: Iterable[Any]) -> str:
    """The text of a row with several columns of text, of which some may be empty."""
    written = (part if isinstance(part, str) else spelling(part) for part in parts)
    return "\n\n".join(part for part in written if part.strip())


def spelling(cell: Any) -> str:
    """The same for a value and for the ways in which a file may spell it; empty for a missing one."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())
    if text in _MISSING and not (text == "none" and isinstance(cell, str)):  # which may be an answer
        return ""
    if _NUMBER.fullmatch(text):
        return f"{float(text) + 0:.15g}" if len(text) < 16 or not text.isdigit() else text
    return _moment(text).isoformat() if isinstance(cell, date) or _moment(text) != datetime.min else text


def number_of(spelt: str) -> float:
    """A number, or a date in days; NaN for a category."""
    if _NUMBER.fullmatch(spelt):
        return float(spelt)
    moment = _moment(spelt)
    return math.nan if moment == datetime.min else (moment - datetime(1970, 1, 1)).total_seconds() / 86400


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
    ramps = ((cells[:, 1:] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return np.hstack([cells[:, :1] == categories, np.where(np.isnan(ramps), usual, ramps)]).astype(np.float32)
