"""A file or standard input, which a reader may open any number of times."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from .._utils.messages import warn
from .._utils.paths import STANDARD_INPUT

_GZIP = b"\x1f\x8b"
_OPENINGS = {".xlsx": rb"PK\x03\x04", ".parquet": rb"PAR1", ".json": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"'}
_UNDECODED = re.compile("[\udc80-\udcff]")
# What Western text does not spell in UTF-8 by chance, as it does with "ß…" or "é »".
_OF_UTF_8 = re.compile("[\xa0-\u017f\u0370-\u03ff\u2000-\u2bff\ufb00-\U0001faff]|[^\0-\x7f\udc80-\udcff]{2}")
_NAME_IT = "name its encoding with --encoding, or encoding= in read_table"


@dataclass(frozen=True)
class Source:
    path: Path
    sheet: str | None = None
    encoding: str | None = None  # unless it is UTF-8 or has a byte-order mark
    folder: Path | None = None  # if it is one of many texts, which share their warning

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"There is no encoding {self.encoding!r}. Try one such as cp1251.") from None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def suffix(self) -> str:
        """That of its format. Standard input has no name, so its first bytes tell."""
        if self.path != STANDARD_INPUT:
            return Path(self.path.name.lower().removesuffix(".gz")).suffix
        content = _drained(sys.stdin.buffer)
        return next((suffix for suffix, start in _OPENINGS.items() if re.match(start, content)), ".csv")

    def open(self) -> Any:
        if self.path == STANDARD_INPUT:
            return BytesIO(_drained(sys.stdin.buffer))
        path = self.path.expanduser()
        with path.open("rb") as file:
            packed = file.read(2) == _GZIP  # a browser may unpack a file and leave its name
        return gzip.open(path) if packed else path.open("rb")

    def lines(self, encoding: str | None = None) -> Iterator[str]:
        """Bad bytes are left for :meth:`decoded`. Joined files may have a byte-order mark on any line."""
        try:
            with TextIOWrapper(self.open(), encoding or self._read_as, "surrogateescape") as file:
                yield from (line.removeprefix("\ufeff") for line in file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self} is damaged or cut short.") from error
        except UnicodeError as error:
            raise ValueError(f"{self} is not {self._read_as} text. Mend it, or {_NAME_IT}.") from error

    def decoded(self, text: str, row: int | None = None) -> str:
        """Refuse a row, or else the whole file, that has a bad byte."""
        if not text.isascii() and (bad := _UNDECODED.search(text)):
            place = f"row {row}" if row else f"line {len(text[: bad.end()].splitlines())}"
            raise ValueError(
                f"{self}, {place} has bytes that are not {self._read_as}. Mend that {place.split()[0]}, or "
                f"if the whole file is like that, {_NAME_IT}."
            )
        return text

    @cached_property
    def _read_as(self) -> str:
        def has(pattern: re.Pattern[str]) -> bool:
            return any(not line.isascii() and pattern.search(line) for line in self.lines("utf-8"))

        start = next(self.lines("latin-1"), "").encode("latin-1")
        if (marked := json.detect_encoding(start[:4])) != "utf-8":  # by a byte-order mark, or UTF-16's zeros
            return marked
        if self.encoding:  # the other files of a project, such as its rounds, are in UTF-8
            if not has(_UNDECODED) and has(re.compile(".")):
                return "utf-8"
            if has(re.compile(f"^(?!.*{_UNDECODED.pattern}).*(?:{_OF_UTF_8.pattern})")):
                warn(f"{self} is read as {self.encoding}, but some lines look like UTF-8 and may be garbled.")
            return self.encoding
        if not has(_UNDECODED) or has(_OF_UTF_8):
            return "utf-8"
        warn(f"{self.folder or self} is not UTF-8, so Windows-1252 is assumed. If that is wrong, {_NAME_IT}.")
        return "cp1252"


@lru_cache(maxsize=1)
def _drained(stream: Any) -> bytes:
    content = stream.read()
    return gzip.decompress(content) if content.startswith(_GZIP) else content
