"""Matching labels and taxonomies to a list of classes."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .._utils.label_forms import items_of, joined_labels, separator_of
from .._utils.messages import listing

Taxonomy: TypeAlias = Mapping[Any, Any] | pd.Series


def is_missing(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def as_pandas(values: Any) -> Any:
    """A table or column of Polars or Arrow as one of pandas. Anything else stays as it is."""
    foreign = type(values).__module__.startswith(("polars", "pyarrow")) and hasattr(values, "to_pandas")
    return values.to_pandas() if foreign else values


def label_list(name: str, labels: Any) -> list[Any]:
    """Plain Python values from a list, array, tensor or Series."""
    if isinstance(labels := as_pandas(labels), str | bytes):
        raise TypeError(f"{name} must be a list, not a single string. Wrap it in one: [{labels!r:.40}].")
    if isinstance(labels, Mapping | Set) or not isinstance(labels, Iterable):
        raise TypeError(f"{name} must be a list, array or Series; got {type(labels).__name__}.")
    if (dimensions := getattr(labels, "ndim", 1)) != 1:
        raise ValueError(f"{name} must have one dimension; got {dimensions}.")
    values = labels.tolist() if hasattr(labels, "tolist") else labels
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def single_labels(values: list[Any], rows: Any) -> list[Any]:
    """A list of one label is that label, and an empty list is none."""
    cells = [items_of(value) for value in values]
    if several := [row for row, items in zip(rows, cells, strict=True) if len(items) > 1]:
        raise ValueError(f"There are several labels in rows {listing(several)}, where each must have one.")
    return label_list("labels", [next(iter(items), None) for items in cells])


def refuse_joined(labels: pd.Series, declared: Collection[Any]) -> None:
    if len(joined := labels[labels.isin(joined_labels(labels.unique(), declared))]):
        raise ValueError(
            f"The labels {listing(joined.unique())} in rows {listing(joined.index)} look like several in "
            f"one. Split them into lists, as y.str.split({separator_of(joined)!r}) does. If these really are "
            "classes, list all with classes=, or else name them without that separator."
        )


def by_label(name: str, values: Any, what: str) -> dict[Any, Any]:
    """A dictionary from a mapping or Series that gives each label ``what``."""
    if not isinstance(values, Mapping | pd.Series):
        raise TypeError(
            f"{name} must be a mapping or Series from each label to {what}; got {type(values).__name__}."
        )
    if isinstance(values, pd.Series) and values.index.has_duplicates:
        raise ValueError(f"{name} repeats {listing(values.index[values.index.duplicated()].unique())}.")
    return dict(values.items())


def label_indices(labels: Iterable[Any], classes: Iterable[Any]) -> np.ndarray:
    """The position of each label in ``classes``.

    Errors name rows by a Series' own index, and otherwise by position from 0.
    """
    values, names = label_list("labels", labels), label_list("classes", classes)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"classes repeats {listing(repeated)}.")
    position = {name: i for i, name in enumerate(names)}
    rows = labels.index if isinstance(labels, pd.Series) else range(len(values))
    if not all(isinstance(value, Hashable) and value in position for value in values):
        values = single_labels(values, rows)
    indices = np.array([position.get(v, -1) if isinstance(v, Hashable) else -1 for v in values], np.int64)
    if unmatched := np.flatnonzero(indices < 0).tolist():
        refuse_joined(pd.Series([str(value) for value in values], rows), names)
        if missing := [rows[i] for i in unmatched if is_missing(values[i])]:
            raise ValueError(f"Labels are missing in rows {listing(missing)}.")
        distinct = {repr(values[i]): values[i] for i in unmatched}.values()
        raise ValueError(
            f"Unknown labels {listing(distinct)} in rows {listing(rows[i] for i in unmatched)}. "
            f"The classes are {listing(names)}."
        )
    return indices


def ancestor_paths(taxonomy: Taxonomy, classes: Iterable[Any]) -> list[tuple[Hashable, ...]]:
    """Each class's ancestors from the root down; empty for a class that is itself a root."""
    taxonomy = by_label("taxonomy", taxonomy, "its parent or its tuple of ancestors")
    names = label_list("classes", classes)
    if missing := [name for name in names if name not in taxonomy]:
        raise ValueError(
            f"Classes missing from the taxonomy: {listing(missing)}.{renumbering_advice(names, taxonomy)}"
        )
    return [_path(name, taxonomy[name]) for name in names]


def _path(label: Hashable, entry: Any) -> tuple[Hashable, ...]:
    nodes = label_list("ancestors", entry) if isinstance(entry, tuple | list | np.ndarray) else [entry]
    if not all(isinstance(node, Hashable) for node in nodes):
        raise TypeError(f"The taxonomy must give {label!r} a parent or a tuple of ancestors; got {entry!r}.")
    # A table of ancestors leaves blank cells on its shallower branches.
    return tuple(node for node in nodes if not is_missing(node))


def renumbering_advice(classes: Iterable[Any], named: Iterable[Any]) -> str:
    """For classes that are numbers, while what is known of them is keyed by strings."""
    if any(isinstance(label, str) for label in classes) or not any(isinstance(label, str) for label in named):
        return ""
    return (
        " The labels are numbers, as wrappers such as VotingClassifier make them. Key what you know of the "
        "classes by the same numbers, which are the labels' positions in np.unique(y), and fit the wrapper "
        "on those numbers."
    )
