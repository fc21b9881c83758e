"""Whether texts are in a language that an encoder does not know."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex

from .. import _tuned
from .._utils.messages import warn
from .encoder import MULTILINGUAL_ENCODER, LoadedEncoder
from .network import TOKENIZER_TURN

_LETTERS = regex.compile(r"\p{Han}|[[\p{L}\p{M}]--\p{Han}]+", regex.VERSION1)
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS, _FEWEST_WORDS = 300, 2000, 30
# Smaller vocabularies are of bytes and larger ones of many languages. Both split words that they know well.
_ONE_LANGUAGE = range(500, 100_000)


def is_foreign(encoder: LoadedEncoder, texts: Sequence[str]) -> bool:
    """A vocabulary has a token of its own for most running words of its language, even in jargon."""
    sample = texts[:: 1 + len(texts) // _SAMPLED_TEXTS]
    counts = Counter(word for text in sample for word in _LETTERS.findall(text[:_SAMPLED_CHARACTERS]))
    if counts.total() < _FEWEST_WORDS:
        return False
    strange = _strange(encoder, list(counts)) & _strange(encoder, [word.lower() for word in counts])
    return bool(np.average(strange, weights=list(counts.values())) > _tuned.FOREIGN_SHARE)


def warn_if_foreign(encoder: LoadedEncoder, texts: Sequence[str]) -> None:
    if is_foreign(encoder, texts):
        warn(
            f"The texts look foreign to the encoder {encoder.name!r}, whose vocabulary lacks many of their "
            f"words. If they are in another language, try a multilingual encoder such as "
            f"{MULTILINGUAL_ENCODER!r}."
        )


def _strange(encoder: LoadedEncoder, words: list[str]) -> np.ndarray:
    tokenizer = encoder.network.model.tokenizer
    with TOKENIZER_TURN:  # the space marks a word's start, for the tokenizers that keep spaces
        tokens = tokenizer([f" {word}" for word in words], add_special_tokens=False, verbose=False)
    unknown, keeps_whole = tokenizer.unk_token_id, len(tokenizer) in _ONE_LANGUAGE
    return np.array([unknown in own or (keeps_whole and len(own) > 1) for own in tokens.input_ids])
