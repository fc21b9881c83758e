"""What identifies an encoder's files: a commit on the hub, or a hash of a folder."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._utils.messages import listing

_TEXT, _BINARY = (".json", ".txt", ".jinja"), (".safetensors", ".model")
_HASHED_AT_FIRST = (".json", ".txt", ".safetensors", ".model")
# The libraries take such a file for absent if it is merely not cached, and then build another encoder.
_USUAL = ("modules", "config_sentence_transformers", "sentence_bert_config", "tokenizer_config", "tokenizer")
_RARE = ("added_tokens", "special_tokens_map", "chat_template")
_SETTING = re.compile(rf"(\d+_[^/]+/)?(config|{'|'.join(_USUAL + _RARE)})\.(json|jinja)")


def cached_snapshot(repository: str, revision: str | None) -> Path:
    """The commit's folder; an OSError unless the cache has each setting or knows it to be absent."""
    import huggingface_hub as hub

    where: dict[str, Any] = {"revision": revision, "cache_dir": os.environ.get("SENTENCE_TRANSFORMERS_HOME")}
    try:
        files = [file.path for file in hub.get_cached_repo_tree(repository, **where)]
        files = list(filter(_SETTING.fullmatch, files))
    except hub.errors.CachedRepoTreeNotFoundError:
        plain = not isinstance(hub.try_to_load_from_cache(repository, "modules.json", **where), str)
        files = [f"{name}.json" for name in _USUAL if not (plain and "sentence" in name)]
    snapshot = Path(hub.snapshot_download(repository, allow_patterns=files, local_files_only=True, **where))
    if (converted := _conversion_ref(snapshot)).exists():
        return cached_snapshot(repository, converted.read_text())
    if unknown := [file for file in files if hub.try_to_load_from_cache(repository, file, **where) is None]:
        raise OSError(f"the hub's cache lacks {listing(unknown)}")
    return snapshot


def fetched_commit(repository: str, revision: str | None) -> str:
    """The commit, once its settings are in the cache; or its conversion, if its own weights are pickles."""
    import huggingface_hub as hub

    where: dict[str, Any] = {"revision": revision, "cache_dir": os.environ.get("SENTENCE_TRANSFORMERS_HOME")}
    # Unlike a download, this fails at once without a network.
    info = hub.model_info(repository, revision=revision, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
    files = [file.rfilename for file in info.siblings or ()]
    settings = list(filter(_SETTING.fullmatch, files))
    with hub.utils.disable_progress_bars("huggingface_hub.snapshot_download"):
        snapshot = Path(hub.snapshot_download(repository, allow_patterns=settings, **where))
    if fnmatch.filter(files, "pytorch_model.bin*") and not fnmatch.filter(files, "model.safetensors*"):
        converted = fetched_commit(repository, _conversion_of(repository, snapshot.name))
        _conversion_ref(snapshot).parent.mkdir(exist_ok=True)
        _conversion_ref(snapshot).write_text(converted)
    return cached_snapshot(repository, revision).name


def _conversion_of(repository: str, commit: str) -> str:
    """The hub's own bot adds safetensors in a pull request, one commit on."""
    import huggingface_hub as hub

    for request in hub.get_repo_discussions(
        repository, author="SFconvertbot", discussion_type="pull_request"
    ):
        commits = [one.commit_id for one in hub.list_repo_commits(repository, revision=request.git_reference)]
        if commits[1:2] == [commit]:
            return commits[0]
    raise OSError("it has only pytorch_model.bin, which is never unpickled. Convert it to safetensors")


def _conversion_ref(snapshot: Path) -> Path:
    return snapshot.parents[1] / "refs" / f"safetensors-{snapshot.name}"


def folder_revision(folder: Path) -> str:
    """A hash of the files that decide a folder's embeddings, whatever their line ends."""
    return _digest(filter(_decides_embeddings, _visible_files(folder, links=True)), any_line_ends=True)


def former_revisions(folder: Path) -> Iterator[str]:
    """What earlier releases recorded for this folder, before a copy changed it and as it is now."""
    visible = list(_visible_files(folder, links=False))
    yield _digest(filter(_decides_embeddings, visible), any_line_ends=True)
    for files, any_line_ends in ((visible, True), (sorted(folder.rglob("*")), False)):
        yield _digest((file for file in files if file.suffix in _HASHED_AT_FIRST), any_line_ends)


def _visible_files(folder: Path, links: bool, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Hidden ones are added by tools and operating systems, as ``._config.json`` is by macOS."""
    above = (*above, folder.resolve())
    for path in sorted(folder.glob("[!.]*"), key=lambda path: path.name):
        if not path.is_dir():
            yield path
        elif (links or not path.is_symlink()) and path.resolve() not in above:
            yield from _visible_files(path, links, above)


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
