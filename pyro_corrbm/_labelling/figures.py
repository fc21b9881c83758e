"""What the page shows of a fit."""

from typing import Any

import numpy as np
import pandas as pd

from .. import Posterior
from .fitting import Fit

_FEWEST_FOR_OUTLOOK, _ENOUGH_FOR_OUTLOOK, _SUSPECTS = 10, 2000, 50
_DOUBTFUL = 0.2  # below a half, since with few labels a head learns part of each mistake


def figures(fit: Fit) -> dict[str, Any]:
    """A ``score`` needs a random sample. Its rows are no ``suspects``, or the model would sway its audit."""
    classifier, decisions = fit.snapshot.classifier, fit.snapshot.decisions
    found: dict[str, Any] = {"score": None, "suspects": []}
    if len(decisions) < _FEWEST_FOR_OUTLOOK:
        return found
    rest = np.flatnonzero(~np.isin(fit.rows, [own.row for own in decisions]))
    has_sample = classifier.rows_were_chosen_ or all(own.random for own in decisions)
    if has_sample and len(rest) and len(classifier.out_of_fold_.rows) >= _FEWEST_FOR_OUTLOOK:
        outlook = fit.posterior[np.random.default_rng(0).permutation(rest)[:_ENOUGH_FOR_OUTLOOK]].outlook()
        found["score"] = {"labels": len(decisions), **outlook.to_dict()}
    if len(classifier.out_of_fold_.rows):
        likely = classifier.suspect_labels().query(f"probability_wrong > {_DOUBTFUL}")["row"].unique()
        found["suspects"] = [decisions[at].id for at in likely if not decisions[at].random][:_SUSPECTS]
    return found


def predictions(posterior: Posterior, are_sets: bool) -> pd.DataFrame:
    """Under the names that ``corrbm predict`` gives them."""
    sets = posterior.label_sets()
    predicted = {"predicted_labels": sets} if are_sets else {"predicted_label": [own for [own] in sets]}
    return pd.DataFrame(predicted | {"probability": posterior.confidence.round(6)})
