"""A text's terms: its words, their pieces and their pairs, in any script."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import regex
from scipy.sparse import csr_array, vstack
from sklearn.feature_extraction import FeatureHasher

from .. import _tuned
from .portable import MOST_CHARACTERS, folded, pairs_and_pieces

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A run of letters and digits. Any other character stands alone, as do those of scripts without spaces.
WORD_PATTERN = "{letter}+|{other}{mark}*"
WORD_CLASSES = {"letter": rf"[[\p{{L}}\p{{M}}\p{{N}}]&&[^{_UNSPACED}]]", "other": r"\S", "mark": r"\p{M}"}
WORD = regex.compile(WORD_PATTERN.format_map(WORD_CLASSES), regex.VERSION1)
# With so many columns two terms seldom share one, and no vocabulary has to be kept.
_HASHER = FeatureHasher(2**30, input_type="string", alternate_sign=False, dtype=np.float32)
_GROUP = 512  # texts whose words are held as strings at once


def term_frequencies(texts: Sequence[str]) -> csr_array:
    """``[text, hash of a term]``: 1 + log of each term's count. It learns nothing from the texts."""
    parts = []
    for start in range(0, len(texts), _GROUP):
        words = [WORD.findall(folded(text[:MOST_CHARACTERS])) for text in texts[start : start + _GROUP]]
        minor = (pairs_and_pieces(own, _tuned.PIECE_LENGTH) for own in words)
        parts.append(_sublinear(words) + _tuned.PAIR_AND_PIECE_WEIGHT * _sublinear(minor))
    return vstack(parts, format="csr")


def word_spans(text: str) -> dict[str, list[tuple[int, int]]]:
    """Where each word but punctuation stands, in any spelling. The keys are folded."""
    spans: dict[str, list[tuple[int, int]]] = {}
    for match in WORD.finditer(text[:MOST_CHARACTERS]):
        if not unicodedata.category(match[0][0]).startswith(("P", "C")):
            spans.setdefault(folded(match[0]), []).append(match.span())
    return spans


def reader_settings() -> dict[str, Any]:
    """For an export. The standard library's patterns have no Unicode properties, so classes become ranges."""
    every = "".join(map(chr, range(sys.maxunicode + 1)))

    def ranges(members: str) -> str:
        runs = regex.findall(f"{members}+", every, regex.VERSION1)
        return f"[{''.join(f'{re.escape(run[0])}-{re.escape(run[-1])}' for run in runs)}]"

    pattern = WORD_PATTERN.format_map({name: ranges(members) for name, members in WORD_CLASSES.items()})
    return {"pattern": pattern, "piece": _tuned.PIECE_LENGTH, "minor": _tuned.PAIR_AND_PIECE_WEIGHT}


def _sublinear(terms: Iterable[Iterable[str]]) -> csr_array:
    counts = csr_array(_HASHER.transform(terms))
    counts.data = 1 + np.log(counts.data)
    return counts
