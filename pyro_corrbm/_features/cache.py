"""Embeddings on disk. SQLite's transactions make it safe against a kill and a second process."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np


class EmbeddingCache:
    """Vectors by a hash of ``settings`` and the text; the texts themselves are not stored."""

    def __init__(self, folder: Path, settings: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path, self._settings = folder / "embeddings.sqlite", settings

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        query = "SELECT vector FROM embeddings WHERE key = ?"
        with self._connect() as database:
            found = {text: database.execute(query, (self._key(text),)).fetchone() for text in texts}
        return {text: np.frombuffer(row[0], "<f4") for text, row in found.items() if row}

    def write(self, texts: Sequence[str], vectors: np.ndarray, truncated: np.ndarray) -> None:
        """``truncated`` is for earlier releases, which may share the file and read it there."""
        rows = [
            (self._key(text), vector.astype("<f4").tobytes(), bool(cut))
            for text, vector, cut in zip(texts, vectors, truncated, strict=True)
        ]
        with self._connect() as database:
            database.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?)", rows)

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
