"""A labelling project's files, joined: the rows that have labels, and the pool of those that do not."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from .._tables import as_written, look_of, name_rows, warn_of_look_alikes
from .classes import Classes
from .reading import Labelled, describe_labels, read_labelled

# What R, pandas, scikit-learn and people put where there is no label.
_PLACEHOLDERS = ("na", "n/a", "#n/a", "nan", "null", "none", "-1", "-", "?")


@dataclass(frozen=True)
class Project:
    """Rows are indexed by their number, or with several files by such as "7 of more.csv"."""

    labelled: Labelled
    pool: pd.Series  # different texts, none of which has a label in any file
    skipped: pd.Series  # for each of those, whether it was left blank in a round
    places: pd.DataFrame  # each row's ``file`` and ``row``


def read_project(
    paths: Sequence[Path],
    classes: Classes,
    text: str,
    label: str,
    sheet: str | None,
    weight: str | None = None,
    votes: str | None = None,
    *,
    unlabelled: bool,
) -> Project:
    """``sheet`` is the first file's. Without ``unlabelled``, every row must have a label."""
    sheets, spelt = dict.fromkeys(paths) | {paths[0]: sheet}, {*classes.names, *(classes.ancestors or ())}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has labels that differ only in")  # some are respelt first
        tables = {
            path: read_labelled(path, text, label, own, weight, votes, unlabelled).without_marks(spelt)
            for path, own in sheets.items()
        }
    # The longest file is the project's own. The others may have passed through a spreadsheet program.
    tables = dict(sorted(tables.items(), key=lambda item: -len(item[1].texts)))
    known, parts, in_rounds = set(classes.names), list[pd.DataFrame](), unlabelled or len(tables) > 1
    for path, table in tables.items():
        y = pd.DataFrame(table.y)
        if votes is None and (in_rounds or classes.listed):
            y["label"] = _as_classes(path, y["label"], known, classes, unlabelled)
            known |= set(y["label"].dropna())
        if votes is None:
            warn_of_look_alikes(path, "labels", y["label"].dropna())
        if parts and y.isna().all(axis=None):
            warnings.warn(f"{path} has no labels. Was it saved after they were filled in?", stacklevel=2)
        own = pd.DataFrame({"file": path, "row": y.index, "text": table.texts, "weight": table.weights})
        # A round is known by the column that suggest added, or else as a later file that is mostly labelled.
        own["in_round"] = table.suggested | (bool(parts) and y.notna().any(axis=1).mean() > 0.5)
        own = pd.concat({"own": own, "y": y}, axis=1)
        parts.append(own if len(tables) == 1 else own.rename(lambda row, path=path: f"{row} of {path}"))
    joined = pd.concat(parts)
    rows, y = joined["own"], joined["y"]

    texts, counted = rows["text"], y.notna().any(axis=1)
    if len(tables) > 1:
        texts = texts.groupby(texts.map(as_written).str.strip()).transform("first")
        first_file = rows["file"].groupby([texts, *(y[name] for name in y)]).transform("first")
        counted &= rows["file"] == first_file
        if votes is None:
            _warn_of_conflicts(texts[counted], y["label"][counted], rows["file"][counted])
    stripped = texts.str.strip()
    pool = texts[~stripped.isin(stripped[counted]) & ~stripped.duplicated()]
    weights = None if weight is None else rows["weight"][counted]
    labelled = Labelled(texts[counted], (y if votes else y["label"])[counted], weights)
    return Project(
        labelled, pool, stripped[pool.index].isin(stripped[rows["in_round"]]), rows[["file", "row"]]
    )


def _as_classes(
    path: Path, labels: pd.Series, known: Collection[str], classes: Classes, unlabelled: bool
) -> pd.Series:
    """Labels in the spelling of the known names, where they look like just one of those."""
    spellings = pd.Series(sorted(known), index=list(map(look_of, sorted(known))))
    spellings = spellings[~spellings.index.duplicated(keep=False)]
    respelt = {name: spellings.get(look_of(name), name) for name in labels.dropna().unique()}
    labels = labels.map(respelt).astype(object)
    new = labels[labels.notna() & ~labels.isin(known)]
    if unlabelled and len(odd := new[new.map(str.casefold).isin(_PLACEHOLDERS)]):
        raise ValueError(
            f"{path} has the labels {describe_labels(odd)}. If that means no label, empty those cells. "
            "If it is a class, list the classes with --classes."
        )
    if len(new) and classes.listed:
        raise ValueError(f"{path} has labels that are not in --classes: {describe_labels(new)}.")
    if len(new) and set(known) - classes.parents:
        warnings.warn(f"{path} brings new classes: {describe_labels(new)}.", stacklevel=2)
    return labels


def _warn_of_conflicts(texts: pd.Series, labels: pd.Series, files: pd.Series) -> None:
    mixed = (pd.concat([labels, files], axis=1).groupby(texts).transform("nunique") > 1).all(axis=1)
    if mixed.any():
        warnings.warn(
            "The files give the same texts different labels, and each counts as a vote. See "
            f"{name_rows(texts[mixed].sort_values(kind='stable').index)}.",
            stacklevel=2,
        )
