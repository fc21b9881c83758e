"""Which rows validation trains on, and which it holds out."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from .._data.inputs import as_groups
from .._data.targets import FEWEST_TEXTS, Targets
from .._utils.messages import warn

FOLDS = 5
# By default, further folds are left out once this many texts have been held out.
ENOUGH_HELD_OUT = 1500
_MOST_CELLS = 2**24  # held-out texts × classes, for each of which a model keeps a probability


class Fold(NamedTuple):
    training: np.ndarray
    held_out: np.ndarray


def make_folds(
    cv: Any,
    targets: Targets,
    groups: Any,
    seed: int,
    count: int | None = None,
    alike: np.ndarray | None = None,
    every_text: bool = False,
) -> list[Fold]:
    """The folds of different texts that the option ``cv`` asks for; none if there are too few texts.

    ``count`` replaces the default number of folds. Without ``groups``, texts with one number in ``alike``
    share a fold. With ``every_text``, no fold is left out to save time.
    """
    if not targets.has_rivals:
        return []
    if groups is not None:
        groups = as_groups(groups, len(targets.strata))
    if hasattr(cv, "split") != isinstance(cv, Iterable):  # a string is both
        folds = _from_splitter(cv, targets, groups)
    elif cv is not None and not (isinstance(cv, Integral) and int(cv) >= 2):
        raise ValueError(f"cv must be a number of folds of at least 2, or a splitter; got {cv!r}.")
    elif targets.too_few_texts and cv is None:
        return []
    else:
        folds = _stratified(cv, targets, groups, seed, count, alike, every_text)
    return [Fold(*(pd.unique(targets.text_of_row[rows]) for rows in fold)) for fold in folds]


def sample_folds(sample: np.ndarray, seed: int) -> list[Fold]:
    """Folds that hold out the texts in the mask ``sample`` alone, each about a tenth of all texts at most.

    A random text has near-copies and fellows of its group in training as often as the pool's texts do, so
    those are not kept with it. Nor are the folds stratified, which would tell each its held-out classes.
    """
    texts, count = np.flatnonzero(sample), min(FOLDS, math.ceil(10 * sample.mean()))
    parts = stratified_parts(np.zeros_like(texts), count, seed, only_ones=True)
    return [Fold(np.delete(np.arange(len(sample)), texts[part]), texts[part]) for part in parts]


def _stratified(
    cv: Any,
    targets: Targets,
    groups: np.ndarray | None,
    seed: int,
    count: int | None,
    alike: np.ndarray | None,
    every_text: bool,
) -> list[Fold]:
    rows = np.flatnonzero(targets.text_of_row >= 0)
    labels, texts = targets.strata[rows], targets.text_of_row[rows]
    kin = texts if alike is None else alike[texts]
    bundles = _joined(texts, kin if groups is None else pd.factorize(groups[rows])[0])
    # Where some class has no rows, a class's only row is held out too, and shows how such classes fare.
    only_ones = count is None and groups is None and targets.has_rowless and len(targets) >= FEWEST_TEXTS
    # Otherwise, with fewer rows a class than folds, a held-out row's class would be rarer than its rivals.
    count = count or (FOLDS if only_ones else min(FOLDS, int(_bundles_of_each_class(labels, bundles).max())))
    parts = stratified_parts(labels, int(cv or count), seed, bundles, only_ones)
    scored = parts
    if cv is None and not every_text:
        held_out = np.cumsum([len(np.unique(texts[part])) for part in parts])
        parts = parts[: int(np.searchsorted(held_out, ENOUGH_HELD_OUT)) + 1]
        # A text that is not scored is not trained on either, or its class would be the commoner for it.
        most = max(ENOUGH_HELD_OUT, _MOST_CELLS // targets.parents.shape[1])
        scored = [np.random.default_rng(seed).permutation(part)[:most] for part in parts]
    folds = [Fold(np.delete(rows, part), rows[np.sort(own)]) for part, own in zip(parts, scored, strict=True)]
    return folds if groups is None else _usable(folds, targets)


def _from_splitter(cv: Any, targets: Targets, groups: np.ndarray | None) -> list[Fold]:
    rows, counted = np.arange(len(targets.strata)), targets.text_of_row >= 0
    splits = check_cv(cv).split(rows[:, None], targets.strata, groups)
    folds = [Fold(*(rows[part][counted[part]] for part in split)) for split in splits]
    return _usable(folds, targets)


def _usable(folds: list[Fold], targets: Targets) -> list[Fold]:
    """No fold trains on a copy of a text that it scores, or scores a class that it has not trained on."""
    texts, usable, unscored = targets.text_of_row, [], 0
    for training, held_out in folds:
        training = training[~np.isin(texts[training], texts[held_out])]
        scored = targets.scorable(training, held_out)
        unscored += len(held_out) - len(scored)
        if len(scored):
            usable.append(Fold(training, scored))
    if not usable:
        raise ValueError(
            "No fold has both two classes to train on and other texts of those classes to hold out. "
            "Choose another cv, or other groups. Groups that share a text count as one."
        )
    if unscored:
        warn(f"Validation leaves out {unscored} held-out rows, since their fold cannot train on their class.")
    return usable


def _joined(texts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the first row that a chain of shared texts and shared groups links it to."""
    size = len(texts)
    links = coo_array((np.ones(size), (texts, size + groups)), shape=(2 * size, 2 * size))
    component = connected_components(links, directed=False)[1][texts]
    _, first, inverse = np.unique(component, return_index=True, return_inverse=True)
    return first[inverse]


def stratified_parts(
    labels: np.ndarray, count: int, seed: int, bundles: np.ndarray | None = None, only_ones: bool = False
) -> list[np.ndarray]:
    """Divide the rows into parts, class by class. A class's only bundle is in one only with ``only_ones``.

    ``bundles`` gives each row the first of the rows that it must stay with, such as the copies of its text.
    Apart, a model would be scored on texts that it has trained on.
    """
    bundles = np.arange(len(labels)) if bundles is None else bundles
    kept = bundles[:0] if only_ones else bundles[_bundles_of_each_class(labels, bundles)[labels] == 1]
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.setdiff1d(bundles, kept))
    class_order = rng.permutation(labels.max() + 1)
    by_class = shuffled[np.argsort(class_order[labels[shuffled]], kind="stable")]
    parts = (by_class[first::count] for first in range(min(count, len(by_class))))
    return [np.flatnonzero(np.isin(bundles, part)) for part in parts]


def _bundles_of_each_class(labels: np.ndarray, bundles: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique([labels, bundles], axis=1)[0])
