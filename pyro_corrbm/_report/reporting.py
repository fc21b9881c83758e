"""The report from Python, and in a notebook."""

import os
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import metrics
from .._utils.layout import Layout
from .._utils.messages import UNTRUSTED_RATERS, warn
from .._utils.outputs import PAGES, Output
from .evaluation import Evaluation
from .label_sets import SetEvaluation
from .page import evaluation_page, write_page

_FRAME = "width: 100%; height: 48rem; border: 0"


class Report(pd.Series):
    """Scores that a notebook shows as their page. What is derived from them is a plain Series."""

    html: str | None = None

    def _repr_html_(self) -> str | None:
        if self.html is None:
            return None
        # Without this base, a link to a section would load the notebook's own address into the frame.
        page = escape(self.html.replace("<head>", '<head><base href="about:srcdoc">', 1))
        return f'<iframe sandbox title="Report" style="{_FRAME}" srcdoc="{page}"></iframe>'


def report(
    classifier: Any,
    texts: Any,
    labels: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    sample_weight: Any = None,
    raters: Any = None,
    trusted: Any = None,
    level: float = 0.9,
    title: str = "Evaluation",
    overwrite: bool = False,
) -> Report:
    """Score a classifier on texts that it has not trained on, and give the results as one HTML page.

    The page is that of ``corrbm evaluate --report``. It quotes some of the texts, and so does a saved
    notebook that shows it.

    Parameters
    ----------
    classifier : BeliefClassifier, SoftmaxClassifier or DropoutClassifier
        It must have been fitted on texts.
    texts : array-like of shape (n_rows,), or DataFrame
        The page names a text by its index in a Series or DataFrame, and otherwise by its position from 0.
    labels : array-like of shape (n_rows,), or DataFrame of shape (n_rows, n_classes)
        In any form that ``fit`` takes. Each vote counts as a label. A parent as a label counts only in
        ``parent_accuracy``, the share of such labels that hold the likeliest class.
    path : path, optional
        A file to write, whose name ends in ``.html``.
    sample_weight, raters, trusted : optional
        As for ``fit``. The scores are against the trusted raters' labels, or else against all, as votes.
    level : float, default=0.9
        That of the conformal sets.
    title : str, default="Evaluation"
        The page's heading.
    overwrite : bool, default=False
        Replace a file even if it is not an earlier report, or has changed since.

    Returns
    -------
    Series
        The figures of ``metrics.summary``, and the conformal sets' level, coverage and width. Counts of
        votes add ``vote_loss`` and ``vote_coverage``. Its attribute ``html`` is the page, which a notebook
        shows in its place.

    Examples
    --------
    >>> scores = report(clf, test["text"][:5], test["label"][:5], "report.html")
    >>> float(scores["conformal_level"])
    0.9
    """
    output = None if path is None else Output(Path(path), PAGES, [], overwrite)
    if classifier.encoder is None:
        raise ValueError("The report quotes texts, but this classifier takes vectors. Use metrics.summary.")
    texts = _packed(texts, Layout.of(classifier))
    evaluation: Evaluation | SetEvaluation
    if classifier.threshold_ is None:
        keys = [text.strip() if isinstance(text, str) else row for row, text in enumerate(texts)]
        lines = metrics.label_lines(keys, labels, sample_weight=sample_weight, raters=raters, trusted=trusted)
        evaluation = Evaluation.of(classifier, texts, lines, level)
        for caution in evaluation.cautions:
            warn(caution)
    elif raters is None and trusted is None:
        evaluation = SetEvaluation.of(classifier, texts, labels, level, sample_weight)
    else:
        raise ValueError("raters need one class a text, but this classifier gives a text several labels.")
    if is_untrusted := raters is not None and (trusted is None or not np.size(trusted)):
        warn(UNTRUSTED_RATERS)
    result = Report(evaluation.scores)
    result.html = evaluation_page(evaluation, title, [UNTRUSTED_RATERS] * is_untrusted)
    if output is not None:
        write_page(result.html, output)
    return result


def _packed(texts: Any, layout: Layout) -> pd.Series:
    """A string for each row, under an index that names no two alike."""
    if isinstance(texts, list) and texts and all(isinstance(row, Mapping) for row in texts):
        texts = pd.DataFrame(texts, dtype=object)
    if hasattr(texts, "columns") and layout != (["text"], []):
        if absent := [name for name in layout.names if name not in texts.columns]:
            raise ValueError(f"texts lacks the columns {absent}, which the classifier reads.")
        texts = layout.packed(texts if isinstance(texts, pd.DataFrame) else texts.to_pandas())
    elif layout.columns:
        raise TypeError("texts must be a DataFrame, since the classifier reads further columns.")
    shape = getattr(texts, "shape", ())
    if isinstance(texts, str) or shape[1:] not in ((), (1,)):
        raise ValueError("texts must be one column, or the classifier must name its columns with text=.")
    is_named = isinstance(texts, pd.Series | pd.DataFrame) and texts.index.is_unique
    index = texts.index.to_flat_index() if is_named else None
    return pd.Series(np.asarray(texts).ravel().tolist() if shape else list(texts), index, object)
