"""The reports, each as one HTML file that needs no other file, no network and no script."""

import os
import re
import warnings
from base64 import b64encode
from io import StringIO
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from scipy.stats import binomtest

from .. import ClassShares, __version__, diagnostics, plots
from .._utils.layout import Layout
from .._utils.outputs import PAGES, Output
from . import tables, wording
from .evaluation import Evaluation
from .label_sets import SetEvaluation

_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_GROUPS = 200  # with a table each; the file of --out has all
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def report(
    classifier: Any,
    texts: Any,
    labels: Any,
    path: str | os.PathLike[str],
    *,
    level: float = 0.9,
    title: str = "Evaluation",
    overwrite: bool = False,
) -> pd.Series:
    """Score a classifier on texts that it has not trained on, and write the results as one HTML page.

    The page is that of ``corrbm evaluate --report``. It quotes some of the texts.

    Parameters
    ----------
    classifier : BeliefClassifier, SoftmaxClassifier or DropoutClassifier
        It must have been fitted on texts.
    texts, labels : array-like of shape (n_texts,)
        The page names a text by its index in a Series, and otherwise by its position from 0. With several
        labels a text, ``labels`` holds lists, or is a table of 0 and 1.
    path : path
        The file to write, whose name ends in ``.html``.
    level : float, default=0.9
        That of the conformal sets.
    title : str, default="Evaluation"
        The page's heading.
    overwrite : bool, default=False
        Replace a file even if it is not an earlier report, or has changed since.

    Returns
    -------
    Series
        The figures of ``metrics.summary``, and the conformal sets' level, coverage and width.

    Examples
    --------
    >>> scores = report(clf, test["text"][:5], test["label"][:5], "report.html")
    >>> float(scores["conformal_level"])
    0.9
    """
    output = Output(Path(path), PAGES, [], overwrite)
    if classifier.encoder is None:
        raise ValueError("The report quotes texts, but this classifier takes vectors. Use metrics.summary.")
    if hasattr(texts, "columns") and (layout := Layout.of(classifier)) != (["text"], []):
        if absent := [name for name in layout.names if name not in texts.columns]:
            raise ValueError(f"texts lacks the columns {absent}, which the classifier reads.")
        texts = layout.packed(texts if isinstance(texts, pd.DataFrame) else texts.to_pandas())
    elif Layout.of(classifier).columns:
        raise TypeError("texts must be a DataFrame, since the classifier reads further columns.")
    text = _column("texts", texts)
    index = texts.index if isinstance(texts, pd.Series) and texts.index.is_unique else None
    evaluation: Evaluation | SetEvaluation
    if classifier.threshold_ is not None:
        evaluation = SetEvaluation.of(classifier, pd.Series(text, index), labels, level)
    elif len(text) != len(label := _column("labels", labels)):
        raise ValueError(f"The lengths differ: {len(text)} texts but {len(label)} labels.")
    else:
        evaluation = Evaluation.of(classifier, pd.DataFrame({"text": text, "label": label}, index), level)
    write_report(evaluation, output, title)
    return pd.Series(evaluation.scores)


def _column(name: str, values: Any) -> list[Any]:
    shape = getattr(values, "shape", ())
    if isinstance(values, str) or shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column, with a value for each text.")
    return np.asarray(values).ravel().tolist() if shape else list(values)


