"""Writing a file so that readers see the old one or the new one, never a part."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# What operating systems put in an empty folder or volume, beside hidden files.
_SYSTEM_FILES = (
    "lost+found",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "icon\r",
)


def is_systems_own(file: Path) -> bool:
    """Whether a folder that holds this still counts as empty."""
    return file.name.startswith(".") or file.name.lower() in _SYSTEM_FILES


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Unlike tempfile's, it has the user's usual rights, which Windows hands on to the files made in it."""
    folder = parent / f"{prefix}{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def give_usual_rights(file: Path, scratch: Path) -> None:
    """safetensors and pooch leave their files to the owner alone. A new folder shows what is usual."""
    mode, usual = file.stat().st_mode, scratch.stat().st_mode & 0o666
    if usual & ~mode:
        file.chmod(mode | usual)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` if the block finishes."""
    target = Path(path)
    # Beside the target, since a rename is atomic only within one file system.
    with scratch_folder(target.parent, f".{target.name}.") as scratch:
        temporary = scratch / target.name
        yield temporary
        give_usual_rights(temporary, scratch)
        temporary.replace(target)
