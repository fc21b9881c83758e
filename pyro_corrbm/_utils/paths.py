"""The name that standard input goes by."""

import os
from pathlib import Path

STANDARD_INPUT = Path("<stdin>")


def table_path(path: str | os.PathLike[str]) -> Path:
    """The path as messages show it."""
    return STANDARD_INPUT if os.fspath(path) in ("-", "/dev/stdin") else Path(path)
