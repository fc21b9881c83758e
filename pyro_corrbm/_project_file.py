"""A labelling project's SQLite file. Decisions are only ever added to it, and an undo is one more."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ._utils.hashing import digests_of
from ._utils.label_forms import Answers
from ._utils.layout import Layout
from ._utils.messages import listing

#: Raise it with any change to the tables, migrate older files on opening, and add a fixture to tests/data.
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"CrBM")
_TABLES = {
    "settings": "name TEXT PRIMARY KEY, value TEXT NOT NULL",
    "texts": "row INTEGER PRIMARY KEY, digest INTEGER NOT NULL, text TEXT NOT NULL, cells TEXT NOT NULL",
    # A name has no type, so that a whole number stays one.
    "classes": "id INTEGER PRIMARY KEY, position INTEGER, name UNIQUE, description TEXT, former_names TEXT",
    "draws": "id INTEGER PRIMARY KEY, row INTEGER UNIQUE NOT NULL",
    "decisions": "id INTEGER PRIMARY KEY, row INTEGER, action TEXT, classes TEXT, rater TEXT, time TEXT, "
    "random INTEGER, undoes INTEGER, asked TEXT",
    "scores": "labels INTEGER PRIMARY KEY, now REAL, now_lower REAL, now_upper REAL, plenty REAL",
}

Label = str | int


class Class(NamedTuple):
    name: Label
    description: str = ""
    former_names: Sequence[Label] = ()


class Answer(NamedTuple):
    classes: list[int]
    asked: list[int]  # as in Decision


class Decision(NamedTuple):
    id: int
    row: int
    action: Literal["label", "import", "skip", "undo"]
    classes: list[int]
    rater: str
    time: str
    random: bool
    undoes: int | None  # what an undo takes back, or another rater's label that this one corrects
    asked: list[int]  # with several labels a text, the classes that the rater had before them

    @property
    def gives_label(self) -> bool:
        return self.action in ("label", "import")


class ProjectFile:
    """What the file held at its last transaction. No connection stays open, so processes can share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._turn, self._database = threading.RLock(), list[sqlite3.Connection]()
        self._forget()

    def _forget(self) -> None:
        self.settings: dict[str, Any] = {"revision": -1}
        self.classes: dict[int, Class] = {}  # in their order
        self.digests = self.first_copies = self.sample_order = np.empty(0, np.int64)
        self.drawn: set[int] = set()  # the rows that were handed out as random
        self.log: list[Decision] = []
        self.live: dict[int, Decision] = {}  # those that were not undone
        #: By row and rater, the last live decision, unless another has corrected it.
        self.standing: dict[tuple[int, str], Decision] = {}

    @property
    def exists(self) -> bool:
        return self.path.is_dir() or (self.path.exists() and self.path.stat().st_size > 0)

    @property
    def revision(self) -> int:
        """It grows with every change that a model could learn from."""
        return int(self.settings["revision"])

    @property
    def layout(self) -> Layout:
        return Layout(*self.settings["layout"])

    @property
    def names(self) -> list[Label]:
        return [own.name for own in self.classes.values()]

    @property
    def labelled(self) -> list[Decision]:
        return [own for own in self.standing.values() if own.gives_label]

    @property
    def skipped(self) -> list[int]:
        """The rows that nobody has labelled since."""
        rows = dict.fromkeys(own.row for own in self.standing.values() if own.action == "skip")
        closed = {self.first_copies[own.row] for own in self.labelled} if rows else ()
        return [row for row in rows if self.first_copies[row] not in closed]

    def label_of(self, decision: Decision, classes: Mapping[int, Class] | None = None) -> Any:
        """A name or None, among today's ``classes`` or earlier ones. A list says nothing of a later class."""
        classes = self.classes if classes is None else classes
        names, asked = (
            [classes[key].name for key in own if key in classes] for own in (decision.classes, decision.asked)
        )
        if self.settings["kind"] == "several" and decision.gives_label:
            return Answers(names, tuple(asked) if len(asked) < len(classes) else None)  # type: ignore[arg-type]
        return names[0] if names else None

    def front(self, decided: Iterable[int]) -> np.ndarray:
        """The different texts before the first undecided one, in the order of draws."""
        is_decided = np.isin(self.sample_order, self.first_copies[list(decided)])
        return self.sample_order[is_decided.cumprod() > 0]

    @property
    def sample(self) -> np.ndarray:
        """A simple random sample: the rows of the front."""
        return np.flatnonzero(np.isin(self.first_copies, self.front(row for row, _ in self.standing)))

    def checked_rows(self, rows: list[Any]) -> list[int]:
        if odd := [row for row in rows if type(row) is not int or not 0 <= row < len(self.digests)]:
            raise ValueError(
                f"Rows must be whole numbers from 0 to {len(self.digests) - 1}; got {listing(odd)}."
            )
        return rows

    @contextmanager
    def transaction(self, write: bool = False, new: Mapping[str, Any] | None = None) -> Iterator[Any]:
        """Bring this object up to date, and hold the file still. A block's writes are all kept, or none.

        An empty or absent file becomes a project with the ``new`` settings. An inner block joins the outer.
        """
        with self._turn:
            if self._database:
                yield self._database[0]
                return
            if new is None and not self.path.exists():
                raise FileNotFoundError(f"There is no project at {self.path}.")
            address, changes = f"{self.path.as_uri()}?mode={'rw' if new is None else 'rwc'}", 0
            try:
                with closing(sqlite3.connect(address, 30, isolation_level=None, uri=True)) as database:
                    # With a rollback journal, the one file is whole after every commit.
                    database.execute("PRAGMA synchronous = EXTRA")
                    database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    if new is not None and not self.exists:
                        _create(database, new)
                    self._require_own_format(database)
                    self._database.append(database)
                    try:
                        self._catch_up()
                        yield database
                    finally:
                        changes = self._database.pop().total_changes
                    database.execute("COMMIT")
            except BaseException as error:
                if changes:
                    self._forget()
                if isinstance(error, sqlite3.OperationalError):
                    raise OSError(
                        f"The project {self.path} cannot be {'written' if write else 'read'}: {error}. "
                        "All that it held before is safe."
                    ) from error
                if isinstance(error, sqlite3.DatabaseError):
                    raise ValueError(f"{self.path} is no labelling project, or is damaged.") from error
                raise

    def _require_own_format(self, database: sqlite3.Connection) -> None:
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise ValueError(f"{self.path} is no labelling project, so it is left alone.")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise ValueError(
                f"The project {self.path} is in format {version}, from a newer release, and this one reads "
                f"up to format {FORMAT_VERSION}. Upgrade pyro-corrbm to open it."
            )

    def _catch_up(self) -> None:
        query = self._database[0].execute
        settings = {name: json.loads(value) for name, value in query("SELECT * FROM settings")}
        if settings["revision"] < self.revision or settings["created"] != self.settings.get("created"):
            self._forget()  # it was replaced, perhaps by its backup
        self.drawn.update(row for (row,) in query("SELECT row FROM draws WHERE id > ?", [len(self.drawn)]))
        if settings["revision"] == self.revision:
            return
        found = query("SELECT id, name, description, former_names FROM classes ORDER BY position")
        self.classes = {key: Class(name, about, json.loads(former)) for key, name, about, former in found}
        if added := query(
            "SELECT digest FROM texts WHERE row >= ? ORDER BY row", [len(self.digests)]
        ).fetchall():
            self.digests = np.append(self.digests, added)
            _, self.sample_order, places = np.unique(self.digests, return_index=True, return_inverse=True)
            self.first_copies = self.sample_order[places]
        for own in query("SELECT * FROM decisions WHERE id > ? ORDER BY id", [len(self.log)]):
            decision = Decision(*own)._replace(
                classes=json.loads(own[3]), random=bool(own[6]), asked=json.loads(own[8])
            )
            self.log.append(decision)
            if decision.action == "undo" and decision.undoes is not None:
                del self.live[decision.undoes]
                self.standing = {}
                for earlier in self.live.values():
                    self._let_stand(earlier)
            else:
                self.live[decision.id] = decision
                self._let_stand(decision)
        self.settings = settings

    def _let_stand(self, decision: Decision) -> None:
        if decision.undoes is not None:
            self.standing.pop((decision.row, self.log[decision.undoes - 1].rater), None)
        self.standing[decision.row, decision.rater] = decision

    def _write(self, statement: str, rows: Iterable[Sequence[Any]], **settings: Any) -> None:
        with self.transaction(write=True) as database:
            database.executemany(statement, rows)
            _store_settings(database, {"revision": self.revision + 1, **settings})
            self._catch_up()

    def add_texts(self, texts: Sequence[str], cells: Iterable[str], columns: Sequence[str]) -> None:
        """Each text as the classifier's layout packs it, with all of its row's ``cells`` in JSON."""
        with self.transaction(write=True):
            rows = range(len(self.digests), len(self.digests) + len(texts))
            self._write(
                "INSERT INTO texts VALUES (?, ?, ?, ?)",
                zip(rows, digests_of(texts).tolist(), texts, cells, strict=True),
                columns=list(dict.fromkeys([*self.settings["columns"], *columns])),
                decisions_before_last_texts=len(self.log),
            )

    def set_classes(self, classes: Mapping[int, Class], **settings: Any) -> None:
        rows = (
            (key, position, own.name, own.description, json.dumps(own.former_names))
            for position, (key, own) in enumerate(classes.items())
        )
        self._write("REPLACE INTO classes VALUES (?, ?, ?, ?, ?)", rows, **settings)

    def decide(
        self,
        answers: Iterable[tuple[int, Answer | None, str]],
        action: Literal["label", "import"] = "label",
        corrects: Decision | None = None,
    ) -> None:
        """Each is a row, its answer or None to skip it, and a rater. A label corrects a nameless one."""

        def line(row: int, answer: Answer | None, rater: str) -> tuple[Any, ...]:
            if answer is None:
                return row, "skip", "[]", "[]", rater, row in self.drawn, None
            earlier = corrects or (self.standing.get((row, "")) if rater else None)
            return row, action, *map(json.dumps, answer), rater, row in self.drawn, earlier and earlier.id

        with self.transaction(write=True):
            self._append(line(*own) for own in answers)

    def undo(self, rater: str) -> Decision | None:
        """Take back that rater's last live decision, if there is one. What was imported stays."""
        with self.transaction(write=True):
            mine = (own for own in reversed(self.live.values()) if own.rater == rater)
            last = next((own for own in mine if own.action != "import"), None)
            if last is not None:
                self._append([(last.row, "undo", "[]", "[]", rater, last.random, last.id)])
            return last

    def _append(self, decisions: Iterable[tuple[Any, ...]]) -> None:
        self._write(
            "INSERT INTO decisions (row, action, classes, asked, rater, random, undoes, time) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            ((*own, _now()) for own in decisions),
        )

    def draw(self, rows: Iterable[int]) -> None:
        if new := [(row,) for row in rows if row not in self.drawn]:
            with self.transaction(write=True) as database:
                database.executemany("INSERT OR IGNORE INTO draws (row) VALUES (?)", new)
                self._catch_up()

    def add_score(self, score: Mapping[str, float]) -> None:
        with self.transaction(write=True) as database:
            database.execute(
                "REPLACE INTO scores VALUES (:labels, :now, :now_lower, :now_upper, :plenty)", score
            )

    def scores(self) -> list[dict[str, float]]:
        """The outlook after each refit, by its number of labels."""
        with self.transaction() as database:
            found = database.execute(
                "SELECT * FROM scores WHERE labels <= ? ORDER BY 1", [len(self.labelled)]
            )
            return [dict(zip((name for name, *_ in found.description), own, strict=True)) for own in found]

    def texts(self, rows: Iterable[int]) -> list[str]:
        return self._column("text", rows)

    def cells(self, rows: Iterable[int]) -> list[dict[str, Any]]:
        return list(map(json.loads, self._column("cells", rows)))

    def _column(self, name: str, rows: Iterable[int]) -> list[str]:
        with self.transaction() as database:
            query = f"SELECT {name} FROM texts WHERE row = ?"
            return [database.execute(query, [int(row)]).fetchone()[0] for row in rows]


def _create(database: sqlite3.Connection, settings: Mapping[str, Any]) -> None:
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for name, columns in _TABLES.items():
        database.execute(f"CREATE TABLE {name} ({columns})")
    start = {"created": _now(), "revision": 0, "columns": [], "find": None, "decisions_before_last_texts": 0}
    _store_settings(database, start | dict(settings))


def _store_settings(database: sqlite3.Connection, settings: Mapping[str, Any]) -> None:
    database.executemany(
        "REPLACE INTO settings VALUES (?, ?)", ((name, json.dumps(own)) for name, own in settings.items())
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
