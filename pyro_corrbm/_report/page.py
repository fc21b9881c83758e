"""The reports, each as one HTML file that needs no other file, no network and no script."""

import re
import warnings
from base64 import b64encode
from collections.abc import Sequence
from io import StringIO
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from scipy.stats import binomtest

from .. import ClassShares, __version__, diagnostics, plots
from .._utils.outputs import Output
from .._utils.weights import effective_count
from . import tables, wording
from .evaluation import Evaluation, as_effective, even_sample
from .label_sets import SetEvaluation

_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_GROUPS = 200  # with a table each; the file of --out has all
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def evaluation_page(evaluation: Evaluation | SetEvaluation, title: str, cautions: Sequence[str] = ()) -> str:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* texts were truncated")  # the evaluation has said so
        if isinstance(evaluation, SetEvaluation):
            return _rendered("label_sets.html", title=title, cautions=cautions, **evaluation.page())
        return _rendered(
            "page.html", title=title, cautions=[*cautions, *evaluation.cautions], **_parts(evaluation)
        )


def write_report(
    evaluation: Evaluation | SetEvaluation, output: Output, title: str, caution: str | None = None
) -> None:
    write_page(evaluation_page(evaluation, title, [caution] if caution else []), output)


def _parts(evaluation: Evaluation) -> dict[str, Any]:
    """What page.html shows."""
    classifier, truth, proba = evaluation.classifier, evaluation.truth, evaluation.proba
    classes, weights, texts = classifier.classes_, evaluation.weights, evaluation.text_of_line
    weighted = {"classes": classes, "sample_weight": as_effective(weights, texts)}
    n_effective, checked = round(effective_count(evaluation.text_weights)), even_sample(weights, texts)
    right = round(np.average(proba.argmax(1) == truth, weights=weights) * n_effective)
    # The parts of Posterior.to_arviz that coverage reads. The draws would be too large.
    means, observed = (
        xr.DataArray(proba[checked], {"class": classes}, ("text", "class")),
        xr.DataArray(truth[checked], dims="text"),
    )
    groups = {
        "constant_data": means.to_dataset(name="mean_probs"),
        "observed_data": observed.to_dataset(name="label"),
    }
    data = xr.DataTree.from_dict({"posterior": None, **groups})
    coverage, hit_rate = diagnostics.coverage(data, _LEVELS), plots.coverage(data, _LEVELS)
    hit_rate.axes[0].set_title("Hit rate")
    pairs = tables.correlated_pairs(evaluation)
    doubtful = tables.with_intervals(evaluation, tables.doubtful_texts(evaluation))
    mistakes = tables.with_reasons(evaluation, tables.confident_mistakes(evaluation))
    return dict(
        n_texts=texts.max() + 1,
        n_effective=n_effective,
        n_checked=len(checked),
        is_plain=evaluation.is_plain,
        has_votes=not evaluation.texts.index.is_unique,
        ceiling=pd.Series(weights).groupby(texts).max().sum() / weights.sum(),
        n_right=right,
        accuracy_range=binomtest(right, n_effective).proportion_ci(0.95, "wilson"),
        facts={**classifier.summary(), "Scored texts cut short": f"{evaluation.n_truncated:,}"},
        confidence=np.average(proba.max(1), weights=weights),
        scores=evaluation.scores,
        metrics=wording.metrics_in(evaluation.scores),
        estimates=evaluation.beside_baseline().to_dict("index"),
        reliability=plots.reliability(classes[truth], proba, **weighted),
        coverage=hit_rate,
        levels_too_low=int((coverage["coverage"] < coverage["lower"]).sum()),
        levels_too_high=int((coverage["coverage"] > coverage["upper"]).sum()),
        risk=plots.risk_coverage(classes[truth], proba, **weighted),
        thresholds=tables.answered_above_thresholds(evaluation).to_dict("records"),
        correlations=plots.correlations(classifier) if len(pairs) else None,
        pairs=pairs.to_dict("records"),
        classes=tables.per_class(evaluation).to_dict("records"),
        confused=tables.confused_pairs(evaluation).to_dict("records"),
        mistakes=mistakes.to_dict("records"),
        explained_characters=tables.EXPLAINED_CHARACTERS,
        doubtful=doubtful.to_dict("records"),
        intervals=wording.VOTE_INTERVALS if classifier.spread_from_votes_ else wording.INTERVALS,
        outlook=tables.outlook(evaluation),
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
    page = _rendered(
        "shares.html",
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
    write_page(page, output)


def _in_order(shares: ClassShares, table: pd.DataFrame, by: str) -> list[dict[Any, Any]]:
    """The largest first, unless the classes have an order."""
    return (table if shares.is_ordered else table.sort_values(by, key=abs, ascending=False)).to_dict(
        "records"
    )


def _rendered(template: str, **values: Any) -> str:
    settings: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, **settings)
    environment.filters.update(number=wording.number, amount=wording.amount, image_address=_image_address)
    page = environment.get_template(template).render(version=__version__, **values)
    return page.encode(errors="replace").decode()  # half an emoji can be neither saved nor sent to a notebook


def write_page(page: str, output: Output) -> None:
    with output.writing() as temporary:
        temporary.write_text(page, encoding="utf-8")


def _image_address(figure: Figure) -> str:
    """SVG with its words left as text, since the browser has fonts for scripts that matplotlib lacks."""
    buffer = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=200)
    return "data:image/svg+xml;base64," + b64encode(_NOT_IN_XML.sub("", buffer.getvalue()).encode()).decode()
