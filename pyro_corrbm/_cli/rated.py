"""Files whose labels come from named raters: in a column beside the labels, or with a column each."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches

import pandas as pd

from .._tables import columns
from .._tables.cells import folded, unguarded
from .._tables.columns import describe_labels, look_of
from .._tables.header import columns_named, find_column, header_with
from .._tables.label_sets import MISSING
from .._tables.reading import filled_rows, has_column, open_table
from .._tables.source import Source
from .._utils.messages import listing
from .files import Inputs
from .labelled import Labelled, comma_separated, read_labelled
from .options import LabelOptions


def read_rated(
    inputs: Inputs, options: LabelOptions, classes: Collection[str], may_lack_checks: bool
) -> tuple[Labelled, pd.DataFrame]:
    """A row for each label, blank ones too, with its ``file``, its ``row`` and whether it is ``in_round``."""
    if options.rater_column and options.rater_columns:
        raise ValueError("Give --rater-column or --rater-columns, and not both.")
    if not (options.rater_column or options.rater_columns):
        raise ValueError("--trusted names some of the raters, so it needs --rater-column or --rater-columns.")
    if options.vote_columns or options.label_columns or options.label_separator:
        raise ValueError("With raters, each label is one class, so there can be no votes or lists of labels.")
    trusted, named = comma_separated(options.trusted or ""), comma_separated(options.rater_columns or "")
    named += [name for name in trusted if named and not columns_named(named, name)]
    header = open_table(inputs.first, header_with(inputs.text)).columns
    for name in named:
        if not has_column(inputs.files, name) and not (may_lack_checks and name in trusted):
            find_column(inputs.first, header, name)
    lines = pd.concat(_lines(file, inputs, options, named, classes) for file in inputs.files)
    lines["text"] = (
        lines["text"].groupby(lines["text"].map(unguarded).str.strip().to_numpy()).transform("first")
    )
    # A round repeats the other raters' labels of its texts.
    first = lines.groupby(["text", "rater", "label"], dropna=False)["file"].transform("first")
    lines = lines[(lines["file"] == first) | (lines["in_round"] & lines["label"].isna())]
    places = lines["row"].astype(str) + (" of " + lines["file"].map(str) if len(inputs.files) > 1 else "")
    lines.index = pd.Index(places + (" (" + lines["rater"] + ")" if named else ""))

    others = [*lines["rater"][lines["label"].notna()].unique(), *header]
    for name in set(map(folded, trusted)) - set(map(folded, others)):
        if close := get_close_matches(name, set(map(folded, others)), 1, 0.75):
            raise ValueError(f"--trusted names no rater: {name!r}. Is it {close[0]!r}?")
    spelt = {folded(name): name for name in lines["rater"]}
    if (unknown := [name for name in trusted if folded(name) not in spelt]) and not may_lack_checks:
        raise ValueError(
            f"--trusted names no rater: {listing(unknown)}. The raters are {listing(spelt.values())}."
        )
    trusted = [spelt[folded(name)] for name in trusted if name not in unknown]
    labels = _as_classes(
        lines["label"], classes or set(lines["label"][lines["rater"].isin(trusted)].dropna())
    )
    weights = lines["weight"].fillna(0) if options.weight_column else None
    labelled = Labelled(lines["text"], labels, weights, raters=lines["rater"], trusted=trusted)
    return labelled, lines[["file", "row", "in_round"]]


def _lines(
    file: Source, inputs: Inputs, options: LabelOptions, named: list[str], classes: Collection[str]
) -> pd.DataFrame:
    parts = []
    for name in named or [options.label_column or "label"]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* (repeats texts with|has labels that differ only in)")
            table = read_labelled(file, inputs.layout, replace(options, label_column=name), classes, True)
        if table.are_sets:
            raise ValueError(
                f"{file} has several labels in a cell of {name!r}. With raters, each must have one."
            )
        raters = name
        if not named:
            cells = filled_rows(open_table(file, header_with(inputs.text)))
            column = find_column(file, list(cells), str(options.rater_column))
            raters = columns.names(file, cells[column])[table.y.index]
            columns.require_filled(file, rater=raters[table.y.notna()])
        is_blank = table.y.map(folded).isin(MISSING) & ~table.y.isin(list(classes))
        own = {"text": table.texts, "label": table.y.mask(is_blank), "rater": raters, "weight": table.weights}
        parts.append(pd.DataFrame(own).assign(file=file.path, row=table.y.index, in_round=table.suggested))
    lines = pd.concat(parts).sort_index(kind="stable")
    # A blank needs no rater of its own.
    return lines.assign(rater=lines["rater"].replace("", None).ffill().bfill())


def _as_classes(labels: pd.Series, known: Collection[str]) -> pd.Series:
    """A language model may answer in another letter case. The commonest spelling stands for the others."""
    spelt = {look_of(name): name for name in [*labels.value_counts().index[::-1], *known]}
    labels = labels.map(lambda name: name if name in known else spelt[look_of(name)], "ignore").astype(object)
    if known and len(odd := labels[labels.notna() & ~labels.isin(list(known))]):
        raise ValueError(
            f"These answers are no class: {describe_labels(odd)}. The classes are {listing(sorted(known))}. "
            "If they are classes, list all with --classes. Otherwise empty those cells."
        )
    return labels
