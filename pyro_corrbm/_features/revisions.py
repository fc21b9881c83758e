"""What identifies an encoder's files: a commit on the hub, or a hash of a folder."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

_TEXT, _BINARY = (".json", ".txt", ".jinja"), (".safetensors", ".model")
_HASHED_AT_FIRST = (".json", ".txt", ".safetensors", ".model")


def hub_revision(name: str, revision: str | None) -> str | None:
    """The commit that was just loaded, which names its folder in the cache; None if it is not there."""
    from huggingface_hub import try_to_load_from_cache

    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    for repository in (name, f"sentence-transformers/{name}"):
        if repository.count("/") <= 1:
            config = try_to_load_from_cache(repository, "config.json", cache, revision)
            if isinstance(config, str):
                return Path(config).parent.name
    return None


def folder_revision(folder: Path) -> str:
    """A hash of the files that decide a folder's embeddings, whatever their line ends."""
    return _digest(filter(_decides_embeddings, _visible_files(folder)), any_line_ends=True)


def former_revisions(folder: Path) -> Iterator[str]:
    """What earlier releases recorded for this folder, before a copy changed it and as it is now."""
    for files, any_line_ends in ((_visible_files(folder), True), (sorted(folder.rglob("*")), False)):
        yield _digest((file for file in files if file.suffix in _HASHED_AT_FIRST), any_line_ends)


def _visible_files(folder: Path) -> list[Path]:
    """Hidden ones are added by tools and operating systems, as ``._config.json`` is by macOS."""
    paths = sorted(file.relative_to(folder).parts for file in folder.rglob("*"))
    return [folder.joinpath(*parts) for parts in paths if not any(part.startswith(".") for part in parts)]


def _decides_embeddings(file: Path) -> bool:
    if file.name == "pytorch_model.bin":  # a layer falls back on it
        return not file.with_name("model.safetensors").exists()
    return file.suffix in _TEXT + _BINARY


def _digest(files: Iterable[Path], any_line_ends: bool) -> str:
    digest = hashlib.sha256()
    for file in filter(Path.is_file, files):
        status, as_text = file.stat(), any_line_ends and file.suffix in _TEXT
        digest.update(_file_hash(file.resolve(), status.st_mtime_ns, status.st_size, as_text))
    return digest.hexdigest()[:40]


@lru_cache(maxsize=256)
def _file_hash(file: Path, modified: int, size: int, as_text: bool) -> bytes:
    if as_text:
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).digest()
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
