"""Embeddings on disk. SQLite's transactions make it safe against a kill and a second process."""

from __future__ import annotations

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np


class EmbeddingCache:
    """Vectors by a hash of ``settings`` and the text; the texts themselves are not stored."""

    def __init__(self, folder: Path, settings: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path, self._settings = folder / "embeddings.sqlite", settings
        if not self._path.exists():
            self._path.touch()  # SQLite would never let the user's group write to it

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """A damaged vector counts as absent, so it is encoded and written again."""
        with self._connect() as database:
            query = "SELECT vector, NULL FROM embeddings WHERE key = ?"
            if database.execute("PRAGMA table_info(checksums)").fetchall():
                query = "SELECT vector, crc FROM embeddings LEFT JOIN checksums USING (key) WHERE key = ?"
            found = {text: database.execute(query, (self._key(text),)).fetchone() for text in texts}
        return {text: np.frombuffer(row[0], "<f4") for text, row in found.items() if row and _is_whole(*row)}

    def write(self, texts: Sequence[str], vectors: np.ndarray, truncated: np.ndarray) -> None:
        """Earlier releases may share the file. They read ``truncated``, and allow no further column."""
        rows = [
            (self._key(text), vector.astype("<f4").tobytes(), bool(cut))
            for text, vector, cut in zip(texts, vectors, truncated, strict=True)
        ]
        with self._connect() as database:
            database.execute("CREATE TABLE IF NOT EXISTS checksums (key BLOB PRIMARY KEY, crc) WITHOUT ROWID")
            database.executemany("REPLACE INTO embeddings VALUES (?, ?, ?)", rows)
            database.executemany(
                "REPLACE INTO checksums VALUES (?, ?)", [(key, zlib.crc32(vector)) for key, vector, _ in rows]
            )

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(f"{self._settings}\0{text}".encode()).digest()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=120)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector, truncated)"
                )
                yield database
        except sqlite3.DatabaseError as error:
            raise OSError(
                f"The embedding cache {self._path} cannot be used ({error}); it is safe to delete."
            ) from error


def _is_whole(vector: object, checksum: int | None) -> bool:
    if not isinstance(vector, bytes):
        return False
    if checksum is None:  # written by an earlier release
        return len(vector) % 4 == 0 and bool(np.isfinite(np.frombuffer(vector, "<f4")).all())
    return zlib.crc32(vector) == checksum
