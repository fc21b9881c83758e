"""Rows that all but repeat one another, which validation must not put on both sides of a fold."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import euclidean_distances
from torch import Tensor

from .. import _tuned

_NEIGHBOUR = 10  # whose distance is the usual one; a text may have nearly this many near-copies
_BLOCK = 4000  # rows that are compared with each other, so that time grows linearly
_FEWEST_DIMENSIONS = 16  # with fewer, rows are close by chance, and a head cannot learn one by heart


def near_copies(inputs: list[str] | Tensor, labels: np.ndarray) -> np.ndarray:
    """For each of these different texts or vectors, a number that its near-copies share.

    Those have its label, and are far closer than is usual within a class. Texts are compared by their words.
    """
    if len(labels) < 2 or (isinstance(inputs, Tensor) and inputs.shape[1] < _FEWEST_DIMENSIONS):
        return np.arange(len(labels))
    if isinstance(inputs, Tensor):
        points: Any = (inputs.double() - inputs.mean(0)).numpy()
    else:
        points = TfidfVectorizer(token_pattern=r"\w+|\S", sublinear_tf=True).fit_transform(inputs)
    # Near-copies are near along any line too, so a class that is cut into blocks parts few of them.
    order = np.lexsort([points @ np.random.default_rng(0).normal(size=points.shape[1]), labels])
    classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    blocks = [block for rows in classes for block in np.array_split(rows, -(-len(rows) // _BLOCK))]
    near = [_nearest(points, rows) for rows in blocks if len(rows) > 1]
    if not near:
        return np.arange(len(labels))
    usual, distances, texts, others = map(np.concatenate, zip(*near, strict=True))
    close = distances < _tuned.NEAR_COPY_DISTANCE * np.median(usual)
    links = coo_array((np.ones(close.sum()), (texts[close], others[close])), shape=(len(labels),) * 2)
    found = connected_components(links, directed=False)[1]
    # More than a few are a kind of text, such as an automatic reply, which new texts will bring too.
    found = np.where(np.bincount(found)[found] > _NEIGHBOUR, -1 - np.arange(len(found)), found)
    return np.unique(found, return_inverse=True)[1]


def _nearest(points: Any, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's usual distance, and then the distances to its nearest rows, with both ends of each."""
    distances, count = euclidean_distances(points[rows]), min(_NEIGHBOUR, len(rows) // 2)
    nearest = np.argpartition(distances, count)[:, : count + 1]  # with the row itself
    distances = np.take_along_axis(distances, nearest, 1)
    return distances.max(1), distances.ravel(), rows.repeat(count + 1), rows[nearest].ravel()
