"""What the page may ask, and the answers. The server and the notebook's widget both pass them on."""

from __future__ import annotations

import time
from collections import Counter
from io import StringIO
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .._project_file import Answer, Decision, ProjectFile
from .._tables import delimited
from .._tables.cells import as_text
from .._tables.projects import label_table, search_caveat
from .._utils.label_forms import are_numerals
from .entries import Names, renamed, with_classes
from .learner import Learner
from .recall import TARGET, Reading
from .serving import next_rows, search_is_led

STATIC = Path(__file__).parent / "static"
_HELD_SECONDS, _LISTED, _PREVIEW, _LONGEST_CELL, _CURVE_POINTS = 15, 20, 120, 2000, 200

Message = dict[str, Any]


class Page:
    """Classes go by their keys, so that a rename in another tab changes no answer."""

    def __init__(self, file: ProjectFile, learner: Learner, rater: str) -> None:
        self.file, self.learner, self.rater = file, learner, rater
        self.held: dict[str, tuple[int, float]] = {}  # by tab: its row, and when it was last heard from
        self.likeliest: dict[int, list[int]] = {}
        self.scratch = TemporaryDirectory(prefix="corrbm-")

    def answer(self, request: Message) -> Message:
        """A request has an ``action``, its ``arguments``, and the ``tab`` and ``rater`` it is from."""
        try:
            actions = self.open, self.poll, self.decide, self.undo, self.edit_class, self.labels, self.job
            action = {own.__name__: own for own in actions}[request["action"]]
            rater = str(self.rater if request.get("rater") is None else request["rater"]).strip()
            return action(str(request["tab"]), rater, **request.get("arguments", {}))  # type: ignore[operator]
        except (OSError, ValueError) as error:
            return {"error": str(error)}
        except (KeyError, TypeError, IndexError) as error:
            return {"error": f"The page's request was not understood ({error!r}). Reload the page."}

    def open(self, tab: str, rater: str, row: int | None = None) -> Message:
        """That text, or the next."""
        status, file = self.learner.ask(watched=True), self.file
        choice = status.get("choice", {"rows": [], "likeliest": []})
        self.likeliest.update(zip(choice["rows"], choice["likeliest"], strict=False))
        with file.transaction(write=True):
            self.held.pop(tab, None)
            held = [
                row for row, heard in list(self.held.values()) if time.monotonic() - heard < _HELD_SECONDS
            ]
            if row is None:
                row = next(iter(next_rows(file, choice["rows"], 1, held) or next_rows(file, [], 1)), None)
            text = None if row is None else self._text(file.checked_rows([row])[0], rater)
            if row is not None:
                self.held[tab] = row, time.monotonic()
            return {"text": text, "panel": self._panel(rater, status)}

    def poll(self, tab: str, rater: str) -> Message:
        status = self.learner.ask(watched=True)
        with self.file.transaction():
            if tab in self.held:
                self.held[tab] = self.held[tab][0], time.monotonic()
            return {"panel": self._panel(rater, status)}

    def decide(self, tab: str, rater: str, row: int, classes: list[int] | None, offered: int) -> Message:
        """The tab had the first ``offered`` classes. A skip has none, and leaves an earlier label."""
        with (file := self.file).transaction(write=True):
            [row], several = file.checked_rows([row]), file.settings["kind"] == "several"
            asked = [key for key in file.classes if key < offered]
            if classes is not None and not (set(classes) <= set(asked) and (several or len(classes) == 1)):
                raise ValueError("Those are not this project's classes. Reload the page.")
            if classes is not None:
                file.decide(
                    [(row, Answer(sorted(set(classes)), asked * several), rater)],
                    corrects=self._suspects().get(row),
                )
            elif (row, rater) not in file.standing:
                file.decide([(row, None, rater)])
        return self._saved(tab, rater, None)

    def undo(self, tab: str, rater: str) -> Message:
        if (undone := self.file.undo(rater)) is None:
            raise ValueError("You have no decision to undo.")
        return self._saved(tab, rater, undone.row)

    def _saved(self, tab: str, rater: str, row: int | None) -> Message:
        try:
            return self.open(tab, rater, row) | {"saved": True}
        except OSError as error:
            return {"error": str(error), "saved": True}

    def edit_class(
        self, tab: str, rater: str, name: str, description: str, key: int | None = None, place: int = 0
    ) -> Message:
        """Without a ``key`` it is new, and on a scale it has so many classes below it."""
        with (file := self.file).transaction(write=True):
            classes, ordered = file.classes, file.settings["kind"] == "ordered"
            is_number = are_numerals([name]) and any(isinstance(own, int) for own in file.names)
            names, new = file.names, float(name) if is_number else name
            if key is None and Names(classes).key(new) is not None:
                raise ValueError(f"There is, or once was, a class named {name!r}.")
            if key is None:
                names.insert(place if ordered else len(names), new)  # type: ignore[arg-type]
            elif classes[key].name != new:
                classes = renamed(classes, classes[key].name, new)
            file.set_classes(with_classes(classes, names, {new: description}, ordered))
        return self.poll(tab, rater)

    def labels(self, tab: str, rater: str) -> Message:
        stream = StringIO()
        delimited.write(
            [label_table(self.file, unlabelled=False)], stream, delimited.CsvStyle(",", for_excel=True)
        )
        return {"name": f"{self.file.path.stem}-labels.csv", "content": stream.getvalue()}

    def job(self, tab: str, rater: str, kind: str, ticket: str | None = None) -> Message:
        """Have the worker write the model or the predictions. The page asks again with the ``ticket``."""
        if ticket is None:
            path = Path(self.scratch.name, f"{time.time_ns()}.csv")
            if kind == "model":
                folders = (Path(f"{self.file.path.with_suffix('')}-model-{number}") for number in count(1))
                path = next(own for own in folders if not own.exists())
            self.learner.ask(job=kind, path=str(path))
            return {"ticket": str(path)}
        status = self.learner.ask()
        if (problem := status.get("jobs", {}).get(ticket, status.get("ended"))) is None:
            return {"ticket": ticket}
        if problem:
            raise ValueError(problem)
        with self.file.transaction():
            result = {"error": search_caveat(self.file)}
        if kind == "model":
            return result | {"notice": f"The model is saved in {ticket}."}
        name = f"{self.file.path.stem}-predictions.csv"
        return result | {"name": name, "content": Path(ticket).read_bytes().decode()}

    def _text(self, row: int, rater: str) -> Message:
        file, [text], [cells] = self.file, self.file.texts([row]), self.file.cells([row])
        text, is_random = file.layout.shown(text), row in file.drawn
        others = {name: as_text(cell) for name, cell in cells.items() if name not in file.layout.text}
        # Raters do not see each other's answers, unless they are asked to look again.
        own = self._suspects().get(row) or file.standing.get((row, rater))
        return {
            "row": row,
            "text": text,
            # A title or an abstract that is part of the text is not shown twice.
            "cells": [
                [name, cell[:_LONGEST_CELL]]
                for name, cell in others.items()
                if cell and cell not in text.split("\n\n")
            ],
            "random": is_random,
            "likeliest": [] if is_random else self.likeliest.get(row, []),
            "classes": own.classes if own and own.gives_label else None,
        }

    def _suspects(self) -> dict[int, Decision]:
        """By row. A text that has had a second look is not put forward again."""
        live, doubted = self.file.live, self.learner.status.get("suspects", ())
        looks = Counter(own.row for own in live.values() if own.gives_label) if doubted else Counter()
        return {own.row: own for key in doubted if (own := live.get(key)) and looks[own.row] == 1}

    def _panel(self, rater: str, status: Message) -> Message:
        file, labelled, skipped = self.file, self.file.labelled, self.file.skipped
        counts = Counter(key for own in labelled for key in own.classes)
        mine = (own for own in reversed(file.live.values()) if own.rater == rater)
        history = list(islice((own for own in mine if file.standing.get((own.row, rater)) is own), _LISTED))
        return {
            "project": file.path.name,
            "kind": file.settings["kind"],
            "rater": rater,
            "classes": [
                {"key": key, "name": str(own.name), "description": own.description, "count": counts[key]}
                for key, own in file.classes.items()
            ],
            "texts": len(file.digests),
            "labelled": len({own.row for own in labelled}),
            "n_skipped": len(skipped),
            "history": self._listed(history),
            "suspects": self._listed([*self._suspects().values()][:_LISTED]),
            "skipped": self._listed([file.standing.get((row, rater), row) for row in skipped[:_LISTED]]),
            "scores": file.scores(),
            "search": None if file.settings["find"] is None else self._search(),
            "model": {name: status.get(name) for name in ("encoded", "refitting", "error")}
            | {"decisions": status.get("choice", {}).get("decisions")},
        }

    def _listed(self, items: list[Any]) -> list[Message]:
        """Decisions, or rows."""
        rows = [own.row if isinstance(own, Decision) else own for own in items]
        return [
            {
                "row": row,
                "text": self.file.layout.shown(text)[:_PREVIEW],
                "classes": own.classes if isinstance(own, Decision) and own.gives_label else None,
            }
            for row, text, own in zip(rows, self.file.texts(rows), items, strict=True)
        ]

    def _search(self) -> Message:
        reading = Reading.of(self.file)
        read = np.unique(np.linspace(0, len(reading.found), _CURVE_POINTS).round().astype(int))
        return {
            "pile": reading.pile,
            "curve": np.column_stack([read, np.append(0, reading.found.cumsum())[read]]).tolist(),
            "target": TARGET,
            "reached": reading.reaches(TARGET, TARGET),
            "drawing": not search_is_led(self.file, reading),
        }
