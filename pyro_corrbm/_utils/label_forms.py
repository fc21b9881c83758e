"""The forms in which people write labels down, which files and Python's arguments have in common."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

_BETWEEN_ITEMS, _ALSO_IN_NAMES = ",;|#\t\n", "/+&"
_LISTS = (list, tuple, set, frozenset, np.ndarray)
_WRITTEN_LIST = re.compile(r"""\[.{0,5000}\]|\{\s*["']choices["'].{0,5000}\}""", re.DOTALL)
_MISSING_COMMA = re.compile(r"(?<=')\s+(?=')|(?<=\d)\s+(?=\d[\d\s]*\]$)")  # as NumPy prints a list
_NUMERAL = re.compile(r"[+-]?\d+(\.\d+)?")


class Answers(list[str]):
    """A row's labels as a file gave them. If it had a column for each, ``asked`` names those filled in."""

    def __init__(self, labels: Iterable[str] = (), asked: tuple[str, ...] | None = None) -> None:
        super().__init__(labels)
        self.asked = asked

    def among(self, classes: Collection[Any]) -> "Answers":
        """Without any other label."""
        asked = self.asked and tuple(name for name in self.asked if name in classes)
        return Answers((name for name in self if name in classes), asked)


def is_a_list(cell: Any) -> bool:
    return isinstance(cell, _LISTS) or (isinstance(cell, dict) and set(cell) == {"choices"})


def items_of(cell: Any) -> list[Any]:
    """The labels in a list, or in Label Studio's ``{"choices": [...]}``. Anything else is one label."""
    if isinstance(cell, dict) and set(cell) == {"choices"}:
        return items_of(cell["choices"])
    if not isinstance(cell, _LISTS):
        return [cell]
    return cell.ravel().tolist() if isinstance(cell, np.ndarray) else list(cell)


def written_list(text: str) -> list[Any] | None:
    """The same for a list that was saved as text, in JSON or as Python prints it; None for other text."""
    if _WRITTEN_LIST.fullmatch(text):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return items_of(ast.literal_eval(_MISSING_COMMA.sub(", ", text)))
    return None


def written_items(text: str) -> list[Any]:
    return [text] if (items := written_list(text)) is None else items


def joined_labels(labels: Iterable[Any], declared: Collection[Any] = ()) -> set[str]:
    """The labels that are several in one, such as "fees;card", but not "R&D" or "billing/other".

    A part shows that it is a label by standing alone, or both first and later in combinations. In a path
    or a pair of attributes, each part keeps its place.
    """
    names = {name for name in (*labels, *declared) if isinstance(name, str)}
    bare = {name: _unwrapped(name.casefold()) for name in names}
    alone = set(bare.values())
    joined = {name for name in names if len(written_items(name)) > 1}
    for mark in _BETWEEN_ITEMS + _ALSO_IN_NAMES:
        split = {name: [*filter(None, map(_unwrapped, bare[name].split(mark)))] for name in names}
        split = {name: parts for name, parts in split.items() if len(set(parts)) > 1}
        first, later = ({part for parts in split.values() for part in parts[at]} for at in np.s_[:1, 1:])
        uses = Counter(part for parts in set(map(tuple, split.values())) for part in set(parts))
        free = alone | (first & later)
        is_a_list = mark in _BETWEEN_ITEMS and not free.isdisjoint(uses)
        known = free | {part for part, count in uses.items() if count > 1 and is_a_list}
        joined |= {name for name, parts in split.items() if known.issuperset(parts)}
    return joined - set(declared)


def _unwrapped(name: str) -> str:
    """Without the brackets, quotes and last separator that programs put round a list. "(0, 5]" is none."""
    name = name.strip()
    return (name[1:-1] if name[:1] + name[-1:] in ("[]", "{}", "()") else name).strip(f" '\"{_BETWEEN_ITEMS}")


def are_flags(lists: Iterable[Collection[Any]]) -> bool:
    """Whether these say yes or no of each label, in words that would else be taken for the labels."""
    longer = [own for own in lists if len(own) > 1]
    repeating = sum(len(set(own)) < len(own) for own in longer)
    return len({item for own in longer for item in own}) <= 3 and repeating > max(1, len(longer) / 2)


def separator_of(joined: Iterable[str]) -> str:
    """The one that most of these joined labels have."""
    names = list(joined)
    return max(_BETWEEN_ITEMS + _ALSO_IN_NAMES, key=lambda mark: sum(mark in name for name in names))


def rows_of_several(table: np.ndarray) -> np.ndarray:
    """In a table of only 0 and 1, whether each row has several. In any other table, none has."""
    return (table.sum(1) > 1) & np.isin(table, (0, 1)).all()


def sums_to_100(table: np.ndarray) -> bool:
    """Whether all rows do, to within the rounding of whole percentages."""
    return len(table) > 0 and bool((abs(table.sum(1) - 100) <= np.minimum((table > 0).sum(1) / 2, 3)).all())


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Sorted, and by value if all are numerals."""
    names = sorted(labels)
    return sorted(names, key=float) if are_numerals(names) else names


def are_numerals(labels: Iterable[Any]) -> bool:
    return all(_NUMERAL.fullmatch(str(name)) for name in labels)
