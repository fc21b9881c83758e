"""What the package shares with an export, whose predictor includes this file. It imports nothing of ours."""

from __future__ import annotations

import os
import threading
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

#: A text is read up to this many tokens, some 35,000 English words, in however many windows that takes.
MOST_TOKENS = 50_000
#: No more of a text is even looked at, so that a huge one costs what one at the limit does.
MOST_CHARACTERS = 10 * MOST_TOKENS
# No token is near this long on average, so text beyond it cannot reach the model.
_CHARACTERS_PER_TOKEN = 40
#: Where a token starts in a text, given an earlier token and where that one starts.
Locator = Callable[[int, int, int], int]
#: From inputs by name, of which it ignores those that the graph lacks, to outputs. Threads may share one.
Session = Callable[[Mapping[str, Any]], Sequence[np.ndarray]]


class Reading(NamedTuple):
    """How an encoder's texts are trimmed and cut into windows."""

    max_length: int
    room: int  # for a text's own tokens
    strips: bool
    from_left: bool  # whether truncation drops the start

    def clip(self, text: str) -> str:
        """Drop what truncation would drop, so that a huge text costs what a long one does."""
        text, most = self._stripped(text), self.max_length * _CHARACTERS_PER_TOKEN
        return text[-most:] if self.from_left else text[:most]

    def is_clipped(self, text: str) -> bool:
        """What was clipped may follow a long run of few tokens, so such a text needs windows too."""
        return len(text.strip()) > self.max_length * _CHARACTERS_PER_TOKEN

    def framed(self, ids: list[int], before: list[int], after: list[int]) -> list[int]:
        """As many of a text's tokens as fit between these special ones."""
        room = self.max_length - len(before + after)
        return [*before, *(ids[-room:] if self.from_left else ids[:room]), *after]

    def split(
        self, whole: str, tokenised: Callable[[str], tuple[int, Locator]]
    ) -> tuple[list[tuple[str, float]], bool]:
        """Windows with their shares of the tokens, and whether they stop short of the text's end."""
        tokens, start_of = tokenised(text := whole[:MOST_CHARACTERS])
        read, first, begin, windows = min(max(1, tokens), MOST_TOKENS), 0, 0, []
        while first < read:
            last = min(first + self.room, read)
            end = start_of(last, first, begin) if last < tokens else len(text)
            if last < read:
                last, end = self._between_words(text, start_of, first, begin) or (last, end)
                end -= (
                    text[end - 1] == " "
                )  # a tokenizer that keeps a space takes it as part of the next word
            windows.append((self._stripped(text[begin:end]), (last - first) / read))
            first, begin = last, end
        return windows, tokens > read or len(whole) > len(text)

    def _between_words(self, text: str, start_of: Locator, first: int, begin: int) -> tuple[int, int] | None:
        """The last token in the window's last quarter that starts beside a space, and its start."""
        places = range(first + self.room, first + 3 * self.room // 4, -1)
        lowest = max(0, start_of(places[-1], first, begin) - 1)
        for token in places:
            start = start_of(token, first, begin)
            if any(map(str.isspace, text[start - 1 : start + 1])):
                return token, start
            if not any(map(str.isspace, text[lowest:start])):
                break
        return None

    def _stripped(self, text: str) -> str:
        return text.strip() if self.strips else text


class OncePerProcess:
    """What has been loaded from pickles, by a key that travels with it. Threads may share one.

    A worker drops a task's arguments when the task ends, so the last few are held here.
    """

    _MOST = 4

    def __init__(self) -> None:
        self._turn, self._held = threading.Lock(), dict[tuple[int, str], Any]()

    def get(self, key: str, load: Callable[[], Any]) -> Any:
        with self._turn:
            own = os.getpid(), key  # a fork loses a session's threads
            self._held[own] = found = self._held.pop(own) if own in self._held else load()
            if len(self._held) > self._MOST:
                del self._held[next(iter(self._held))]
            return found


def pooled(vectors: np.ndarray, shares: Sequence[float] | np.ndarray, dimension: int) -> np.ndarray:
    """The mean of a text's windows. Layers may follow the embedding, which has this ``dimension``.

    The embedding is as long as the windows' are on average, or shortness would mark a long text.
    """
    mean, length = np.dot(shares, vectors), np.dot(shares, np.linalg.norm(vectors[:, :dimension], axis=1))
    mean[:dimension] *= length / np.linalg.norm(mean[:dimension]).clip(min=1e-12)
    return mean.astype(np.float32)


def folded(text: str) -> str:
    """One spelling for all letter cases, and for all ways to write an accent or a ligature."""
    return unicodedata.normalize("NFKC", text).casefold()


def pairs_and_pieces(words: list[str], length: int) -> Iterator[str]:
    """The pieces match a word's other forms, and the compounds that it is part of."""
    yield from map(" ".join, pairwise(words))
    for word in words:
        marked = f"<{word}>"
        for start in range(len(marked) - length + 1):
            yield f"#{marked[start : start + length]}"


def onnx_session(graph: bytes | Path, threads: int) -> Session:
    """Each call has ``threads`` threads."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to its makers
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised anyway
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or they hold up other work
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return lambda inputs: session.run(None, {name: np.asarray(inputs[name]) for name in names})
