"""Texts and classes as a user gives them, checked and matched to those that a project has."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._project_file import Answer, Class, Label, ProjectFile
from .._tables.cells import as_json, is_blank
from .._tables.columns import look_of
from .._tables.projects import ADDED_COLUMNS
from .._utils.checks import MOST_PAIRED_CLASSES
from .._utils.hashing import digests_of
from .._utils.label_forms import items_of
from .._utils.layout import Layout
from .._utils.messages import listing

MOST_TEXTS = 500_000


class Pile(NamedTuple):
    texts: list[str]  # as the layout packs them
    table: pd.DataFrame

    @classmethod
    def of(cls, texts: Any, layout: Layout) -> "Pile":
        if isinstance(texts, str | Mapping | set) or not isinstance(texts, Iterable):
            raise TypeError(f"texts must be a list, a Series or a DataFrame; got {texts!r:.60}.")
        if hasattr(texts, "columns"):
            table = texts if isinstance(texts, pd.DataFrame) else texts.to_pandas()  # type: ignore[attr-defined]
            if any(table.index.names) and table.index.name not in ("row", *table.columns):
                table = table.reset_index(allow_duplicates=True)
        else:
            table = pd.DataFrame({layout.text[0]: pd.Series(list(texts), dtype=object)})
        _require_few(len(table))
        if odd := [name for name in layout.names if list(table.columns).count(name) != 1]:
            raise ValueError(
                f"The texts need one column each named {listing(odd)}; got {listing(table.columns)}."
            )
        packed = table[layout.text[0]] if layout.is_plain else layout.packed(table)
        if bad := [row for row, text in enumerate(packed) if not isinstance(text, str) or is_blank(text)]:
            raise ValueError(f"Missing or empty texts in rows {listing(bad)} (counting from 0).")
        names: list[str] = []
        for name in map(str, table.columns):
            while name.strip().casefold() in ADDED_COLUMNS or name in names:
                name += "_original"
            names.append(name)
        return cls(list(map(_storable, packed)), table.set_axis(names, axis=1))

    def rows_in(self, file: ProjectFile) -> np.ndarray:
        """The row that each has or would get. A text's second copy here is its second copy there."""
        own, given = (
            pd.MultiIndex.from_arrays([digests, pd.Series(digests).groupby(digests).cumcount()])
            for digests in (file.digests, digests_of(self.texts))
        )
        rows = own.get_indexer(given)
        return np.where(rows < 0, len(own) + np.cumsum(rows < 0) - 1, rows)

    def add_to(self, file: ProjectFile) -> np.ndarray:
        with file.transaction(write=True):
            if len(new := np.flatnonzero((rows := self.rows_in(file)) >= len(file.digests))):
                _require_few(len(file.digests) + len(new))
                names, lines = self.table.columns.tolist(), self.table.iloc[new].itertuples(index=False)
                cells = (_storable(as_json(dict(zip(names, own, strict=True)))) for own in lines)
                file.add_texts([self.texts[at] for at in new], cells, names)
            return rows


def _require_few(texts: int) -> None:
    if texts > MOST_TEXTS:
        raise ValueError(f"A project holds at most {MOST_TEXTS:,} texts; got {texts:,}. Label a random part.")


def _storable(text: str) -> str:
    """Half an emoji, which no file can hold, becomes a question mark."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def class_name(name: Any) -> Label:
    if isinstance(name, Real) and float(name).is_integer():
        return int(name)  # type: ignore[call-overload]
    if not isinstance(name, str) or not look_of(name):
        raise ValueError(f"A class's name must be a word or a whole number; got {name!r:.60}.")
    return _storable(str(name).strip())


class Names:
    """Finds a class by its name or an earlier one, in any letter case and spacing."""

    def __init__(self, classes: Mapping[int, Class]) -> None:
        former = {name: key for key, own in classes.items() for name in own.former_names}
        self.exact = former | {own.name: key for key, own in classes.items()}
        self.alike = {look_of(str(name)): key for name, key in self.exact.items()}
        self.all, self.listed = sorted(classes), listing(own.name for own in classes.values())

    def key(self, name: Any) -> int | None:
        name = class_name(name)
        return self.exact[name] if name in self.exact else self.alike.get(look_of(str(name)))

    def answer(self, label: Any, several: bool) -> Answer | None:
        """None for no label. With one label a text, an empty list is none too."""
        names = [] if is_blank(label) else items_of(label)
        if not names and (not several or is_blank(label)):
            return None
        if len(keys := self._keys(names)) > 1 and not several:
            raise ValueError(f"This project gives a text one label, but one has {listing(names)}.")
        asked = self._keys(label.asked) if getattr(label, "asked", None) else self.all
        return Answer(keys, asked if several else [])

    def _keys(self, names: Iterable[Any]) -> list[int]:
        keys = {name: self.key(name) for name in map(class_name, names)}
        if unknown := [name for name, key in keys.items() if key is None]:
            raise ValueError(f"Unknown label {listing(unknown)}. The project's classes are {self.listed}.")
        return sorted({key for key in keys.values() if key is not None})


def with_classes(
    known: Mapping[int, Class], given: Any, descriptions: Any, ordered: bool
) -> dict[int, Class]:
    """Those that are known, and the new ones. A scale must be given whole, since that places them."""
    if isinstance(given, str):
        raise TypeError(f"classes must be a list of names; got the single string {given!r:.60}.")
    described = {} if descriptions is None else dict(descriptions)
    given = list(map(class_name, (described if not known else ()) if given is None else given))
    classes, old = dict(known), Names(known)
    if len({look_of(str(name)) for name in given}) < len(given):
        raise ValueError(
            f"classes has a name twice, or two that differ only in case or spacing: {listing(given)}."
        )
    keys = []
    for name in given:
        keys.append(len(classes) if (key := old.key(name)) is None else key)
        classes.setdefault(keys[-1], Class(name))
    if ordered:
        kept = [key for key in keys if key in known]
        if kept != [key for key in known if key in kept or len(classes) > len(known)]:
            raise ValueError(
                f"Give the whole scale, with any new classes in their places among {old.listed}."
            )
        classes = {key: classes[key] for key in (keys if len(classes) > len(known) else known)}
    names = Names(classes)
    for name, description in described.items():
        if (key := names.key(name)) is None or not isinstance(description, str):
            raise ValueError(f"descriptions must give a text for some of {names.listed}; it has {name!r}.")
        classes[key] = classes[key]._replace(description=_storable(description.strip()))
    return checked(classes)


def renamed(known: Mapping[int, Class], old: Any, new: Any) -> dict[int, Class]:
    names, new = Names(known), class_name(new)
    if (key := names.key(old)) is None:
        raise ValueError(f"There is no class {old!r}. The project's classes are {names.listed}.")
    if (taken := names.key(new)) not in (None, key):
        raise ValueError(f"{new!r} is, or once was, the name of the class {known[taken].name!r}.")  # type: ignore[index]
    own = known[key]
    return checked({**known, key: Class(new, own.description, [*own.former_names, own.name])})


def checked(classes: dict[int, Class]) -> dict[int, Class]:
    if len(classes) > MOST_PAIRED_CLASSES:
        raise ValueError(f"A project has at most {MOST_PAIRED_CLASSES:,} classes; got {len(classes):,}.")
    if len({type(own.name) for own in classes.values()}) > 1:
        raise ValueError("The names of the classes must be all strings or all whole numbers.")
    return classes
