"""What a command settles about its output before the slow work, so that no work or label is lost."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from .._tables import CsvStyle, check_output, delimiter_of
from .._utils.atomic import replacing
from .options import SeparatorName


@dataclass(frozen=True)
class Output:
    """A file to write. It replaces only what a command wrote there, and only if that is unchanged since.

    A CSV file has no room for a mark, so the proof is a checksum that is kept in the user's state folder.
    """

    path: Path | None  # None for standard output, or for no report
    overwrite: bool

    @classmethod
    def of_table(cls, path: Path | None, inputs: Iterable[Path | None], overwrite: bool) -> Output:
        check_output(path, inputs)
        return cls(path, overwrite)

    @classmethod
    def of_report(cls, path: Path | None, inputs: Iterable[Path | None], overwrite: bool) -> Output:
        check_output(path, inputs, suffixes=(".html", ".htm"))
        return cls(path, overwrite)

    def __post_init__(self) -> None:
        if self.path is not None and not self._may_replace(self.path.expanduser()):
            raise ValueError(
                f"Cannot write {self.path}: it is no unchanged result of corrbm, and may hold your labels or "
                "other work. Choose another name, or pass --overwrite."
            )

    @contextmanager
    def writing(self, *, replaceable: bool = True) -> Iterator[Any]:
        """Yield where to write. A file that is meant to be filled in is not ``replaceable`` later."""
        if self.path is None:
            yield None
            return
        path = self.path.expanduser()
        with replacing(path) as temporary:
            yield (staged := temporary.with_name(path.name))  # a link's target may have another suffix
            if not self._may_replace(path):
                shutil.copymode(path, staged)
                kept = shutil.move(staged, path.with_stem(f"{path.stem}-{secrets.token_hex(3)}"))
                raise ValueError(f"{path} was saved while corrbm ran, and is kept. The result is in {kept}.")
            checksum = _checksum(staged.replace(temporary))
        with suppress(OSError):  # without the proof, the next run asks for --overwrite
            _receipt(path).parent.mkdir(parents=True, exist_ok=True)
            _receipt(path).write_bytes(checksum * replaceable)

    def _may_replace(self, path: Path) -> bool:
        if self.overwrite or not path.exists() or not path.stat().st_size:
            return True
        with suppress(OSError):
            return _receipt(path).read_bytes() == _checksum(path)
        return False


def _receipt(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return user_state_path("pyro-corrbm") / "outputs" / name


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def csv_style(
    out: Path | None, separator: SeparatorName | None, excel: bool, source: Path, text: str, sheet: str | None
) -> CsvStyle:
    suffix = ".csv" if out is None else out.suffix.lower()
    if (separator and suffix != ".csv") or (excel and suffix not in (".csv", ".tsv")):
        raise ValueError(f"--{'separator' if separator else 'excel'} is for a CSV file, which {out} is not.")
    if separator is SeparatorName.same:
        return CsvStyle(delimiter_of(source, text, sheet), excel)
    if separator is None:  # Excel splits no CSV file at tabs
        return CsvStyle(";" if excel and delimiter_of(source, text, sheet) == ";" else ",", excel)
    return CsvStyle("\t" if separator is SeparatorName.tab else separator.value, excel)


def require_writable(out: Path) -> None:
    """A folder that exists is written from within, and a new one from its nearest parent."""
    folder = out.expanduser().resolve()
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise ValueError(f"Cannot write {out}: {nearest} is not a folder that you may write to.")
