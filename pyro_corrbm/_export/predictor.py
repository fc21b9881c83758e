"""Predicts with the classifier in this folder. It needs onnxruntime, tokenizers and NumPy.

Import ``Predictor`` from here, or run this file with one text a line, in UTF-8, on standard input.
For a classifier with further columns, each line is a JSON object.
"""

from __future__ import annotations

import io
import json
import os
import re
import struct
import sys
import uuid
import warnings
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .._core.runs import without_dips
from .._features.portable import (
    MOST_CHARACTERS,
    Locator,
    OncePerProcess,
    Reading,
    folded,
    onnx_session,
    pairs_and_pieces,
    pooled,
)
from .._posterior.abstention import confident_threshold
from .._utils.records import category_of, column_values, joined_text, number_of, spelling

PENDING = ".corrbm-pending"
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADS = int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or _CORES)
FILES = ("predictor.py", "head.onnx", "encoder.onnx", "tokenizer.json", "blocks.npz", "export.json")
_LOADED = ("_files", "_settings", "_head", "_encoder", "_blocks")
_ARRIVED = OncePerProcess()
# A worker may be unable to import this file, so a pickle holds it, and makes a module of it.
_ARRIVAL = """(
    (modules := __import__("sys").modules).get(name)
    or exec(contents["predictor.py"], vars(new := __import__("types").ModuleType(name)))
    or modules.setdefault(name, new)
)._arrived(key, contents, subclass)"""


def current(folder: Path, name: str) -> Path:
    """An export that was stopped after this script moved in may have left some of its files pending."""
    pending = folder / PENDING
    return (
        pending if (pending / name).exists() and not (pending / "predictor.py").exists() else folder
    ) / name


class _Files:
    """An export's files, in a folder or as the bytes that another process sent."""

    def __init__(self, places: dict[str, Any], key: str) -> None:
        self.places, self.key = places, key
        self.stamps = {name: _stamp(file) for name, file in places.items()}

    def read(self, name: str) -> bytes:
        return file if isinstance(file := self.places[name], bytes) else file.read_bytes()

    def are_unchanged(self) -> bool:
        return all(_stamp(file) == self.stamps[name] for name, file in self.places.items())

    def contents(self) -> dict[str, bytes]:
        with suppress(FileNotFoundError):
            contents = {name: self.read(name) for name, stamp in self.stamps.items() if stamp is not None}
            if self.are_unchanged() and "predictor.py" in contents:
                return contents
        raise OSError(
            "The export's files have changed, or some are gone. Make a Predictor of a whole export."
        )


def _stamp(file: Path | bytes) -> tuple[int, ...] | None:
    if isinstance(file, bytes):
        return ()
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else None


def _arrived(key: str, contents: dict[str, bytes], subclass: Any) -> Predictor:
    def load() -> dict[str, Any]:
        (first := object.__new__(Predictor))._load(_Files(contents, key))
        return vars(first)

    vars(predictor := object.__new__(subclass or Predictor)).update(_ARRIVED.get(key, load))
    return predictor


