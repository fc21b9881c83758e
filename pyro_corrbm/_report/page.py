"""The report: one HTML file that needs no other file, no network and no script."""

from __future__ import annotations

import re
import warnings
from base64 import b64encode
from io import StringIO
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from scipy.stats import binomtest

from .. import plots
from .._utils.atomic import replacing
from .._version import __version__
from ..diagnostics import _coverage_table
from ..plots._coverage import CURVE_LEVELS, coverage_figure
from . import tables
from .evaluation import Evaluation
from .wording import number, score_rows

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_report(evaluation: Evaluation, path: Path, title: str, caution: str | None = None) -> None:
    classifier, truth, proba = evaluation.classifier, evaluation.truth, evaluation.proba
    classes = classifier.classes_
    right = int((proba.argmax(1) == truth).sum())
    coverage = _coverage_table(truth, proba, CURVE_LEVELS)
    pairs = tables.correlated_pairs(evaluation)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* texts were truncated")  # the evaluation has said so
        doubtful = tables.with_intervals(evaluation, tables.doubtful_texts(evaluation))
        outlook = tables.outlook(evaluation)

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, image_address=_image_address)
    page = environment.get_template("page.html").render(
        title=title,
        caution=caution,
        version=__version__,
        n_texts=len(truth),
        n_right=right,
        accuracy_range=binomtest(right, len(truth)).proportion_ci(0.95, "wilson"),
        confidence=proba.max(1).mean(),
        scores=evaluation.scores,
        score_rows=score_rows(evaluation.scores),
        reliability=plots.reliability(classes[truth], proba, classes=classes),
        coverage=coverage_figure(coverage),
        levels_too_low=int((coverage["coverage"] < coverage["lower"]).sum()),
        levels_too_high=int((coverage["coverage"] > coverage["upper"]).sum()),
        risk=plots.risk_coverage(classes[truth], proba, classes=classes),
        thresholds=tables.answered_above_thresholds(evaluation).to_dict("records"),
        correlations=plots.correlations(classifier) if len(pairs) else None,
        pairs=pairs.to_dict("records"),
        classes=tables.per_class(evaluation).to_dict("records"),
        mistakes=tables.confident_mistakes(evaluation).to_dict("records"),
        doubtful=doubtful.to_dict("records"),
        intervals=evaluation.interval_meaning,
        outlook=outlook,
    )
    with replacing(path.expanduser()) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _image_address(figure: Figure) -> str:
    """SVG with its words left as text, since the browser has fonts for scripts that matplotlib lacks."""
    buffer = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=200)
    return "data:image/svg+xml;base64," + b64encode(_NOT_IN_XML.sub("", buffer.getvalue()).encode()).decode()
