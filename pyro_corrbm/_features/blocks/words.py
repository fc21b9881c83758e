"""The block of a text's words: the TF-IDF of those terms that several training texts have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ..sharing import FEWEST_SHARING
from ..terms import reader_settings, term_frequencies, word_spans
from .base import Block, Inputs


@dataclass(frozen=True)
class Words(Block):
    kind: ClassVar[str] = "words"
    reads_texts: ClassVar[bool] = True
    is_wide: ClassVar[bool] = True

    terms: Tensor  # [term] sorted hashes
    idf: Tensor  # [term + 1] the last is that of any other term

    @staticmethod
    def read(inputs: Inputs, name: str) -> csr_array:
        return term_frequencies(inputs.texts or [])

    @classmethod
    def fitted(cls, table: csr_array, fewest_texts: int = FEWEST_SHARING) -> Self:
        terms, texts_with = np.unique(table.indices, return_counts=True)
        texts, shared = table.shape[0], texts_with >= fewest_texts
        texts_with = np.append(texts_with[shared], 0)
        # The root stands for the usual + 1. With it, a notice that every text has counts for nothing.
        idf = np.log((1 + texts) / (1 + texts_with)) + np.sqrt(1 - texts_with / texts)
        return cls(torch.from_numpy(terms[shared]), torch.from_numpy(idf).float())

    def __len__(self) -> int:
        return len(self.terms)

    def values(self, table: csr_array) -> csr_array:
        """Other terms count toward a text's unit length."""
        terms, texts = self.terms.numpy(), table.shape[0]
        at = np.searchsorted(terms, table.indices)
        at[np.append(terms, -1)[at] != table.indices] = len(terms)
        # Each unknown term is still an entry of its own in the last column, so its square is summed apart.
        weighted = csr_array(
            (table.data * self.idf.numpy()[at], at, table.indptr), shape=(texts, len(terms) + 1)
        )
        owners = np.repeat(np.arange(texts), np.diff(table.indptr))
        weighted.data /= np.sqrt(np.bincount(owners, weighted.data**2)).clip(min=1e-12)[owners]
        return weighted[:, :-1]

    def words_read(self, text: str, windows: Sequence[str]) -> Collection[str]:
        return word_spans(text)

    def reader_settings(self) -> dict[str, Any]:
        return reader_settings()
