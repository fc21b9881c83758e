"""Opening a file as text."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import charset_normalizer

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def text_lines(path: Path) -> Generator[str, None, None]:
    """The file's lines, with every kind of line end as a line feed."""
    unreadable = f"{path} is not text in one of UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
    # No limit on "mess": people's texts may be all symbols.
    matches = charset_normalizer.from_bytes(
        _first_block_beyond_ascii(path),
        cp_isolation=ENCODINGS,
        threshold=float("inf"),
        preemptive_behaviour=False,
    )
    if not matches:
        raise ValueError(unreadable)
    # In our order, not by score: on a short file, garbled UTF-8 can score better than the real thing.
    encoding = min((match.encoding for match in matches), key=ENCODINGS.index)
    with path.open(encoding=encoding) as file:
        try:
            yield file.readline().removeprefix("\ufeff")
            yield from file
        except UnicodeDecodeError as error:
            raise ValueError(unreadable) from error


def _first_block_beyond_ascii(path: Path) -> bytes:
    """A sample, so that memory does not grow with the file."""
    with path.open("rb") as file:
        while (block := bytearray(file.read(1 << 16))) and block.isascii():
            pass
        while not block[-2:].isascii() and (more := file.read(2)):  # Do not end inside a character.
            block += more
    return bytes(block)