class Predictor:
    """It answers as the classifier that was exported to ``folder``, by default this file's own.

    Each method takes a list of texts, or of vectors if the classifier had no encoder. If it read a table's
    columns, each takes a DataFrame or a list of dictionaries.

    Threads may share one. A pickle of it holds the whole export, and a process loads that only once.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = Path(__file__).parent if folder is None else Path(folder)
        self._load(_Files({name: current(folder.absolute(), name) for name in FILES}, uuid.uuid4().hex))

    def _load(self, files: _Files) -> None:
        self._files, self._settings = files, json.loads(files.read("export.json"))
        classes = self._settings["classes"]
        self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        self.threshold_ = self._settings["threshold"]
        self._head = onnx_session(files.places["head.onnx"], _THREADS)
        self._encoder = self._settings["reading"] and _Encoder(files, self._settings["reading"])
        self.text, self.columns = (self._settings["schema"][part] for part in ("text", "columns"))
        self._blocks = {name: _reader(files, name, own) for name, own in self._settings["blocks"].items()}

    def __reduce__(self) -> tuple[Any, ...]:
        contents, subclass = self._files.contents(), None if type(self) is Predictor else type(self)
        name = f"corrbm_predictor_{zlib.crc32(contents['predictor.py'])}"
        names = {"name": name, "key": self._files.key, "contents": contents, "subclass": subclass}
        return eval, (_ARRIVAL, names), {key: own for key, own in vars(self).items() if key not in _LOADED}

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """``[text, class]``, in the order of ``classes_``."""
        return self._scores(X)[0]

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        """Each text's likeliest label; with several labels a text, 0 or 1 for each, ``[text, class]``."""
        proba = self.predict_proba(X)
        return self.classes_[proba.argmax(1)] if self.threshold_ is None else 1 * (proba >= self.threshold_)

    def conformal_sets(self, X: Iterable[Any], level: float = 0.9, *, per_class: bool = False) -> np.ndarray:
        """Bool ``[text, class]``: sets that hold the true label about this often."""
        limits = self._limits(level, per_class)
        return self._sets(self.predict_proba(X), limits)

    def results(
        self, X: Iterable[Any], level: float = 0.9, *, per_class: bool = False
    ) -> list[dict[str, Any]]:
        """Each text's ``label``, its ``probability``, its conformal ``set`` and its ``novelty``.

        With several labels a text it has ``labels``, the ``probability`` that all of that list is right, and
        each label's own in ``probabilities``.
        """
        limits, classes = self._limits(level, per_class), self._settings["classes"]

        def answer(proba: np.ndarray) -> dict[str, Any]:
            if self.threshold_ is None:
                return {"label": classes[proba.argmax()], "probability": float(proba.max())}
            return {
                "labels": [classes[k] for k in np.argsort(-proba) if proba[k] >= self.threshold_],
                "probability": float(np.where(proba >= self.threshold_, proba, 1 - proba).prod()),
                "probabilities": dict(zip(classes, proba.tolist(), strict=True)),
            }

        return [
            {
                **answer(proba),
                "set": [classes[k] for k in np.argsort(-proba) if held[k]],
                "novelty": float(novelty),
            }
            for proba, novelty in zip(*self._scores(X), strict=True)
            for held in [self._sets(proba, limits)]
        ]

    def novelty_threshold(self, false_alarm_rate: float = 0.05) -> float:
        """The novelty that about this share of ordinary texts exceed."""
        return _threshold(self._settings["thresholds"]["novelty"], 1 - false_alarm_rate)

    def abstention_threshold(self, error_rate: float = 0.05, confidence: float | None = None) -> float:
        """Answer only texts whose top probability is at least this, to expect at most that error rate."""
        if confidence is None:
            return _threshold(self._settings["thresholds"]["abstention"], 1 - error_rate)
        if not (0 < error_rate < 1 and 0 < confidence < 1):
            raise ValueError("error_rate and confidence must lie strictly between 0 and 1.")
        threshold = confident_threshold(self._settings["thresholds"]["errors"], error_rate, confidence)
        if threshold == np.inf:
            warnings.warn(
                "The calibration rows cannot support that rate, so no text is answered.", stacklevel=2
            )
        return threshold

    def _sets(self, proba: np.ndarray, limits: np.ndarray) -> np.ndarray:
        if not self._settings["is_ordered"]:
            return 1 - proba <= limits
        return without_dips(1 - without_dips(proba) <= limits)

    def _limits(self, level: float, per_class: bool) -> np.ndarray:
        tables = self._settings["thresholds"]["per_class" if per_class else "conformal"]
        return np.broadcast_to([_threshold(table, level) for table in tables], len(self.classes_))

    def _scores(self, X: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        if self.text and hasattr(X, "to_dict") and hasattr(X, "columns"):
            X = X.to_dicts() if hasattr(X, "to_dicts") else X.to_dict("records")  # Polars, or pandas
        if isinstance(X, str | bytes | dict) or hasattr(X, "columns"):
            raise TypeError("Pass a list or an array, with one text or vector for each row.")
        rows = [self._checked(row, value) for row, value in enumerate(X)]
        proba, novelty = np.empty((len(rows), len(self.classes_))), np.empty(len(rows))
        for row, (value, cells) in enumerate(rows):
            inputs = {"vector": [self._encoder(value) if self._encoder else value]}
            inputs |= {name: [read(value, cells)] for name, read in self._blocks.items()}
            (proba[row],), (novelty[row],) = self._head(inputs)
        if not np.isfinite(proba).all():
            raise ValueError("Some vectors are too far from the training rows for float32.")
        return proba, novelty

    def _checked(self, row: int, value: Any) -> tuple[Any, list[str]]:
        """The text or vector, and the spellings of its row's cells."""
        cells = []
        if self.columns or (self.text and isinstance(value, dict)):
            if not (isinstance(value, dict) and value.keys() >= {*self.text, *self.columns}):
                raise ValueError(f"Row {row} (counting from 0) must have all of {self.text + self.columns}.")
            value, cells = (
                joined_text(map(value.get, self.text)),
                [spelling(value[name]) for name in self.columns],
            )
        if self._encoder:
            if not (isinstance(value, str) and value.strip()):
                raise ValueError(f"Row {row} (counting from 0) is empty or not a text.")
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), cells  # half an emoji
        vector, dimension = np.asarray(value, np.float32), self._settings["dimension"]
        if vector.shape != (dimension,) or not np.isfinite(vector).all():
            raise ValueError(f"Row {row} (counting from 0) is not a vector of {dimension} finite numbers.")
        return vector, cells


