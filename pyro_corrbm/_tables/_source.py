"""A file or standard input, which a reader may open any number of times."""

from __future__ import annotations

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from .._utils.paths import STANDARD_INPUT

_GZIP = b"\x1f\x8b"
_ENCODINGS = ("utf-8", "windows-1252", "utf-16le", "utf-16be")  # a byte-order mark shows the last two
_OPENINGS = {".xlsx": rb"PK\x03\x04", ".parquet": rb"PAR1", ".json": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"'}


@dataclass(frozen=True)
class Source:
    path: Path

    @property
    def suffix(self) -> str:
        """That of its format. Standard input has no name, so its first bytes tell."""
        if self.path != STANDARD_INPUT:
            return Path(self.path.name.lower().removesuffix(".gz")).suffix
        return next(
            (suffix for suffix, start in _OPENINGS.items() if re.match(start, self.content())), ".csv"
        )

    def open(self) -> Any:
        if self.path == STANDARD_INPUT:
            return BytesIO(_drained(sys.stdin.buffer))
        with self.path.open("rb") as file:
            packed = file.read(2) == _GZIP  # a browser may unpack a file and leave its name
        return gzip.open(self.path) if packed else self.path.open("rb")

    def content(self) -> bytes:
        try:
            with self.open() as file:
                return file.read()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path} is damaged or cut short.") from error

    @cached_property
    def _encoding(self) -> str:
        return (
            UnicodeDammit(self.content() or b" ", user_encodings=_ENCODINGS[:2]).original_encoding or "utf-8"
        )

    def lines(self) -> Iterator[str]:
        """Each ends in a line feed. Files that were joined may have a byte-order mark on any line."""
        unreadable = f"{self.path} is not text in one of UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        if self._encoding not in _ENCODINGS:
            raise ValueError(unreadable)
        with TextIOWrapper(self.open(), self._encoding) as file:
            try:
                yield from (line.removeprefix("\ufeff") for line in file)
            except UnicodeDecodeError as error:
                raise ValueError(unreadable) from error


@lru_cache(maxsize=1)
def _drained(stream: Any) -> bytes:
    content = stream.read()
    return gzip.decompress(content) if content.startswith(_GZIP) else content
