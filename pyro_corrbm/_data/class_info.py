"""The classes of a fit, with their taxonomy and descriptions put in the same order."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from .._utils.checks import MOST_PAIRED_CLASSES
from .._utils.label_forms import in_order
from .._utils.messages import listing, warn
from .annotations import Annotations
from .inputs import as_labels, as_vectors
from .label_sets import LabelSets
from .labels import Taxonomy, ancestor_paths, by_label, label_indices, renumbering_advice
from .taxonomy import membership, parent_labels

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class ClassInfo:
    classes: np.ndarray
    paths: list[tuple[Hashable, ...]] | None
    descriptions: list[str] | Tensor | None
    parents: tuple[Any, ...] = ()  # inner nodes of the taxonomy that were used as labels
    #: Bool ``[class]``: those described by their label's own words, if a class without rows is among them.
    by_name_alone: np.ndarray | None = None
    are_exclusive: bool = True

    @classmethod
    def of_fitted(cls, classes: np.ndarray, taxonomy: Taxonomy | None, labels: np.ndarray) -> ClassInfo:
        """For further labels of a fitted model's classes."""
        paths = None if taxonomy is None else ancestor_paths(taxonomy, classes)
        inner = {node for path in paths or [] for node in path} - set(classes.tolist())
        return cls(classes, paths, None, tuple(label for label in labels.tolist() if label in inner))

    @property
    def nodes(self) -> list[Any]:
        """All that a label may be: the classes, and then the parents."""
        return [*self.classes.tolist(), *self.parents]

    @property
    def members(self) -> np.ndarray:
        """The classes that each parent stands for, bool ``[parent, class]``."""
        return membership(self.parents, self.paths or [()] * len(self.classes))

    @property
    def sources(self) -> list[str]:
        """What a prior can build P0 from."""
        optional = {"taxonomy": self.paths, "descriptions": self.descriptions}
        given = [name for name, value in optional.items() if value is not None]
        return ["centroids", *given, *["cooccurrence"] * (not self.are_exclusive)]


def checked_class_info(
    annotations: Annotations,
    declared: Any,
    taxonomy: Any,
    descriptions: Any,
    dimension: int | None,
    has_pool: bool = False,
) -> ClassInfo:
    """Check and order what is known. ``dimension`` is that of the user's vectors, or None for texts."""
    labels, declared = annotations.names, declared if annotations.scale is None else annotations.scale
    if not len(labels) and declared is None:
        raise ValueError(
            "With no labels, the classes must be named, as in BeliefClassifier(classes=...). The baselines "
            "learn from labelled rows alone."
        )
    listed = None if declared is None else as_labels(declared, what="classes")
    # scikit-learn's scorers assume np.unique's order, so "10" follows "2" only where it was declared so.
    if annotations.scale is None and listed is not None and listed.tolist() != in_order(set(listed.tolist())):
        listed = np.unique(listed)
    parents = parent_labels(labels.tolist(), taxonomy, listed)
    given = {} if descriptions is None else by_label("descriptions", descriptions, "its description")
    in_taxonomy = () if taxonomy is None else taxonomy.keys()
    annotations.refuse_joined({*(() if listed is None else listed), *parents, *given, *in_taxonomy})
    present = labels[[label not in parents for label in labels.tolist()]]
    classes = present if listed is None else listed
    annotations.refuse_columns_outside({*classes.tolist(), *parents}, "classes=")
    if taxonomy is not None:
        annotations.refuse_columns_outside({*taxonomy.keys(), *parents}, "the taxonomy")
    if parents and len(present) < 2:
        raise ValueError(
            f"The labels {listing(parents)} are parents in the taxonomy, which leaves rows of fewer than two "
            "classes. Label some texts with the classes themselves."
        )
    if undeclared := sorted(set(present.tolist()) - set(classes.tolist())):
        raise ValueError(
            f"Labels missing from classes=: {listing(undeclared)}.{renumbering_advice(present, classes)}"
        )
    if len(present) < 2 and not (has_pool and len(classes) > 1):
        only = (
            f"The rows have only one class, {listing(present)}" if len(present) else "classes= has one class"
        )
        raise ValueError(f"{only}; at least two are needed.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"There are {len(classes):,} classes; the limit is {MAX_CLASSES:,}. Is that the label column?"
        )
    if len(present) > max(MOST_PAIRED_CLASSES, annotations.n_rows / 2):
        raise ValueError(
            f"There are {len(present):,} classes in {annotations.n_rows:,} rows. Is that the label column? "
            f"Past {MOST_PAIRED_CLASSES:,} classes, a fit needs two rows a class on average."
        )

    _warn_of_unused(given, names := classes.tolist())
    rowless, named = set(names) - set(present.tolist()), dimension is None and isinstance(names[0], str)
    if (undescribed := sorted(rowless - set(given))) and not (named or has_pool):
        raise ValueError(f"Classes with no rows need a description: {listing(undescribed)}.")
    described = _sentences(names, given) if dimension is None else _vectors(names, given, dimension)
    paths = None if taxonomy is None else ancestor_paths(taxonomy, names)
    by_name_alone = np.array([label not in given for label in names]) if undescribed else None
    return ClassInfo(classes, paths, described, tuple(parents), by_name_alone)


