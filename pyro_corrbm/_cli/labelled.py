"""A file's labels, votes, weights and groups, and the classes that they name."""

import csv
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._tables import columns
from .._tables.cells import as_text, as_written, unguarded
from .._tables.columns import describe_labels, name_rows
from .._tables.header import find_column, header_with
from .._tables.label_sets import Several, from_cells, from_columns
from .._tables.reading import open_table, read_rows
from .._tables.source import Source
from .._utils.label_forms import Answers, rows_of_several, sums_to_100
from .._utils.layout import Layout
from .._utils.messages import listing, warn
from .options import LabelOptions


@dataclass(frozen=True)
class Labelled:
    """A file's rows, indexed by their numbers in it."""

    texts: pd.Series
    y: pd.Series | pd.DataFrame  # labels or lists of them, or votes with a column a class
    weights: pd.Series | None
    suggested: pd.Series | bool = False  # whether ``corrbm suggest`` wrote the row
    are_sets: bool = False  # whether a text may have several labels
    raters: pd.Series | None = None  # with these, a label may be missing
    trusted: list[str] | None = None

    @property
    def of_raters(self) -> dict[str, Any]:
        """The arguments of a fit."""
        return {"raters": self.raters, "trusted": self.trusted or None}

    @property
    def names(self) -> set[str]:
        """The labels that count."""
        if isinstance(self.y, pd.DataFrame):
            return set(self.y.columns)
        counted = self.y if self.weights is None else self.y[self.weights > 0]
        return (
            {name for own in counted for name in own.asked or own} if self.are_sets else set(counted.dropna())
        )

    def one_label_a_line(self) -> pd.DataFrame:
        """``text``, ``label`` and ``weight``. A row of votes gives a line for each class that got some."""
        if isinstance(self.y, pd.DataFrame):
            lines = self.y.melt(var_name="label", value_name="weight", ignore_index=False)
            lines = lines.sort_index(kind="stable")
        else:
            lines = pd.DataFrame({"label": self.y.explode().dropna(), "weight": 1.0})
        if self.weights is not None:
            lines["weight"] *= self.weights[lines.index].to_numpy()
        return lines.assign(text=self.texts[lines.index].to_numpy())[lines["weight"] > 0]


def comma_separated(listed: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([listed], skipinitialspace=True), [])]


def read_labelled(
    file: Source,
    layout: Layout,
    options: LabelOptions,
    classes: Collection[str],
    unlabelled: bool = False,
    **of_sets: bool,
) -> Labelled:
    """With ``unlabelled``, a row may have no label or votes, and its ``y`` is then missing."""
    votes, weight = options.vote_columns, options.weight_column
    voted = comma_separated(votes or "")
    if len(voted) < 2 and (votes is not None or options.votes_are):
        raise ValueError(f"--vote-columns needs at least two names, with commas between them; got {votes!r}.")
    several = Several(options.label_separator, comma_separated(options.label_columns or ""), **of_sets)
    if voted and several.is_stated:
        raise ValueError(
            "--vote-columns counts votes for one class, so it does not go with several labels a text."
        )
    numbers = [*voted, *([] if weight is None else [weight])]
    table = read_rows(
        file,
        layout,
        None if voted else options.label_column or "label",
        numbers,
        unlabelled,
        classes,
        several,
    )
    if table.empty:
        raise ValueError(f"{file} has a header but no rows.")
    columns.require_filled(file, text=table["text"])
    found = [find_column(file, table.columns.tolist(), name) for name in numbers]
    weights = None if weight is None else table[found.pop()]
    are_sets = several.is_stated or (not voted and any(isinstance(own, Answers) for own in table["label"]))
    if voted:
        y = _votes(file, table[found], options.votes_are, unlabelled)
    elif are_sets:
        y = table["label"].astype(object)
    else:  # predict writes -neg as '-neg, but a known name keeps its apostrophe
        y = table["label"].map(lambda name: name if name in classes else unguarded(name), "ignore")
    if weights is not None and len(given := weights[y.dropna().index]):
        if given.isna().any():
            raise ValueError(f"{file} has no weight in {name_rows(given.index[given.isna()])}.")
        if not given.any():
            raise ValueError(f"All weights in {file} are zero, so no row counts.")
    hints = table.filter(regex=r"(?i)^(corrbm\d*_)?likeliest_1$").astype(object).map(as_text)
    return Labelled(table["text"], y, weights, (hints != "").any(axis=1), are_sets)


