"""Embeddings on disk. SQLite's transactions make it safe against a kill and a second process."""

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
        self._path, self._settings = folder / "embeddings.sqlite", settings

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """A damaged vector counts as absent, so it is encoded and written again."""
        with self._connect() as database:
            query = "SELECT CAST(vector AS BLOB), crc FROM vectors WHERE key = ? AND vector NOT NULL"
            found = {text: database.execute(query, (self._key(text),)).fetchone() for text in texts}
        whole = {text: row[0] for text, row in found.items() if row and zlib.crc32(row[0]) == row[1]}
        return {text: np.frombuffer(vector, "<f4") for text, vector in whole.items()}

    def write(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        data = [vector.astype("<f4").tobytes() for vector in vectors]
        with self._connect() as database:
            rows = zip(map(self._key, texts), data, map(zlib.crc32, data), strict=True)
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(f"{self._settings}\0{text}".encode()).digest()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if not self._path.exists():  # a pickle may have brought this to another machine
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()  # SQLite would never let the user's group write to it
        try:
            with closing(sqlite3.connect(self._path, timeout=120)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector, crc)")
                yield database
        except sqlite3.DatabaseError as error:
            raise OSError(
                f"The embedding cache {self._path} cannot be used ({error}); it is safe to delete."
            ) from error