def _threshold(table: dict[str, list[float]], level: float) -> float:
    """The least value that reaches the level."""
    if not 0 < level < 1:
        raise ValueError("A level or rate must lie between 0 and 1.")
    threshold = np.array(table["values"])[np.array(table["levels"]) >= level - 1e-12].min(initial=np.inf)
    if np.isinf(threshold):
        warnings.warn(
            f"The calibration rows cannot reach {level:g}, so a threshold is infinite.", stacklevel=3
        )
    return float(threshold)


class _Encoder:
    """From a text to its vector. A long one is read in windows, whose vectors are averaged."""

    def __init__(self, files: _Files, settings: dict[str, Any]) -> None:
        from tokenizers import Tokenizer

        self.files, self.settings, self.reading = files, settings, Reading(**settings["windows"])
        self.session = onnx_session(files.places["encoder.onnx"], _THREADS)
        tokenizer = Tokenizer.from_str(files.read("tokenizer.json").decode())
        self.tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0 on

    def __call__(self, text: str) -> np.ndarray:
        tokens, cut = self.tokens(self.reading.clip(text))
        inputs, shares = [tokens], [1.0]
        if self.settings["chunk"] and (cut or self.reading.is_clipped(text)):
            windows, cut = self.reading.split(text, self._tokenised)
            totals = dict[str, float]()  # a repeated window is encoded once
            for window, share in windows:
                totals[window] = totals.get(window, 0) + share
            inputs, shares = [self.tokens(window)[0] for window in totals], list(totals.values())
        if cut:
            warnings.warn("A text was too long to be read to its end.", stacklevel=4)
        if len(inputs) >= 2 * _THREADS > 2:  # with a core each, windows never wait for one another
            with ThreadPoolExecutor(_THREADS) as pool:
                outputs = list(pool.map(self._on_one_core, inputs))
        else:
            outputs = list(map(self.session, inputs))
        vectors = np.vstack([np.hstack(own[: 1 + self.settings["layers"]]) for own in outputs])
        return pooled(vectors, shares, outputs[0][0].shape[1])

    @cached_property
    def _on_one_core(self) -> Any:
        """A second session, started when it is first needed, unless the folder has changed since."""
        same = self.files.are_unchanged()
        return onnx_session(self.files.places["encoder.onnx"], 1) if same else self.session

    def tokens(self, window: str) -> tuple[dict[str, np.ndarray], bool]:
        """The graph's inputs, and whether the window was cut to fit."""
        before, after = self.settings["special_ids"]
        own = self._ids(self.settings["prompt"] + window)
        ids = np.array([self.reading.framed(own, before, after)], np.int64)
        is_cut = len(before + own + after) > self.reading.max_length
        types = np.full_like(ids, self.settings["type_id"])
        return dict(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=types), is_cut

    def _tokenised(self, text: str) -> tuple[int, Locator]:
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        if offsets := getattr(encoding, "offsets", None):  # tokenizers 1.0 gives none
            return len(offsets), lambda token, *_: offsets[token][0]
        ids_of = lru_cache(256)(self._ids)  # searches near one place try the same pieces
        return len(encoding.ids), lru_cache(partial(_search, ids_of, text, list(encoding.ids)))

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def _search(
    ids_of: Callable[[str], list[int]], text: str, ids: list[int], token: int, first: int, begin: int
) -> int:
    """Where a token starts: at the character with which the text from ``begin`` gets that far."""
    count, last_ids = token - first, ids[max(first, token - 4) : token]
    stop = begin + 8 * count
    while len(ahead := ids_of(text[begin:stop])) < count + 16 and stop < len(text):
        stop += stop - begin
    # After a cut within a word, the first few tokens may differ.
    count = next((n for n in (count + d for d in (0, 1, -1, 2, -2)) if ahead[:n][-4:] == last_ids), count)

    def is_past(end: int) -> bool:
        return len(own := ids_of(text[begin : end + 1])) > count and own[:count] == ahead[:count]

    return bisect_left(range(stop), True, begin, min(stop, len(text)) - 1, key=is_past)