def _votes(file: Source, cells: pd.DataFrame, meaning: str | None, unlabelled: bool) -> pd.DataFrame:
    counts = cells.fillna(0)  # people leave a count of 0 empty
    counts = counts[counts.any(axis=1)]
    if len(unvoted := cells.index.difference(counts.index)) and not unlabelled:
        raise ValueError(f"{file} has no votes in {name_rows(unvoted)}. Fill in or delete each such row.")
    if len(counts) > 3 and np.allclose(counts.iloc[-1], counts.iloc[:-1].sum()):
        raise ValueError(f"{file}, row {counts.index[-1]} holds the totals of the other rows. Delete it.")
    if meaning is None and (several := rows_of_several(counts.to_numpy())).any():
        raise ValueError(
            f"{file} has several labels in {name_rows(counts.index[several])}. To read them so, use "
            "--label-columns in place of --vote-columns. If these are counts of voters, pass "
            "--votes-are counts."
        )
    if meaning is None and sums_to_100(counts.to_numpy()):
        raise ValueError(
            f"Each row of {file} sums to 100. Pass --votes-are percentages, or --votes-are counts."
        )
    in_percent = meaning == "percentages" and counts.sum(axis=1).max() > 2  # a cell of 60% is 0.6 already
    return counts.reindex(cells.index).rename_axis(columns="counts") / (100 if in_percent else 1)


def check_calibration(path: object, held_out: Labelled, training: Labelled, known: set[str]) -> None:
    found = held_out.one_label_a_line()["label"]
    if len(unknown := found[~found.isin(known)]):
        raise ValueError(f"{path} has labels that are not in the training file: {describe_labels(unknown)}.")
    if len(repeats := held_out.texts.index[held_out.texts.str.strip().isin(training.texts.str.strip())]):
        warn(
            f"{path} repeats training texts in {name_rows(repeats)}. Unless new texts repeat them as often, "
            "the conformal sets will be too small."
        )


def class_finder(classes: list[Any]) -> Callable[[str], Any]:
    """From a label in a file, which is always text, to the class that it names; itself if there is none."""
    if isinstance(classes[0], str):
        by_field = {as_written(name): name for name in classes} | {name: name for name in classes}
        return lambda label: by_field.get(label, label)  # predict writes -neg as '-neg
    # Either side may hold whole numbers as floats.
    by_spelling = {str(name).removesuffix(".0"): name for name in classes}
    return lambda label: by_spelling.get(label.removesuffix(".0"), label)


def read_survey(
    file: Source,
    layout: Layout,
    chunks: Iterable[tuple[pd.DataFrame, list[str]]],
    names: dict[str, str],
    needed_groups: Iterable[str],
) -> pd.DataFrame:
    """For the rows with a text, by their numbers: the ``weight``, and any ``group`` and ``audit``."""
    text = layout.text[0]
    table = open_table(file, header_with(text))
    own = {
        role: find_column(file, table.columns, name, f" Name another with --{role.split()[0]}-column.")
        for role, name in {"text": text, **names}.items()
    }
    if len(set(own.values())) < len(own):
        raise ValueError(f"A column cannot serve twice; got {[text, *names.values()]}.")
    cells = pd.concat(
        frame[list(own.values())].set_axis(list(own), axis=1).assign(text=np.array([*map(bool, texts)], bool))
        for frame, texts in chunks
    )
    if not (has_text := cells.pop("text")).any():
        raise ValueError(f"{file} has a header but no texts.")
    without = cells[~has_text].astype(object)
    if len(textless := without.index[(without.map(as_text) != "").any(axis=1)]):
        warn(f"The shares leave out {name_rows(textless)}, with no text.")
    cells, weights = cells[has_text].copy(), 1.0
    if "weight" in cells:
        columns.require_filled(file, weight=columns.names(file, cells["weight"]))
        weights = columns.amounts(file, cells["weight"].rename(names["weight"]), table.delimiter == ";")
    if "group" in cells:
        cells["group"] = columns.names(file, cells["group"])
        columns.require_filled(file, group=cells["group"])
        columns.warn_of_look_alikes(file, "groups", groups := cells["group"].drop_duplicates())
        if absent := [name for name in needed_groups if name not in set(groups)]:
            raise ValueError(f"{file} has no group {absent[0]!r}. Its groups are {listing(groups)}.")
    return cells.assign(weight=weights)


def as_classes(sets: pd.Series, classes: list[Any]) -> pd.Series:
    """Lists of labels from a file, with the names of a model's own classes."""
    find = class_finder(classes)
    return sets.map(lambda own: Answers(map(find, own), own.asked and tuple(map(find, own.asked))), "ignore")


def audit_sets(
    file: Source, cells: pd.DataFrame, separator: str | None, classes: np.ndarray, in_one_cell: bool
) -> pd.Series:
    read = from_cells if in_one_cell else from_columns
    audit = as_classes(read(file, cells, separator, set(map(str, classes)), True), classes.tolist())
    _refuse_unknown(file, (written := audit.explode().dropna())[~written.isin(classes)], classes)
    return audit


def audit_labels(file: Source, cells: pd.Series, classes: np.ndarray) -> pd.Series:
    written = columns.labels(file, cells, set(map(str, classes))).astype(object)
    audit = written.map(class_finder(classes.tolist()))
    _refuse_unknown(file, written[(written != "") & ~audit.isin(classes)], classes)
    return audit


def _refuse_unknown(file: Source, unknown: pd.Series, classes: np.ndarray) -> None:
    if len(unknown):
        raise ValueError(
            f"{file} has audit labels that are no class: {describe_labels(unknown)}. "
            f"The model's classes are {listing(classes)}. Leave the cell empty in other rows."
        )
