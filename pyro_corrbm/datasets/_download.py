"""Files from a pinned commit, kept in a cache and checked on every use."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from .._utils.atomic import give_usual_rights, scratch_folder


@dataclass(frozen=True)
class Source:
    name: str  #: the data set's folder in the cache
    repository: str
    commit: str
    folder: str
    checksums: dict[str, str]  #: file name -> SHA-256

    def fetch(self, file: str) -> Path:
        """The cached file, downloaded first if it is absent or damaged."""
        import pooch

        root = os.environ.get("CORRBM_DATA") or pooch.os_cache("pyro-corrbm")
        cache = Path(root).expanduser() / self.name
        url = f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.folder}/{file}"
        try:
            checksum = f"sha256:{self.checksums[file]}"
            return Path(pooch.retrieve(url, checksum, fname=file, path=cache, processor=_with_usual_rights))
        except OSError as error:
            state = "fails its checksum" if (cache / file).exists() else "is absent"
            raise OSError(
                f"{cache / file} {state}, and could not be downloaded from {url}. Copy the file there, or "
                f"set CORRBM_DATA to a cache that holds {self.name}/{file}. The cause: {error}"
            ) from error


def _with_usual_rights(file: str, action: str, _: object) -> str:
    if action != "fetch":  # pooch's word for a file that was there already
        with scratch_folder(Path(file).parent, ".corrbm-rights-") as scratch:
            give_usual_rights(Path(file), scratch)
    return file
