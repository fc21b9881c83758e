"""The random sample inside a labelling project, which needs no record to be known again.

A text's digest gives it a place between 0 and 1 that has nothing to do with its content. So the texts before
any one place are a simple random sample of whatever pool they are in. ``label_next`` hands them out from the
front, and a fit finds the front by its run of labels.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from .._utils.hashing import places

#: One text in this many is random. From 300 labels on, that gives an accuracy to within 10 points.
ONE_IN = 4
# The log likelihood ratio of a front. Labels that ignore the order reach it in about one fit of 10,000.
_EVIDENCE = 11.0
_COUNTLESS = 1e9  # texts, in a pool that the fit was not shown
_SKETCH = 32


class RandomSample(NamedTuple):
    texts: np.ndarray  # bool [labelled text]
    unanswered: float  # the share of the front that has no label: skipped texts, or ones that came later
    n_unlabelled: int
    pool_sketch: np.ndarray


def rough_places(pool: np.ndarray, size: int) -> np.ndarray:
    """In order, for a pool of about this size. The first few are its sketch, by which it is known again."""
    return (np.sort(places(pool)) * size * _SKETCH).astype(np.int64)


def find_sample(labelled: np.ndarray, pool: np.ndarray) -> RandomSample | None:
    """From the digests of the labelled texts and of the others; None if no part of them stands out."""
    if len(labelled) < 2:
        return None
    own, others = np.sort(places(labelled)), np.sort(places(pool))
    counts = np.arange(1, len(own) + 1)
    unlabelled = np.searchsorted(others, own)
    evidence = _front_evidence(counts, unlabelled, len(others))
    if evidence.max() < _EVIDENCE:  # without the pool, the labels still crowd together at the front
        evidence = _front_evidence(counts, own * _COUNTLESS, _COUNTLESS)
    if evidence[last := int(evidence.argmax())] < _EVIDENCE or last == len(own) - 1:
        return None
    unanswered = unlabelled[last] / (unlabelled[last] + counts[last])
    sketch = rough_places(pool, len(pool))[:_SKETCH]
    return RandomSample(places(labelled) <= own[last], float(unanswered), len(pool), sketch)


def _front_evidence(labelled: np.ndarray, unlabelled: np.ndarray, all_unlabelled: float) -> np.ndarray:
    """For a front with so many texts of each kind: the evidence that it has a higher rate of labels."""

    def log_likelihood(yes: np.ndarray, no: np.ndarray | float) -> np.ndarray:
        return xlogy(yes, yes) + xlogy(no, no) - xlogy(yes + no, yes + no)

    behind = labelled[-1] - labelled, all_unlabelled - unlabelled
    ratio = log_likelihood(labelled, unlabelled) + log_likelihood(*behind)
    ratio -= log_likelihood(labelled[-1], all_unlabelled)
    return np.where(labelled * behind[1] > unlabelled * behind[0], ratio, 0)


def next_of_sample(candidates: np.ndarray, sample: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The positions among the ``candidates``' digests that continue the ``sample``'s.

    A gap in the front is a new text or a skipped one. Gaps are offered in proportion to their number, so that
    a pool that has grown is caught up with, and texts that nobody will label cannot stop the sample.
    """
    order, rng = np.argsort(places(candidates)), np.random.default_rng(seed)
    gaps, beyond = np.split(order, [np.sum(places(candidates) < places(sample).max(initial=0))])
    again, later = np.split(
        rng.permutation(gaps), [rng.binomial(count, len(gaps) / (len(gaps) + len(sample) or 1))]
    )
    return np.concatenate([again, beyond, later])[:count]
