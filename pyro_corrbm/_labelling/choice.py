"""The worker's choice of texts, from the last fit and the decisions since."""

from typing import Any

import numpy as np
import pandas as pd

from .._project_file import Decision, ProjectFile
from .fitting import Fit
from .serving import CANDIDATES, follows_the_model

_KEYS = 9


def choice(file: ProjectFile, fit: Fit, count: int) -> dict[str, Any]:
    """At least ``count`` ``rows`` if there are so many, their ``likeliest`` classes, and what it has seen."""
    with file.transaction():  # which must be short, as it holds up the page's writes
        sought, standing, is_led = (
            file.settings["find"],
            list(file.standing.values()),
            follows_the_model(file),
        )
        seen = {"decisions": len(file.log), "texts": len(fit.rows), "count": count}
        places = pd.Index(fit.rows).get_indexer(file.first_copies[[own.row for own in standing]])
    is_open = ~np.isin(np.arange(len(fit.rows)), places)
    if not (is_led and is_open.any()):
        return seen | {"rows": [], "likeliest": []}
    classes, fitted = fit.snapshot.classes, {own.id for own in fit.snapshot.decisions}

    def is_new(own: Decision) -> bool:
        """A search has no audit to keep from its choice."""
        return sought is not None or not (own.random or own.id in fitted)

    # Finds go last, so that any rater's counts.
    in_order = sorted(zip(places.tolist(), standing, strict=True), key=lambda pair: sought in pair[1].classes)
    labels = ((place, file.label_of(own, classes)) for place, own in in_order if place >= 0 and is_new(own))
    labelled = {place: label for place, label in labels if label is not None}
    if sought is not None:
        skipped = int(np.sum(~is_open)) - len(labelled)
        batch = fit.posterior.label_next(
            count + skipped, "find", label=classes[sought].name, labelled=labelled
        )
        return seen | {"rows": fit.rows[batch["row"][is_open[batch["row"]]]].tolist(), "likeliest": []}
    candidates = np.random.default_rng(len(standing)).permutation(np.flatnonzero(is_open))
    some = np.append(np.array(list(labelled), int), candidates[: max(CANDIDATES, 4 * count)])
    # Its random rows are of these texts alone, so the project draws its own.
    batch = fit.posterior[some].label_next(2 * count, labelled=dict(enumerate(labelled.values())))
    chosen = some[batch["row"][~batch["random"]]]
    return seen | {"rows": fit.rows[chosen].tolist(), "likeliest": _likeliest(fit, chosen)}


def _likeliest(fit: Fit, chosen: np.ndarray) -> list[list[int]]:
    """For each text, the keys of its likeliest classes."""
    key_of = {own.name: key for key, own in fit.snapshot.classes.items()}
    keys = np.array([key_of[name] for name in fit.posterior.classes.tolist()])
    return keys[(-fit.posterior[chosen].mean).argsort(1)[:, :_KEYS]].tolist() if len(chosen) else []
