"""The inner nodes of a taxonomy, and the classes under them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._utils.messages import listing, warn
from .labels import Taxonomy, ancestor_paths

Path = tuple[Hashable, ...]


def parent_labels(labels: Sequence[Any], taxonomy: Taxonomy | None, declared: np.ndarray | None) -> list[Any]:
    """The labels that stand for one of the classes under them.

    A label with an entry of its own in the taxonomy is a class, unless the declared classes leave it out.
    """
    if taxonomy is None:
        return []
    ancestor_paths(taxonomy, [])  # checks its type
    entries = list(taxonomy.keys())
    paths = dict(zip(entries, ancestor_paths(taxonomy, entries), strict=True))
    inner = {node for path in paths.values() for node in path}
    candidates = [label for label in labels if label in inner]
    # Classes and parents may be numbered apart, so a number with an entry of its own is always a class.
    both = [label for label in candidates if isinstance(label, str) and label in paths]
    candidates = [label for label in candidates if label not in paths or label in both]
    if declared is not None:
        classes = set(declared.tolist())
        return [label for label in candidates if label not in classes]
    if both := [label for label in both if label not in paths[label]]:
        warn(
            f"The taxonomy has entries both for {listing(both)} and for classes under them, so these labels "
            'are taken as classes. To have them mean "one of its classes", remove their own entries and '
            "give each class all its ancestors (in a file, a column for each level), or leave them out of "
            "classes=."
        )
    return [label for label in candidates if label not in paths]


def nodes_above(paths: Sequence[Path]) -> dict[Path, list[int]]:
    """The positions of the classes under each inner node. A node is its whole path, as names may recur."""
    members: dict[Path, list[int]] = {}
    for position, path in enumerate(paths):
        for depth in range(1, len(path) + 1):
            members.setdefault(path[:depth], []).append(position)
    return members


def membership(parents: Sequence[Any], paths: Sequence[Path]) -> np.ndarray:
    """Which classes each parent label stands for, bool ``[parent, class]``."""
    nodes, members = nodes_above(paths), np.zeros((len(parents), len(paths)), bool)
    for row, parent in enumerate(parents):
        named = [node for node in nodes if node[-1] == parent and parent not in node[:-1]]
        if len(named) > 1:
            raise ValueError(f"The label {parent!r} names several nodes of the taxonomy: {listing(named)}.")
        if not named:
            raise ValueError(
                f"The label {parent!r} is a parent in the taxonomy, but no class under it has a row. Label "
                "some texts with those classes, or declare them with classes= and describe them."
            )
        members[row, nodes[named[0]]] = True
    return members