def checked_label_info(
    sets: LabelSets, declared: Any, taxonomy: Any, descriptions: Any, dimension: int | None
) -> ClassInfo:
    """Likewise for several labels a text. They keep the order of ``declared``, or of a table's columns."""
    if declared is not None:
        classes = as_labels(declared, what="classes")
        label_indices([], classes)  # which refuses repeats
    else:
        classes = np.arange(sets.table.shape[1]) if sets.names is None else sets.names
    if not 2 <= len(classes) <= MOST_PAIRED_CLASSES:
        raise ValueError(
            f"Several labels a text need from 2 to {MOST_PAIRED_CLASSES:,} labels in all; got "
            f"{len(classes):,}. Name those that no text has yet with classes=."
        )
    names = classes.tolist()
    given = {} if descriptions is None else by_label("descriptions", descriptions, "its description")
    _warn_of_unused(given, names)
    described = _sentences(names, given) if dimension is None else _vectors(names, given, dimension)
    paths = None if taxonomy is None else ancestor_paths(taxonomy, names)
    return ClassInfo(classes, paths, described, are_exclusive=False)


def _warn_of_unused(given: dict[Any, Any], names: list[Any]) -> None:
    if unused := [label for label in given if label not in names]:
        warn(
            f"These labels are described but have no rows, so they are left out: {listing(unused)}. "
            f"To predict them, declare all classes with classes=.{renumbering_advice(names, given)}"
        )


def _sentences(classes: list[Any], given: dict[Any, Any]) -> list[str] | None:
    if not given and not isinstance(classes[0], str):
        return None
    sentences = [given.get(label, _words(str(label))) for label in classes]
    if bad := [
        c for c, text in zip(classes, sentences, strict=True) if not (isinstance(text, str) and text.strip())
    ]:
        raise ValueError(f"The descriptions of these classes are empty or not text: {listing(bad)}.")
    return sentences


def _words(label: str) -> str:
    """card_arrival and cardArrival both give "card arrival", letter case aside."""
    return re.sub(r"[_./-]+|(?<=[a-z])(?=[A-Z])", " ", label).strip() or label


def _vectors(classes: list[Any], given: dict[Any, Any], dimension: int) -> Tensor | None:
    if not given:
        return None
    if any(isinstance(value, str) for value in given.values()):
        raise ValueError("With encoder=None, give each description as a vector from the same encoder as X.")
    if missing := [label for label in classes if label not in given]:
        raise ValueError(
            f"Classes missing from the descriptions: {listing(missing)}.{renumbering_advice(classes, given)}"
        )
    vectors = [np.asarray(given[label], dtype=float) for label in classes]
    valid = [vector.shape == (dimension,) and np.isfinite(vector).all() for vector in vectors]
    if bad := [label for label, ok in zip(classes, valid, strict=True) if not ok]:
        raise ValueError(
            f"The descriptions of these classes are not {dimension} finite numbers: {listing(bad)}."
        )
    return as_vectors(vectors)
