"""Writing a file so that readers see the old one or the new one, never a part."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_LOCK, _MARK = ".corrbm-lock", ".corrbm-scratch"
_OF_WRITING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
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
    _remove_abandoned(parent)
    folder = parent / f"{prefix}{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # some file systems have no locks
                held.enter_context(FileLock(folder / _LOCK))
                (folder / _MARK).touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """A run that is killed leaves its folder and its mark, but lets go of its lock."""
    for folder in parent.glob(".corrbm-*"):
        with suppress(OSError, NotImplementedError):
            if (folder / _MARK).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)


@contextmanager
def naming_failures(path: str | os.PathLike[str]) -> Iterator[None]:
    """An error in writing names the user's path, where the system names a temporary one or none."""
    try:
        yield
    except OSError as error:
        if not (error.errno in _OF_WRITING or (error.errno and ".corrbm-" in str(error.filename))):
            raise
        named = type(error)(f"Cannot write {path}: {os.strerror(error.errno)}.")
        named.errno = error.errno
        raise named from error


def give_usual_rights(file: Path, scratch: Path) -> None:
    """safetensors and pooch leave their files to the owner alone. A new folder shows what is usual."""
    mode, usual = file.stat().st_mode, scratch.stat().st_mode & 0o666
    if usual & ~mode:
        file.chmod(mode | usual)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` if the block finishes."""
    target = Path(path).resolve()  # a link stays, and its target is written
    # Beside the target, since a rename is atomic only within one file system.
    with naming_failures(path), scratch_folder(target.parent, ".corrbm-writing-") as scratch:
        temporary = scratch / target.name
        yield temporary
        give_usual_rights(temporary, scratch)
        temporary.replace(target)
