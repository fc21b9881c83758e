"""The order in which to read a pile for the few texts of one class.

A fit's features suit a calibrated guess from a fair sample. A search has a few finds among many texts that
were picked for being like them, and does better on the words of the whole pile, with the two sides balanced.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, vstack
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from .. import _tuned
from .._features.blocks import Words
from .._features.portable import MOST_CHARACTERS
from .._features.terms import term_frequencies
from .._training.result import KnownRows
from .new_labels import NewLabels

# A review's criteria lie in phrases, so pairs of words count in full here, and again among the usual terms.
_PHRASES = HashingVectorizer(ngram_range=(1, 2), n_features=2**30, norm=None, alternate_sign=False)


def pile_features(texts: Sequence[str] | None, directions: np.ndarray) -> csr_array:
    """``[text, feature]``: the embedding's ``directions``, and the TF-IDF of terms that two texts share."""
    parts = [csr_array(_tuned.FIND_EMBEDDING_WEIGHT**0.5 * normalize(directions - directions.mean(0)))]
    if texts is not None:
        phrases = csr_array(_PHRASES.transform(text[:MOST_CHARACTERS] for text in texts), dtype=np.float32)
        phrases.data = 1 + np.log(phrases.data)
        parts += [Words.fitted(own, fewest_texts=2).values(own) for own in (phrases, term_frequencies(texts))]
    features = hstack(parts, format="csr") / (_tuned.FIND_EMBEDDING_WEIGHT + len(parts) - 1) ** 0.5
    return csr_array((features.data, np.int32(features.indices), np.int32(features.indptr)), features.shape)


def labels_among(known: KnownRows | None, digests: np.ndarray, new: NewLabels, column: int) -> pd.Series:
    """For the rows with a label, whether they are of that class."""
    found = pd.Series(np.nan, range(len(digests)))
    if known is not None and known.digests is not None and len(known.rows):
        own = known.labels == column if known.sets is None else known.sets[known.labels, column]
        found[:] = pd.Series(own, known.digests, float).reindex(digests).to_numpy()
    found[new.rows] = new.table[:, column]
    return found.dropna() == 1


def find_scores(features: csr_array, rows: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """The mode of a linear head with a standard normal prior, and half a squared hinge for each find.

    The other texts together weigh as much as the finds. The pile's mean counts as one, in case there is none.
    """
    training = vstack([features[rows], csr_array(features.mean(0)[None])], format="csr")
    is_wanted = np.append(is_wanted, False)
    weights = np.where(is_wanted, 1, is_wanted.sum() / np.sum(~is_wanted))
    head = LinearSVC(C=0.5, dual=True, tol=0.01, random_state=0).fit(training, is_wanted, weights)
    return features @ head.coef_[0].astype(features.dtype)
