"""The shares among texts that raters have labelled, of which a random sample was checked."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from .._data.batch import UNAUDITED, Batch
from .._model.shares import draw_by_regression, with_unanswered
from .._training.consensus import Consensus
from .._training.result import WITHOUT_ROWS, FittedModel
from .class_shares import Estimate

_UNLIKELY = 0.002


def with_checks(
    fitted: FittedModel, batch: Batch, estimate: Estimate, rng: np.random.Generator
) -> Estimate | None:
    """For each group that has checks. None unless these are the rated texts, and some were checked."""
    consensus = fitted.consensus
    if consensus is None or (texts := consensus.locate(estimate.digests)) is None:
        return None
    truth = np.where(consensus.random[texts, None] & (texts >= 0)[:, None], consensus.proba[texts], 0)
    if (batch.audit != UNAUDITED).any() and not consensus.was_chosen:  # it takes the trusted labels' place
        truth = 1.0 * (batch.audit[:, None] == np.arange(len(fitted.classes)))
    proba, weights = (
        np.where((texts >= 0)[:, None], consensus.blind[texts], consensus.blind.mean(0)),
        batch.weights,
    )
    # A text counts once in its group, with the weight of all its copies, unless those are just its labels.
    rows = pd.DataFrame({"row": np.arange(len(batch)), "weight": weights})[weights > 0]
    by_text = rows.groupby([batch.group_of[rows.index], estimate.digests[rows.index]])
    rows = by_text.agg({"row": "first", "weight": "mean" if len(batch) == fitted.n_rows else "sum"})
    weights, rows = rows["weight"].to_numpy(), rows["row"].to_numpy()
    truth, proba, groups = truth[rows], proba[rows].astype(float), batch.group_of[rows]
    if not (checked := truth.any(1)).any():
        return None

    away = proba[checked] - proba[checked].mean(0)
    slope = np.clip(np.sum(away * truth[checked]) / (np.square(away).sum() + 1e-9), 0, 1)
    shares, draws, n_audited = (
        estimate.shares,
        estimate.draws,
        np.bincount(groups[checked], minlength=batch.n_groups),
    )
    for group in np.flatnonzero(n_audited):
        own = groups == group
        shares[group], drawn = draw_by_regression(
            slope * proba[own], truth[own], weights[own], len(draws), rng
        )
        draws[:, group] = with_unanswered(drawn, consensus.unanswered, rng)
    cautions = [*([] if n_audited.all() else estimate.cautions), *_choice_caution(proba, checked)]
    return Estimate(shares, draws, n_audited, cautions, estimate.digests)


def _choice_caution(proba: np.ndarray, checked: np.ndarray) -> Iterator[str]:
    signs = np.column_stack([proba.max(1), proba])
    if (
        not checked.all()
        and mannwhitneyu(signs[checked], signs[~checked]).pvalue.min() < _UNLIKELY / signs.shape[1]
    ):
        yield (
            "The checked texts differ from the others in how they were rated, so they may be no random "
            "sample, and the shares may be off. Choose the checks at random, or with label_next."
        )


def unchecked_caution(consensus: Consensus) -> str:
    if not consensus.checked.any():
        return (
            "No label is trusted, so these shares keep any bias that the raters have in common. Have a "
            "random sample checked, and name its rater as trusted."
        )
    advice = (
        "" if consensus.digests is not None else f" Pass the texts in the order of the fit. {WITHOUT_ROWS}"
    )
    return f"These shares use no rater's labels of these texts, as they are not the texts of the fit.{advice}"
