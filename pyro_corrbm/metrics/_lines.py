"""Votes, weights and raters as the labels that predictions are scored against."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.annotations import as_annotations
from .._data.labels import label_list
from .._data.raters import Ballots


def label_lines(
    texts: Any,
    labels: Any,
    *,
    sample_weight: ArrayLike | None = None,
    raters: Any = None,
    trusted: Any = None,
) -> pd.DataFrame:
    """One class a text, in any form that a fit takes, as the weighted labels that the metrics take.

    Each vote counts as a label. If some raters are trusted, only their labels count.

    Parameters
    ----------
    texts : array-like of shape (n_rows,)
        Each row's text, or a number for it. With raters, or if the rows of some text have different labels,
        each text's rows are gathered as its votes.
    labels, sample_weight, raters, trusted
        As for :meth:`BeliefClassifier.fit`.

    Returns
    -------
    DataFrame
        A line for each ``label`` of each text, with the text's first ``row``, counting from 0, and the
        label's ``weight``. It also has their ``votes``, if the labels are whole counts of voters.

    Examples
    --------
    >>> metrics.label_lines(["hello"] * 3, ["a", "b", "a"]).to_numpy().tolist()
    [[0, 'a', 2.0, 2.0], [0, 'b', 1.0, 1.0]]
    """
    codes = pd.factorize(pd.Series(label_list("texts", texts), dtype=object), use_na_sentinel=False)[0]
    first_copies = np.unique(codes, return_index=True)[1][codes]
    if raters is not None or trusted is not None:
        ballots = Ballots.of(labels, raters, trusted, sample_weight, first_copies)
        entries = ballots.lines[ballots.by_trusted | ~ballots.is_trusted.any()].assign(count=1.0)
        if entries.empty:
            raise ValueError("No trusted rater has given a label, so there is nothing to score against.")
        is_gathered, are_counts = True, False
    elif (annotations := as_annotations(labels, len(codes), sample_weight)).columns is not None:
        entries = annotations.counted
        is_gathered, are_counts = False, not (entries["count"] % 1).any()
    else:
        entries = annotations.counted
        by_text = entries["label"].groupby(codes[entries["row"]])
        is_gathered = by_text.nunique().max() > 1
        # A few repeats that disagree are no poll.
        are_counts = is_gathered and sample_weight is None and by_text.size().median() > 1
    rows = first_copies[entries["row"]] if is_gathered else entries["row"]
    entries = entries.assign(row=rows, weight=entries["weight"] * entries["count"], votes=entries["count"])
    amounts = ["weight", "votes"] if are_counts else ["weight"]
    return entries.groupby(["row", "label"], sort=False)[amounts].sum().reset_index()
