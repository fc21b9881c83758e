"""The shares among texts that raters have labelled, of which a random sample was checked."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.stats import mannwhitneyu

from .._data.batch import UNAUDITED
from .._model.shares import draw_by_regression, with_unanswered
from .._training.consensus import Consensus
from .._training.result import WITHOUT_ROWS, FittedModel
from .._utils.messages import listing
from .class_shares import Estimate
from .share_summary import COPIES, ROWS, WEIGHT, ShareSummary

_UNLIKELY, _FEWEST_CHECKS = 0.002, 10
_HEAVY = 3  # an unchecked text that stands for so many checks' worth of the batch is named


def with_checks(
    fitted: FittedModel, summary: ShareSummary, estimate: Estimate, rng: np.random.Generator
) -> Estimate:
    """The ``estimate`` from the texts alone stays for a group without checks, or with texts of no rater."""
    if (consensus := fitted.consensus) is None:
        return estimate
    records, counts = summary.records, summary.records.sums[:, COPIES] > 0
    at, audited = consensus.locate(records.digest), records.audit != UNAUDITED
    rated = (
        np.bincount(records.group, (at < 0) & counts, summary.n_groups) + summary.rest_sums[:, COPIES] == 0
    )
    # An audit that holds label_next's random texts is the project's own labels, the chosen ones too.
    is_own = consensus.was_chosen and np.isin(np.flatnonzero(consensus.random), at[audited]).mean() > 0.5
    is_given = audited.any() and not is_own
    rows = pd.DataFrame({"group": records.group, "text": at, "label": records.audit, "row": records.row})
    rows[["weight", "copies"]] = records.sums[:, [WEIGHT, COPIES]]
    if summary.n_rows == fitted.n_rows:  # these are the rows of the fit, which has a text once for each rater
        lines = pd.Series(records.sums[:, ROWS]).groupby(at).transform("sum").to_numpy()
        rows[["weight", "copies"]] *= (consensus.copies[at] / lines).clip(max=1)[:, None]
    totals = {"weight": "sum", "copies": "sum", "label": "max", "row": "first"}
    texts = rows[rated[records.group] & counts].groupby(["group", "text"], as_index=False).agg(totals)
    at, groups, weights, copies = (texts[name].to_numpy() for name in ("text", "group", "weight", "copies"))
    proba, truth = consensus.blind[at].astype(float), consensus.proba[at] * consensus.random[at, None]
    if is_given:
        truth = 1.0 * (texts["label"].to_numpy()[:, None] == np.arange(len(fitted.classes)))

    checked, cautions = truth.any(1), list[str]()
    n_checked = np.bincount(groups[checked], minlength=summary.n_groups)
    n_audited = np.where(n_checked, n_checked, estimate.n_audited)
    if checked.any():
        of_texts = consensus.was_chosen and not is_given  # label_next samples texts, and people sample rows
        checks = checked * (1.0 if of_texts else _expected_checks(copies, checked.sum()))
        away = proba[checked] - proba[checked].mean(0)
        slope = np.clip(np.sum(away * truth[checked]) / (np.square(away).sum() + 1e-9), 0, 1)
        for group in np.flatnonzero(n_checked):
            own = groups == group
            sample = checks[own], weights[own] / (1 if of_texts else copies[own])
            estimate.shares[group], drawn = draw_by_regression(
                slope * proba[own],
                truth[own],
                (copies[own], weights[own] / copies[own]),
                sample,
                len(estimate.draws),
                rng,
            )
            estimate.draws[:, group] = with_unanswered(drawn, consensus.unanswered * of_texts, rng)
        cautions += _sample_cautions(texts, proba, checked)
        if of_texts:
            cautions.append(
                f"label_next picked checks, so only its {checked.sum():,} random ones are the audit. Take "
                "further checks from it too, or pass a random sample of your own as audit=."
            )
    if not n_checked.all():
        cautions += estimate.cautions
    if not n_audited.all() and not (rated.all() and checked.any()):
        cautions.append(_unchecked_caution(consensus))
    return estimate._replace(n_audited=n_audited, cautions=cautions)


def _expected_checks(copies: np.ndarray, checked: int) -> np.ndarray:
    """How many of a text's rows a random sample of rows has, if it has any, and so many texts in all."""
    if checked == len(copies):
        return copies
    rate = brentq(lambda own: np.sum(1 - (1 - own) ** copies) - checked, 0, 1)
    return copies * rate / (1 - (1 - rate) ** copies)


def _sample_cautions(texts: pd.DataFrame, proba: np.ndarray, checked: np.ndarray) -> Iterator[str]:
    if checked.sum() < _FEWEST_CHECKS:
        yield f"Only {checked.sum()} texts were checked, so go by the intervals, and not by the estimates."
    signs = np.column_stack([proba.max(1), proba])
    if not checked.all() and mannwhitneyu(signs[checked], signs[~checked]).pvalue.min() < _UNLIKELY / len(
        signs.T
    ):
        yield (
            "The checked texts differ from the others in how they were rated, so they may be no random "
            "sample, and the shares may be off. Choose the checks at random, or with label_next."
        )
    if (heavy := ~checked & (texts["copies"] * checked.sum() > _HEAVY * texts["copies"].sum())).any():
        yield (
            f"The texts in rows {listing(texts['row'][heavy])} (counting from 0) are repeated so often that "
            "a wrong label would move the shares past their intervals. Check them."
        )


def _unchecked_caution(consensus: Consensus) -> str:
    if not consensus.checked.any():
        return (
            "No label is trusted, so these shares keep any bias that the raters have in common. Have a "
            "random sample checked, and name its rater as trusted."
        )
    advice = "Fit again with those too, with blank labels, or give them a group of their own."
    if consensus.digests is None:
        advice = f"This model knows them only as a whole, in the order of its fit. {WITHOUT_ROWS}"
    return f"Where some texts are not those of the fit, the shares use no rater's labels. {advice}"