def write_report(
    evaluation: Evaluation | SetEvaluation, output: Output, title: str, caution: str | None = None
) -> None:
    if isinstance(evaluation, SetEvaluation):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* texts were truncated")  # the evaluation has said so
            return _write_page("label_sets.html", output, title=title, caution=caution, **evaluation.page())
    classifier, truth, proba = evaluation.classifier, evaluation.truth, evaluation.proba
    classes = classifier.classes_
    right = int((proba.argmax(1) == truth).sum())
    # The parts of Posterior.to_arviz that coverage reads. The draws would be too large.
    means, observed = (
        xr.DataArray(proba, {"class": classes}, ("text", "class")),
        xr.DataArray(truth, dims="text"),
    )
    groups = {
        "constant_data": means.to_dataset(name="mean_probs"),
        "observed_data": observed.to_dataset(name="label"),
    }
    data = xr.DataTree.from_dict({"posterior": None, **groups})
    coverage, hit_rate = diagnostics.coverage(data, _LEVELS), plots.coverage(data, _LEVELS)
    hit_rate.axes[0].set_title("Hit rate")
    pairs = tables.correlated_pairs(evaluation)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* texts were truncated")  # the evaluation has said so
        doubtful = tables.with_intervals(evaluation, tables.doubtful_texts(evaluation))
        mistakes = tables.with_reasons(evaluation, tables.confident_mistakes(evaluation))
        outlook = tables.outlook(evaluation)

    _write_page(
        "page.html",
        output,
        title=title,
        caution=caution,
        n_texts=len(truth),
        n_right=right,
        accuracy_range=binomtest(right, len(truth)).proportion_ci(0.95, "wilson"),
        facts={**classifier.summary(), "Scored texts cut short": f"{evaluation.n_truncated:,}"},
        confidence=proba.max(1).mean(),
        scores=evaluation.scores,
        metrics=wording.metrics_in(evaluation.scores),
        estimates=evaluation.beside_baseline().to_dict("index"),
        reliability=plots.reliability(classes[truth], proba, classes=classes),
        coverage=hit_rate,
        levels_too_low=int((coverage["coverage"] < coverage["lower"]).sum()),
        levels_too_high=int((coverage["coverage"] > coverage["upper"]).sum()),
        risk=plots.risk_coverage(classes[truth], proba, classes=classes),
        thresholds=tables.answered_above_thresholds(evaluation).to_dict("records"),
        correlations=plots.correlations(classifier) if len(pairs) else None,
        pairs=pairs.to_dict("records"),
        classes=tables.per_class(evaluation).to_dict("records"),
        confused=tables.confused_pairs(evaluation).to_dict("records"),
        mistakes=mistakes.to_dict("records"),
        explained_characters=tables.EXPLAINED_CHARACTERS,
        doubtful=doubtful.to_dict("records"),
        intervals=wording.VOTE_INTERVALS if classifier.spread_from_votes_ else wording.INTERVALS,
        outlook=outlook,
        is_ordered=classifier.is_ordered_,
        raters=tables.of_raters(classifier),
    )


def write_shares_report(
    shares: ClassShares,
    level: float,
    output: Output,
    title: str,
    weighted: bool,
    compared: tuple[str, str] | None,
) -> None:
    groups = [] if shares.groups is None else shares.groups.tolist()
    in_sequence = shares.groups is not None and shares.groups.ordered
    parts = {group: shares[group] for group in groups[:_MOST_GROUPS]} or {None: shares}
    if compared is None and (len(groups) == 2 or (in_sequence and len(groups) > 2)):
        compared = groups[0], groups[-1]
    changes = (
        None if compared is None else _in_order(shares, shares.difference(*compared, level), "difference")
    )
    _write_page(
        "shares.html",
        output,
        title=title,
        level=f"{100 * level:g}%",
        shares=shares,
        weighted=weighted,
        n_groups=len(groups),
        figure=plots.shares(shares, level) if in_sequence or len(groups) <= _MOST_GROUPS else None,
        tables=[
            (group, part, _in_order(part, part.to_frame(level), "share")) for group, part in parts.items()
        ],
        compared=compared,
        changes=changes,
        ratings=shares.rating(level).head(_MOST_GROUPS).to_dict("records") if shares.is_ordered else [],
        rating_change=shares.rating(level, change=compared).iloc[0]
        if shares.is_ordered and compared
        else None,
    )


def _in_order(shares: ClassShares, table: pd.DataFrame, by: str) -> list[dict[Any, Any]]:
    """The largest first, unless the classes have an order."""
    return (table if shares.is_ordered else table.sort_values(by, key=abs, ascending=False)).to_dict(
        "records"
    )


def _write_page(template: str, output: Output, **values: Any) -> None:
    settings: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, **settings)
    environment.filters.update(number=wording.number, image_address=_image_address)
    page = environment.get_template(template).render(version=__version__, **values)
    with output.writing() as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _image_address(figure: Figure) -> str:
    """SVG with its words left as text, since the browser has fonts for scripts that matplotlib lacks."""
    buffer = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=200)
    return "data:image/svg+xml;base64," + b64encode(_NOT_IN_XML.sub("", buffer.getvalue()).encode()).decode()
