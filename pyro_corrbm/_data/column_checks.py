"""Warnings of further columns that can teach too little, or that teach too much."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.messages import warn
from .schema import cells_in, numbers_in

# A column gives the label away if rows alike in it differ in their labels this much less often than others.
_GIVEAWAY, _FEWEST_DIFFERENCES = 0.1, 5


def warn_of_rare_values(names: Sequence[str], entries: Any) -> None:
    for column, name in enumerate(names):
        cells = cells_in(entries, column)
        counts = np.unique(cells[np.isnan(numbers_in(cells)), 0], return_counts=True)[1]
        if np.sum(counts == 1) > max(_FEWEST_DIFFERENCES, len(cells) / 2):
            warn(
                f"Most cells of the column {name!r} are no numbers and occur once, so it can teach "
                "little. If they are amounts, drop their units. If they are texts, read them as text."
            )


def warn_of_giveaways(names: Sequence[str], entries: Any, labels: np.ndarray) -> None:
    """In the order of a column's values, the label should not stay the same from one row to the next."""
    by_chance = 1 - np.square(np.bincount(labels) / max(1, len(labels))).sum()
    shuffled = np.random.default_rng(0).permutation(len(labels))
    for column, name in enumerate(names):
        cells = cells_in(entries, column)[shuffled]
        cells = np.column_stack([cells[:, 0], numbers_in(cells)])
        order = np.lexsort(cells.T)
        (categories, numbers), own = cells[order].T, labels[shuffled][order]
        same, differ = np.diff(categories) == 0, np.diff(own) != 0
        in_sequence = ~same & np.isfinite(np.diff(numbers))
        # Along a number, each further class takes one change.
        changes = differ[same].sum() + max(0, differ[in_sequence].sum() - len(set(own)) + 1)
        expected = by_chance * (pairs := (same | in_sequence).sum())
        telling = expected - len(set(own)) * in_sequence.any() >= _FEWEST_DIFFERENCES
        if telling and 2 * pairs >= len(own) and changes <= _GIVEAWAY * expected:
            warn(
                f"The column {name!r} alone gives the label away. If it was filled in after the label "
                "was known, new rows will do far worse than validation says, so leave it out."
            )