def _reader(files: _Files, name: str, settings: dict[str, Any]) -> Callable[[str, list[str]], np.ndarray]:
    """From a text and its cells to what the head takes of this block."""
    with np.load(io.BytesIO(files.read("blocks.npz"))) as file:
        arrays = {key.partition(".")[2]: file[key] for key in file if key.startswith(f"{name}.")}
    if name == "words":
        return _Words(arrays, settings)
    at = int(name.partition("-")[2])
    return lambda _, cells: column_values(
        np.array([[category_of(cells[at]), number_of(cells[at])]]), **arrays
    )[0]


class _Words:
    """The product of a text's TF-IDF and a matrix, ``[term, coordinate]``, that is stored by its rows."""

    def __init__(self, arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> None:
        self.arrays, self.settings, self.word = arrays, settings, re.compile(settings["pattern"])
        self.terms = np.append(arrays["terms"], 2**30)  # past every hash

    def __call__(self, text: str, cells: list[str]) -> np.ndarray:
        words, frequencies = self.word.findall(folded(text[:MOST_CHARACTERS])), dict[int, float]()
        for terms, weight in (
            (words, 1),
            (pairs_and_pieces(words, self.settings["piece"]), self.settings["minor"]),
        ):
            for term, count in Counter(map(_hashed, terms)).items():
                frequencies[term] = frequencies.get(term, 0) + weight * (1 + np.log(count))

        hashes, starts, unknown = np.array(list(frequencies)), self.arrays["row_starts"], len(self.terms) - 1
        at = np.searchsorted(self.terms, hashes)
        at[self.terms[at] != hashes] = unknown
        weights = np.array(list(frequencies.values())) * self.arrays["idf"][at]
        weights /= np.linalg.norm(weights).clip(min=1e-12)
        product = np.zeros(self.arrays["size"], np.float32)
        for term, value in zip(at[at < unknown], weights[at < unknown], strict=True):
            entries = slice(starts[term], starts[term + 1])
            product[self.arrays["columns"][entries]] += value * self.arrays["values"][entries]
        return product


@lru_cache(maxsize=2**16)
def _hashed(term: str) -> int:
    """MurmurHash3, as scikit-learn's FeatureHasher gives it for 2**30 columns."""
    data, mask, state = term.encode(), 2**32 - 1, 0
    for count, (block,) in enumerate(struct.iter_unpack("<I", data + bytes(-len(data) % 4))):
        block = block * 0xCC9E2D51 & mask
        state ^= (block << 15 | block >> 17) * 0x1B873593 & mask
        if count < len(data) // 4:
            state = (state << 13 | state >> 19) * 5 + 0xE6546B64 & mask
    state ^= len(data)
    state = (state ^ state >> 16) * 0x85EBCA6B & mask
    state = (state ^ state >> 13) * 0xC2B2AE35 & mask
    state ^= state >> 16
    return min(state, 2**32 - state) % 2**30


if __name__ == "__main__":
    predictor = Predictor()
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict")  # type: ignore[union-attr]
    for line in sys.stdin:  # an empty line gives null, so that the lines stay in step
        row = json.loads(line) if predictor.columns and line.strip() else line.rstrip("\r\n")
        print(json.dumps(predictor.results([row])[0] if line.strip() else None), flush=True)
