"""Reading a command's files and model, and matching the files' labels to the model's classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from .._tables import name_rows, read_table

if TYPE_CHECKING:
    from .._estimators.text_classifier import TextClassifier

_LABELS_SHOWN = 10


def read_labelled(path: Path, text: str, label: str, sheet: str | None) -> pd.DataFrame:
    table = read_table(path, text=text, label=label, sheet=sheet)
    if table.empty:
        raise ValueError(f"{path} has a header but no rows.")
    return table[["text", "label"]]


def load_model(folder: Path, quiet: bool, **encoder_options: Any) -> TextClassifier:
    from .._estimators.loading import load

    classifier = load(folder, **encoder_options)
    if classifier.encoder is None:
        raise ValueError(f"The model in {folder} was fitted on vectors, so it cannot read texts.")
    return classifier.set_params(progress=not quiet)


def class_finder(classes: Iterable[Any]) -> Callable[[str], Any]:
    """From a label in a file, which is always text, to the class that it names; itself if there is none."""
    names = list(classes)
    if isinstance(names[0], str):
        return str
    # Either side may hold whole numbers as floats.
    by_spelling = {str(name).removesuffix(".0"): name for name in names}
    return lambda label: by_spelling.get(label.removesuffix(".0"), label)


def describe_labels(labels: pd.Series) -> str:
    """Such as "'cat' (rows 3, 8), 'dog' (row 5)"."""
    groups = [f"{label!r} ({name_rows(same.index)})" for label, same in labels.groupby(labels, sort=False)]
    more = f" and {len(groups) - _LABELS_SHOWN} more" if len(groups) > _LABELS_SHOWN else ""
    return ", ".join(groups[:_LABELS_SHOWN]) + more
