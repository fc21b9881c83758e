"""The process behind a project. One thread encodes and refits, and another chooses from the last fit.

Each line of input is a request, in JSON. Any request has it look at the file again, and may raise the
``count`` of texts to choose. With ``watched``, it keeps the page's figures up to date. With ``job``, it
writes the model or the predictions at ``path``.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from .._project_file import ProjectFile
from .._tables.delimited import CsvStyle
from .._tables.projects import label_table
from .._tables.writing import write_chunks
from .choice import choice
from .figures import figures, predictions
from .fitting import Fit, Snapshot

_POOL, _CHUNK, _LEAST_CHOSEN = 20_000, 64, 20  # texts; a fit reads no more of a pool
_GROWTH = 1.25  # of the labels, from one refit to the next, while no page is open
_IDLE_SECONDS, _WATCHED_SECONDS, _LEAST_ENCODING_SECONDS = 600, 10, 2


class Worker:
    def __init__(self, path: str, options: dict[str, Any], tell: Callable[..., None]) -> None:
        self.file, self.options, self.tell = ProjectFile(path), options | {"progress": False}, tell
        self.fit: Fit | None = None
        self.encoded, self.fit_seconds, self.count = np.empty(0, int), 0.0, _LEAST_CHOSEN
        self.asked_at, self.watched_at = time.monotonic(), -np.inf
        self.to_choose, self.to_refit, self.jobs = threading.Event(), threading.Event(), SimpleQueue[Any]()
        self.chosen_for: tuple[Any, ...] = ()
        self.problems: dict[str, str] = {}  # by the path of each job that has ended

    def hear(self, request: dict[str, Any]) -> None:
        self.asked_at, self.count = time.monotonic(), max(self.count, request.get("count", 0))
        if request.get("watched"):
            self.watched_at = self.asked_at
        if "job" in request:
            self.jobs.put(request)
        self.to_choose.set()
        self.to_refit.set()

    def keep_choosing(self) -> None:
        while self.to_choose.wait():
            self.to_choose.clear()
            try:
                if (fit := self.fit) is not None:
                    self.choose(fit)
            except Exception as error:
                self.tell(error=_in_words(error))

    def keep_refitting(self) -> None:
        failed_at = None
        while self.to_refit.wait(_IDLE_SECONDS) or time.monotonic() - self.asked_at < _IDLE_SECONDS:
            self.to_refit.clear()
            while not self.jobs.empty():
                self.run_job(**self.jobs.get())
            try:
                if (snapshot := self.snapshot()).revision != failed_at:
                    self.advance(snapshot)
            except Exception as error:
                failed_at = self.file.revision
                self.tell(error=_in_words(error))

    def snapshot(self) -> Snapshot:
        """A search learns its labels as it chooses, so its fit gives only features and a first order."""
        with self.file.transaction():
            return Snapshot(self.file, self.options, with_labels=self.file.settings["find"] is None)

    def advance(self, snapshot: Snapshot) -> None:
        """Encode for as long as a fit takes, and then fit on what there is."""
        # This order must not follow the sample's, or chosen texts would pass for random ones.
        order = np.random.default_rng(0).permutation(self.file.sample_order)
        order = order if self.file.settings["find"] is not None else order[:_POOL]
        pending, start = order[~np.isin(order, self.encoded)], len(self.encoded)
        encode: Any = snapshot.classifier.encoder.encode  # type: ignore[union-attr]
        until = None  # from after the first chunk, which loads the encoder
        while len(pending) and time.monotonic() < (until or np.inf):
            rows, pending = np.split(pending, [_CHUNK])
            texts = list(map(self.file.layout.shown, self.file.texts(rows)))
            encode(texts, progress=False, layers=self.options.get("layers") is not False)
            self.encoded = np.append(self.encoded, rows)
            until = until or time.monotonic() + _LEAST_ENCODING_SECONDS + self.fit_seconds
            self.tell(encoded=[len(order) - len(pending), len(order)])
        if len(pending):
            self.to_refit.set()
        if len(snapshot.classes) > 1 and (len(self.encoded) > start or self.is_behind(snapshot)):
            self.refit(self.snapshot())

    def is_behind(self, snapshot: Snapshot) -> bool:
        last = self.fit and self.fit.snapshot
        if last is None or (last.classes, last.size) != (snapshot.classes, snapshot.size):
            return True
        if time.monotonic() - self.watched_at < _WATCHED_SECONDS:
            return last.decisions != snapshot.decisions
        return len(snapshot.decisions) > _GROWTH * len(last.decisions)

    def refit(self, snapshot: Snapshot) -> None:
        start = time.monotonic()
        self.tell(refitting=True)
        try:
            with self.file.transaction():
                rows = np.union1d(
                    self.encoded, self.file.first_copies[[row for row, _ in self.file.standing]]
                )
            fit = self.fit = Fit(snapshot, rows, snapshot.fit(rows).posterior(snapshot.inputs(rows)))
            self.to_choose.set()
            self.tell(error=None, **figures(fit))
        finally:
            self.tell(refitting=False)
        self.fit_seconds = time.monotonic() - start

    def choose(self, fit: Fit) -> None:
        with self.file.transaction():
            state = fit.posterior, self.file.revision, self.count
        if state != self.chosen_for:
            self.tell(choice=choice(self.file, fit, self.count))
            self.chosen_for = state

    def run_job(self, job: str, path: str, **_: Any) -> None:
        """On all labels and all texts, whatever the last refit had."""
        self.problems[path] = ""
        try:
            snapshot = Snapshot(self.file, self.options)
            classifier = snapshot.fit(rows := range(snapshot.size))
            if job == "model":
                classifier.save(path)
            else:
                parts = [
                    predictions(own, classifier.threshold_ is not None)
                    for own in classifier.stream(snapshot.inputs(rows))
                ]
                table = (
                    label_table(self.file, unlabelled=True)
                    .drop_duplicates("row", keep="last")
                    .set_index("row")
                )
                table = table.join(pd.concat(parts, ignore_index=True), lsuffix="_original").reset_index()
                write_chunks([table], Path(path), CsvStyle(",", for_excel=True))
        except Exception as error:
            self.problems[path] = _in_words(error)
        self.tell(jobs=self.problems)


def _in_words(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"


def main() -> None:
    answers, turn = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)  # what a library prints is no answer
    warnings.simplefilter("ignore")  # they would repeat at each refit, and project.classifier gives them
    sys.setswitchinterval(0.0005)  # so that a choice does not queue behind a fit at every operation

    def tell(**update: Any) -> None:
        with turn:
            print(json.dumps(update), file=answers, flush=True)

    def listen() -> None:
        for line in sys.stdin:
            worker.hear(json.loads(line))
        os._exit(0)

    worker = Worker(sys.argv[1], cloudpickle.loads(bytes.fromhex(json.loads(input())["options"])), tell)
    for work in (listen, worker.keep_choosing):
        threading.Thread(target=work, daemon=True).start()
    worker.keep_refitting()
    os._exit(0)


if __name__ == "__main__":
    main()
