"""Scores for several labels a text. A cell that was not asked counts in none of them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.inputs import as_weights
from .._data.label_sets import are_label_sets, as_label_sets
from .._data.labels import label_list
from .._utils.checks import require_level
from .._utils.label_forms import is_a_list
from ._arguments import Labels, in_order_of, sums_to_one, weighted_mean

#: Nearly all cells are near 0, and would hide the calibration of those that matter.
LIKELY = 0.1


def are_sets(labels: Any, proba: ArrayLike, classes: Labels) -> bool:
    """Lists that each happen to have one label are told from single labels by their probabilities."""
    if are_label_sets(labels) or np.shape(getattr(labels, "columns", ()))[0] > 1:
        return True
    is_listed = isinstance(labels, list | tuple | pd.Series) and all(map(is_a_list, labels))
    return is_listed and not sums_to_one(in_order_of(proba, classes, exclusive=False)).all()


def label_table(labels: Any, *, classes: Labels) -> pd.DataFrame:
    """Several labels a text, in any form that a fit takes, as the table that scikit-learn's metrics take.

    Parameters
    ----------
    labels : array-like of shape (n_texts,) or (n_texts, n_classes)
        Each text's list of labels, or a table of 0 and 1.
    classes : array-like of shape (n_classes,)
        The columns of the result.

    Returns
    -------
    DataFrame
        It holds 1, 0, or NaN where a label was not asked.
    """
    names = label_list("classes", classes)
    index = labels.index if isinstance(labels, pd.Series | pd.DataFrame) else None
    return pd.DataFrame(as_label_sets(labels, None, names).on(names), index, names, copy=True)


class SetScores:
    """Each text's part in the metrics, so that a bootstrap can weigh the texts again at little cost."""

    def __init__(self, labels: Any, proba: ArrayLike, classes: Labels, threshold: float = 0.5) -> None:
        require_level("threshold", threshold)
        self.proba, names = in_order_of(proba, classes, exclusive=False), label_list("classes", classes)
        table = as_label_sets(labels, len(self.proba), names).on(names)
        self.asked, self.given = ~np.isnan(table), table == 1
        self.predicted = (self.proba >= threshold) & self.asked

    def __len__(self) -> int:
        return len(self.proba)

    def likely_cells(self, sample_weight: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probability, the truth and the weight of each cell with a probability over 0.1."""
        cells, weights = self.asked & (self.proba > LIKELY), as_weights(sample_weight, len(self))
        return self.proba[cells], self.given[cells], weights[np.nonzero(cells)[0]]

    def f1(self, weights: np.ndarray) -> dict[str, float]:
        hits, totals = (
            weights @ (self.given & self.predicted),
            weights @ self.given + weights @ self.predicted,
        )
        if not totals.any():
            return dict.fromkeys(["micro_f1", "macro_f1"], np.nan)
        by_label = 2 * hits[totals > 0] / totals[totals > 0]
        return {"micro_f1": float(2 * hits.sum() / totals.sum()), "macro_f1": float(by_label.mean())}

    def mean_average_precision(self, weights: np.ndarray) -> float:
        # Not scikit-learn's, which would sort again for each resample.
        order, last_tie, given, asked = self._ranked
        mass = weights[order] * asked
        found, passed = (np.take_along_axis(own.cumsum(0), last_tie, 0) for own in (mass * given, mass))
        sums, totals = (mass * given * found / passed.clip(min=1e-300)).sum(0), found[-1]
        return float(np.mean(sums[totals > 0] / totals[totals > 0])) if totals.any() else np.nan

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, ...]:
        order = np.argsort(-self.proba, axis=0, kind="stable")
        falling, given, asked = (
            np.take_along_axis(own, order, 0) for own in (-self.proba, self.given, self.asked)
        )
        last_tie = np.column_stack([np.searchsorted(own, own, "right") - 1 for own in falling.T])
        return order, last_tie, given, asked

    def means(self, weights: np.ndarray) -> dict[str, float]:
        sums, cells = self._sums, weights @ self.asked.sum(1) or np.nan
        whole = np.where(self.asked.any(1), (self.predicted == self.given).all(1), np.nan)
        return {name: float(weights @ own / cells) for name, own in sums.items()} | {
            "accuracy": weighted_mean(whole, weights)
        }

    @cached_property
    def _sums(self) -> dict[str, np.ndarray]:
        of_truth = np.where(self.given, self.proba, 1 - self.proba)
        losses = {"nll": -np.log(of_truth.clip(np.finfo(float).eps, 1)), "brier": np.square(1 - of_truth)}
        return {name: own.sum(1, where=self.asked) for name, own in losses.items()}
