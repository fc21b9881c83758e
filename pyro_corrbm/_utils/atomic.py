"""Writing a file or folder so that readers see the old one or the new one, never a part."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_LOCK, _MARK = ".corrbm-lock", ".corrbm-scratch"
_OF_WRITING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
# What operating systems put in an empty folder or volume, beside hidden files.
_SYSTEM_FILES = re.compile(
    r"\..*|lost\+found|thumbs\.db|desktop\.ini|\$recycle\.bin|system volume information|icon\r", re.IGNORECASE
)


def is_systems_own(file: Path) -> bool:
    """Whether a folder that holds this still counts as empty."""
    return bool(_SYSTEM_FILES.fullmatch(file.name))


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """It has the user's usual rights, but lies in a folder that nobody else may enter.

    On Windows, tempfile's would hand its narrow rights on to the files made in it.
    """
    _remove_abandoned(parent)
    folder = parent / f"{prefix}{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        with ExitStack() as held:
            (folder / "staged").mkdir()
            with suppress(OSError):  # some file systems have no rights, or no locks
                folder.chmod(0o700)
            with suppress(OSError, NotImplementedError):
                held.enter_context(FileLock(folder / _LOCK))
                (folder / _MARK).touch()
            yield folder / "staged"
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
def _naming_failures(path: str | os.PathLike[str]) -> Iterator[None]:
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


def _finish(file: Path, scratch: Path, replaced: list[Path]) -> None:
    """Flush the file, and give it the owner of those that it replaces and the rights that they all have."""
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())
    if not replaced:
        return give_usual_rights(file, scratch)
    old, mode = replaced[0].stat(), 0o777
    for path in replaced:
        mode &= path.stat().st_mode
    with suppress(OSError):
        shutil.copystat(replaced[0], file)  # for its access control list
        os.utime(file)
    with suppress(OSError, AttributeError):  # Windows has no chown, and only root may give a file away
        os.chown(file, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    if file.stat().st_gid != old.st_gid:
        mode &= ~0o070
    if file.stat().st_mode & 0o777 != mode:
        file.chmod(mode)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` if the block finishes."""
    target = Path(path).resolve()  # a link stays, and its target is written
    # Beside the target, since a rename is atomic only within one file system.
    with _naming_failures(path), scratch_folder(target.parent, ".corrbm-writing-") as scratch:
        yield (temporary := scratch / target.name)
        _finish(temporary, scratch, [target] if target.exists() else [])
        temporary.replace(target)


@contextmanager
def replacing_folder(
    path: str | os.PathLike[str], is_own: Callable[[str], object], merge: Callable[[Path, Path], None]
) -> Iterator[Path]:
    """Yield an empty folder that becomes ``path`` if the block finishes.

    If ``path`` exists, ``merge(staged, folder)`` replaces the entries for whose names ``is_own`` holds.
    """
    folder = Path(path).expanduser().resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mounted volume, or the only place that the user can write to.
    beside = folder if folder.exists() else folder.parent
    with _naming_failures(path), scratch_folder(beside, ".corrbm-saving-") as staged:
        yield staged

        def finish(replaced: list[Path]) -> None:
            for file in filter(Path.is_file, staged.rglob("*")):
                _finish(file, staged, replaced)

        if not folder.exists():
            finish([])
            try:
                staged.rename(folder)
                return
            except OSError:
                if not folder.exists():  # or another process got there first
                    raise
        # Under a launcher every process saves here, and the folder is all that their machines share.
        with FileLock(folder / ".corrbm-saving-lock"):
            finish(sorted((entry for entry in folder.iterdir() if is_own(entry.name)), key=Path.is_dir))
            merge(staged, folder)
