"""Labels that were given elsewhere, matched to a project's rows."""

import os
from typing import Any

import numpy as np
import pandas as pd

from .._project_file import ProjectFile
from .._tables.cells import as_text, is_blank
from .._tables.columns import look_of
from .._tables.label_sets import without_empty_lists
from .._tables.projects import ADDED_COLUMNS
from .._tables.reading import read_table
from .._utils.hashing import digests_of
from .._utils.label_forms import in_order, items_of
from .._utils.messages import listing
from .entries import Names, Pile, class_name, with_classes


def import_labels(file: ProjectFile, table: Any, label: str, rater: str | None) -> int:
    layout, kind = file.layout, file.settings["kind"]
    if isinstance(path := table, str | os.PathLike):
        table = read_table(path, text=layout.text[0], label=label, unlabelled=True, classes=file.names)
        table = without_empty_lists(path, table).rename(columns={"text": layout.text[0]}).rename_axis(None)
        label = "label"
    if label not in table.columns:
        raise ValueError(f"The table has no column {label!r}. Its columns are {listing(table.columns)}.")
    labels, raters = table[label].tolist(), [*map(_rater, table.get(rater, [""] * len(table)))]
    is_own_export = {*ADDED_COLUMNS} <= {*table.columns}
    pile = Pile.of(
        table.drop(columns=[label, rater, *ADDED_COLUMNS * is_own_export], errors="ignore"), layout
    )
    with file.transaction(write=True):
        if not file.classes and kind != "ordered":
            found = {class_name(name) for own in labels if not is_blank(own) for name in items_of(own)}
            file.set_classes(with_classes({}, in_order(found), None, ordered=False))
        names = Names(file.classes)
        answers = [names.answer(own, kind == "several") for own in labels]
        rows = _stated_rows(file, pile, table["row"]) if is_own_export else None
        rows = _matched_rows(file, pile, raters) if rows is None else rows
        had = {(own.row, *own.classes, own.rater) for own in file.log if own.gives_label}
        given = zip(rows.tolist(), answers, raters, strict=True)
        new = [(row, own, by) for row, own, by in given if own and (row, *own.classes, by) not in had]
        file.decide(new, "import")
    return len(new)


def _rater(cell: Any) -> str:
    """A column of numbered raters with gaps holds floats."""
    return look_of(str(cell)) if isinstance(cell, float) and cell.is_integer() else as_text(cell).strip()


def _stated_rows(file: ProjectFile, pile: Pile, stated: pd.Series) -> np.ndarray | None:
    """They tell the copies of a text apart, unless they are another project's."""
    rows = pd.to_numeric(stated, errors="coerce")
    if not rows.isin(range(len(file.digests))).all():
        return None
    return rows.to_numpy(int) if (file.digests[rows.to_numpy(int)] == digests_of(pile.texts)).all() else None


def _matched_rows(file: ProjectFile, pile: Pile, raters: list[str]) -> np.ndarray:
    """Lines with one text and different raters are one row. New texts are added."""
    lines = pd.DataFrame({"text": pile.texts, "rater": raters})
    keys = lines.groupby(["text", lines.groupby(["text", "rater"]).cumcount()], sort=False).ngroup()
    first = np.flatnonzero(~keys.duplicated())
    return Pile([pile.texts[at] for at in first], pile.table.iloc[first]).add_to(file)[keys]
