"""Wording shared by errors, warnings and progress bars."""

import inspect
import warnings
from collections.abc import Iterable

import numpy as np
from tqdm import tqdm

UNTRUSTED_RATERS = (
    "No rater is trusted, so the scores are against every rater's labels, mistakes and all. A model of the "
    "true class then looks less accurate than it is, and too sure. Name a rater with trusted=."
)
#: How the warnings of a fit that Ctrl-C cut short begin.
INTERRUPTED = "Fine-tuning was interrupted"
_LIBRARIES = ("pyro_corrbm", "sklearn", "joblib")


def listing(items: Iterable[object], most: int = 10) -> str:
    """The first few items, and how many more there are."""
    values = [item.item() if isinstance(item, np.generic) else item for item in items]
    shown = ", ".join(map(repr, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"


def progress_bar(show: bool, task: str, total: int | None = None) -> tqdm:
    """A bar on standard error that appears only if the work turns out to be long."""
    return tqdm(desc=task, total=total, disable=not show, delay=2, leave=False)


def warn(message: str | Warning) -> None:
    """Warn at the user's own line, however deep in this package or scikit-learn the call was made."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class TruncationWarning(UserWarning):
    """It keeps the rows' positions, so that the command line can give their numbers in a file."""

    rows: np.ndarray


def warn_of_truncation(rows: np.ndarray, texts: int, limit: int) -> None:
    if len(rows):
        warning = TruncationWarning(
            f"{len(rows)} of {texts} texts were truncated to {limit} tokens. "
            f"They are in rows {listing(rows)} (counting from 0)."
        )
        warning.rows = rows
        warn(warning)
