"""Writing a result so that none of the user's own work is lost."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from .atomic import replacing

PAGES = (".html", ".htm")


class Output:
    """A file to write, which is checked at once. It replaces only a result of ours that is unchanged.

    A CSV file has no room for a mark, so the proof is a checksum that is kept in the user's state folder.
    """

    def __init__(
        self, path: Path, suffixes: Collection[str], inputs: Collection[Path], overwrite: bool
    ) -> None:
        path = self.path = path.expanduser()
        self.overwrite, folder = overwrite, (path.resolve() if path.is_symlink() else path).parent
        if path.suffix.lower() not in suffixes:
            raise ValueError(
                f"Cannot tell how to write {path}. End its name in one of {', '.join(suffixes)}."
            )
        if not folder.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {folder}.")
        if path.exists() and not path.is_file():
            raise ValueError(
                f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'no regular file'}."
            )
        require_writable(path, inputs, folder)
        if not self._may_replace():
            raise ValueError(
                f"Cannot write {path}: it is no unchanged result of corrbm, and may hold your labels or "
                "other work. Choose another name, or pass --overwrite (in Python, overwrite=True)."
            )

    @contextmanager
    def writing(self, *, replaceable: bool = True) -> Iterator[Path]:
        """Yield where to write. A file that is meant to be filled in is not ``replaceable`` later."""
        path = self.path
        with replacing(path) as temporary:
            yield (staged := temporary.with_name(path.name))  # a link's target may have another suffix
            if not self._may_replace():
                shutil.copymode(path, staged)
                kept = shutil.move(staged, path.with_stem(f"{path.stem}-{secrets.token_hex(3)}"))
                raise ValueError(f"{path} was saved while corrbm ran, and is kept. The result is in {kept}.")
            checksum = _checksum(staged.replace(temporary))
        with suppress(OSError):  # without the proof, the next run asks for --overwrite
            _receipt(path).parent.mkdir(parents=True, exist_ok=True)
            _receipt(path).write_bytes(checksum * replaceable)

    def _may_replace(self) -> bool:
        if self.overwrite or not self.path.exists() or not self.path.stat().st_size:
            return True
        with suppress(OSError):
            return _receipt(self.path).read_bytes() == _checksum(self.path)
        return False


def require_writable(out: Path, inputs: Collection[Path], folder: Path | None = None) -> None:
    """A folder that exists is written from within, and a new one from its nearest parent."""
    target = out.expanduser().resolve()
    folder = folder or next(place for place in (target, *target.parents) if place.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise ValueError(f"Cannot write {out}: {folder} is not a folder that you may write to.")
    for source in (source.expanduser().resolve() for source in inputs):
        if source.is_dir() and target.is_relative_to(source):
            raise ValueError(f"Cannot write {out}: it is in the folder that is read. Choose another place.")
        if source.exists() and target.exists() and target.samefile(source):
            raise ValueError(f"Cannot write {out}: it is one of the inputs. Choose another name.")


def _receipt(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return user_state_path("pyro-corrbm") / "outputs" / name


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
