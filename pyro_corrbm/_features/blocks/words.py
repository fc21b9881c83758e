"""The block of a text's words: a few dense features, which keep the cosines of TF-IDF."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize
from torch import Tensor

from ..terms import reader_settings, term_frequencies
from .base import Block

#: The most features that words add, however many rows and terms there are. A rare class may add one more.
MOST_ANCHORS = 1024
_JITTER = 1e-4  # two anchors may have the same terms
_PIECE = 2048  # texts whose cosines to the anchors are held as a sparse matrix at once


@dataclass(frozen=True)
class Words(Block):
    """An orthonormal basis for the span of some anchors in TF-IDF's space.

    Up to ``MOST_ANCHORS`` training texts are each an anchor, and then a linear head loses nothing: the
    weights that the rows can teach it lie in their span. More texts are summed in groups, by class.
    """

    name: ClassVar[str] = "words"
    reads_texts: ClassVar[bool] = True
    read = staticmethod(term_frequencies)

    terms: Tensor  # [term] the sorted hashes of the training texts' terms
    idf: Tensor  # [term + 1] the last is that of a term that none of them has
    # The anchors, as the three arrays of a sparse [term, anchor] matrix.
    values: Tensor
    columns: Tensor
    row_starts: Tensor
    whitening: Tensor  # [anchor, anchor]

    @classmethod
    def fitted(cls, frequencies: csr_array, strata: np.ndarray) -> Self:
        terms, texts_with = np.unique(frequencies.indices, return_counts=True)
        texts, texts_with = len(strata), np.append(texts_with, 0)
        # The root stands for the usual + 1. With it, a notice that every text has counts for nothing.
        idf = (np.log((1 + texts) / (1 + texts_with)) + np.sqrt(1 - texts_with / texts)).astype(np.float32)
        anchors = normalize(_groups(strata) @ _tf_idf(frequencies, terms, idf))
        by_term = csr_array(anchors.T)
        # Summed in float32, the products of long texts would be further off than the jitter.
        gram = torch.from_numpy((anchors.astype(float) @ by_term).toarray())
        identity = torch.eye(len(gram), dtype=torch.double)
        factor = torch.linalg.cholesky(gram + _JITTER * identity)
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False).T.float().contiguous()
        arrays = terms, idf, by_term.data, by_term.indices, by_term.indptr
        return cls(*map(torch.from_numpy, arrays), whitening=whitening)  # type: ignore[misc]

    def __len__(self) -> int:
        return len(self.whitening)

    def coordinates(self, frequencies: csr_array) -> Tensor:
        """``[text, anchor]``: the projection of each text's unit TF-IDF vector."""
        weighted = _tf_idf(frequencies, self.terms.numpy(), self.idf.numpy())
        arrays = self.values.numpy(), self.columns.numpy(), self.row_starts.numpy()
        anchors = csr_array(arrays, shape=(len(self.terms), len(self)))
        pieces = (weighted[start : start + _PIECE] for start in range(0, weighted.shape[0], _PIECE))
        return torch.cat([torch.from_numpy((piece @ anchors).toarray()) @ self.whitening for piece in pieces])

    def export(self, folder: Path) -> dict[str, Any]:
        np.savez(folder / "words.npz", **{name: tensor.numpy() for name, tensor in vars(self).items()})
        return reader_settings()


def _tf_idf(frequencies: csr_array, terms: np.ndarray, idf: np.ndarray) -> csr_array:
    """``[text, term]``. Unknown terms count toward a text's unit length, as its own did in training."""
    at = np.searchsorted(terms, frequencies.indices)
    at[np.append(terms, -1)[at] != frequencies.indices] = len(terms)
    arrays = frequencies.data * idf[at], at, frequencies.indptr
    # Each unknown term is still an entry of its own in the last column, so its square is summed apart.
    weighted = csr_array(arrays, shape=(frequencies.shape[0], len(terms) + 1))
    texts = np.repeat(np.arange(frequencies.shape[0]), np.diff(frequencies.indptr))
    weighted.data /= np.sqrt(np.bincount(texts, weighted.data**2)).clip(min=1e-12)[texts]
    return weighted[:, :-1]


def _groups(strata: np.ndarray) -> csr_array:
    """``[anchor, text]``: runs of equal length through the texts, sorted by class."""
    texts = np.argsort(strata, kind="stable")
    # A class with less than two runs' texts could be lost among its neighbours', so it is a group alone.
    alone = (np.bincount(strata)[strata[texts]] * MOST_ANCHORS < 2 * len(texts)) & (len(texts) > MOST_ANCHORS)
    others = int(np.count_nonzero(~alone))
    runs, anchors = min(others, MOST_ANCHORS), np.empty(len(texts), int)
    anchors[~alone] = np.arange(others) * runs // max(1, others)
    anchors[alone] = runs + np.unique(strata[texts[alone]], return_inverse=True)[1]
    return csr_array((np.ones(len(texts), np.float32), (anchors, texts)))
