"""A labelling project's classes, and its files joined: the rows that have labels, and the pool."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from .._tables.cells import as_written
from .._tables.classes import read_class_names, read_descriptions, read_taxonomy
from .._tables.columns import describe_labels, look_of, name_rows, refuse_joined, warn_of_look_alikes
from .._tables.reading import has_label_column
from .._tables.source import Source
from .._utils.label_forms import Answers, in_order
from .._utils.messages import listing, warn
from .files import Inputs
from .labelled import Labelled, comma_separated, read_labelled
from .options import ClassOptions, LabelOptions
from .rated import read_rated

# What R, pandas, scikit-learn and people put where there is no label.
_PLACEHOLDERS = ("na", "n/a", "#n/a", "nan", "null", "none", "-1", "-", "?")


@dataclass(frozen=True)
class Classes:
    listed: list[str]
    descriptions: dict[str, str]
    ancestors: dict[str, tuple[str, ...]]
    are_ordered: bool = False

    @classmethod
    def read(cls, options: ClassOptions, inputs: Inputs) -> Classes:
        names, listed, descriptions = [], options.classes, options.descriptions
        if listed is not None and "," in listed and not listed.endswith((".csv", ".xlsx")):
            names = list(filter(None, comma_separated(listed)))
        elif listed is not None:
            names = read_class_names(inputs.other(listed))
        if options.order is not None:
            order = list(filter(None, comma_separated(options.order)))
            if len(set(order)) < max(2, len(order)) or set(names or order) != set(order):
                raise ValueError(f"--order must name each class once, with commas between them; got {order}.")
            names = order
        described = read_descriptions(inputs.other(descriptions)) if descriptions else {}
        ancestors = read_taxonomy(inputs.other(options.taxonomy)) if options.taxonomy else {}
        are_ordered = options.order is not None
        if (project := inputs.project) is not None:
            own = {str(name): description for name, description, _ in project.classes.values()}
            names, are_ordered = names or list(own), are_ordered or project.settings["kind"] == "ordered"
            described = {name: own[name] for name in names if own.get(name)} | described
        known = cls(names, described, ancestors, are_ordered)
        if names and (odd := sorted(set(described) - set(names) - known.parents)):
            raise ValueError(f"{descriptions} describes labels that are not in --classes: {listing(odd)}.")
        return known

    @property
    def parents(self) -> set[str]:
        return {node for path in self.ancestors.values() for node in path}

    @property
    def names(self) -> set[str]:
        """All that is known to be a label before any row is read."""
        return {*self.listed, *self.descriptions, *self.parents}

    def with_rows(self, table: Labelled) -> dict[str, Any]:
        """The classifier's ``classes``, ``descriptions``, ``taxonomy`` and ``likelihood``."""
        names = {*table.names, *self.descriptions, *self.listed}
        if not names:
            raise ValueError(
                "No row has a label, so name the classes with --classes or --descriptions. If there are "
                "labels, name their column with --label-column."
            )
        classes = in_order(names - self.parents.difference(self.ancestors))
        if both := [name for name in classes if name in self.parents and name not in self.ancestors[name]]:
            warn(
                f"The taxonomy has rows both for {listing(both)} and for classes under them, so these are "
                'classes. To mean "one of its classes", give a column for each level, and no such rows.'
            )
        voted = table.names & set(classes) if table.y.ndim == 2 else set()
        if self.ancestors and (odd := sorted(voted - set(self.ancestors))):
            raise ValueError(
                f"These columns of votes are no class, as the taxonomy lacks them: {listing(odd)}."
            )
        if (
            len(table.texts)
            and not (table.are_sets or self.are_ordered)
            and (rowless := sorted(set(classes) - table.names))
        ):
            source = "descriptions" if set(rowless) <= set(self.descriptions) else "names or descriptions"
            warn(f"These classes have no rows, so their {source} alone define them: {listing(rowless)}.")

        from .. import likelihoods  # which imports PyTorch, and so comes after the checks

        if table.are_sets and self.are_ordered:
            raise ValueError("--order needs one label a text.")
        likelihood = likelihoods.Ordinal(self.listed) if self.are_ordered else "auto"
        return {
            "classes": classes,
            "descriptions": self.descriptions or None,
            "taxonomy": self.ancestors or None,
            "likelihood": likelihoods.MultiLabel() if table.are_sets else likelihood,
        }


@dataclass(frozen=True)
class Project:
    """Rows are indexed by their number, or with several files by such as "7 of more.csv"."""

    classes: Classes
    labelled: Labelled
    pool: pd.Series  # different texts, none of which has a label in any file
    skipped: pd.Series  # for each of those, whether it was left blank in a round
    places: pd.DataFrame  # each row's ``file`` and ``row``


def read_project(
    inputs: Inputs,
    options: LabelOptions,
    about_classes: ClassOptions,
    *,
    unlabelled: bool,
    first_round: bool = False,
    **of_sets: bool,
) -> Project:
    """Without ``unlabelled``, every row must have a label. A first round may name a column to add."""
    if options.has_raters:
        return _rated_project(inputs, options, Classes.read(about_classes, inputs), first_round)
    if inputs.project is not None:
        unlabelled, of_sets = True, of_sets | {"expected": inputs.has_sets}
    if unlabelled and not first_round:
        for name in comma_separated(options.label_columns or ""):
            has_label_column(inputs.files, inputs.text, name, may_be_new=False)
    if (unlabelled or options.vote_columns) and options.label_column:
        has_label_column(inputs.files, inputs.text, options.label_column, may_be_new=first_round)
    options = replace(options, label_column=inputs.column("label", options.label_column))
    classes = Classes.read(about_classes, inputs)
    declared = {*classes.names, *classes.ancestors, *map(str, inputs.fitted["classes"])}
    votes = options.vote_columns
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has labels that differ only in")  # some are respelt first
        read: Callable[..., Labelled] = partial(
            read_labelled, layout=inputs.layout, options=options, classes=declared, unlabelled=unlabelled
        )
        tables = {file: read(file, **of_sets) for file in inputs.files}
        if are_sets := any(table.are_sets for table in tables.values()):
            tables = {
                file: own if own.are_sets else read(file, expected=True) for file, own in tables.items()
            }
    # The longest file is the project's own. The others may have passed through a spreadsheet program.
    tables = dict(sorted(tables.items(), key=lambda item: -len(item[1].texts)))
    known, parts, in_rounds = set(classes.names), list[pd.DataFrame](), unlabelled or len(tables) > 1
    for file, table in tables.items():
        y = pd.DataFrame(table.y)
        if votes is None:
            each = y["label"].explode().dropna() if are_sets else y["label"]
            if in_rounds or classes.listed:
                spelt = as_known_classes(file, each, known, classes, unlabelled)
                y["label"] = _respelt(y["label"], dict(zip(each, spelt, strict=True))) if are_sets else spelt
                known |= set((each := spelt).dropna())
            warn_of_look_alikes(file, "labels", each.dropna())
        if parts and y.isna().all(axis=None):
            warn(f"{file} has no labels. Was it saved after they were filled in?")
        own = pd.DataFrame({"file": file.path, "row": y.index, "text": table.texts, "weight": table.weights})
        # A round is known by a column that suggest added, or else as earlier texts that are mostly labelled.
        own["in_round"] = table.suggested
        if parts and y.notna().any(axis=1).mean() > 0.5:
            earlier = pd.concat(part["own"]["text"] for part in parts)
            own["in_round"] |= _key(table.texts).isin(_key(earlier)).all()
        own = pd.concat({"own": own, "y": y}, axis=1)
        parts.append(own if len(tables) == 1 else own.rename(lambda row, file=file: f"{row} of {file}"))
    joined = pd.concat(parts)
    rows, y = joined["own"], joined["y"].rename_axis(columns="counts")

    texts, counted = rows["text"], y.notna().any(axis=1)
    if len(tables) > 1:
        texts = texts.groupby(_key(texts)).transform("first")
        alike = y.map(lambda own: "; ".join(sorted(own)), "ignore") if are_sets else y
        # A file that asks about further labels says something new of the same texts.
        asked = (
            texts + y["label"].map(lambda own: str(sorted(getattr(own, "asked", None) or ())))
            if are_sets
            else texts
        )
        first_file = rows["file"].groupby([asked, *(alike[name] for name in y)]).transform("first")
        counted &= rows["file"] == first_file
        if votes is None:
            each = y["label"][counted]
            refuse_joined("The project", each.explode().dropna() if are_sets else each, declared)
            _warn_of_conflicts(asked[counted], alike["label"][counted], rows["file"][counted])
    stripped = texts.str.strip()
    pool = texts[~stripped.isin(stripped[counted]) & ~stripped.duplicated()]
    weights = None if options.weight_column is None else rows["weight"][counted]
    labelled = Labelled(texts[counted], (y if votes else y["label"])[counted], weights, are_sets=are_sets)
    skipped = stripped[pool.index].isin(stripped[rows["in_round"]])
    return Project(classes, labelled, pool, skipped, rows[["file", "row"]])


def _rated_project(inputs: Inputs, options: LabelOptions, classes: Classes, first_round: bool) -> Project:
    """Its pool is the texts that no trusted rater has labelled."""
    table, places = read_rated(inputs, options, {*classes.listed, *classes.descriptions}, first_round)
    assert table.raters is not None
    texts, by_trusted = table.texts, table.raters.isin(table.trusted or ())
    pool = texts[~texts.isin(texts[by_trusted & table.y.notna()]) & ~texts.duplicated()]
    return Project(classes, table, pool, pool.isin(texts[places["in_round"] & by_trusted]), places)


def _respelt(sets: pd.Series, spellings: dict[str, str]) -> pd.Series:
    return sets.map(lambda own: Answers(map(spellings.__getitem__, own), own.asked), "ignore")


def _key(texts: pd.Series) -> pd.Series:
    """The same for a text and for its copy in a round."""
    return texts.map(lambda text: as_written(text).strip())


def as_known_classes(
    file: Source, labels: pd.Series, known: Collection[str], classes: Classes, unlabelled: bool
) -> pd.Series:
    """Labels in the spelling of the known names, where they look like just one of those."""
    spellings = pd.Series(sorted(known), index=list(map(look_of, sorted(known))))
    spellings = spellings[~spellings.index.duplicated(keep=False)]
    respelt = {name: spellings.get(look_of(name), name) for name in labels.dropna().unique()}
    labels = labels.map(respelt).astype(object)
    new = labels[labels.notna() & ~labels.isin(known)]
    if unlabelled and len(odd := new[new.map(str.casefold).isin(_PLACEHOLDERS)]):
        raise ValueError(
            f"{file} has the labels {describe_labels(odd)}. If that means no label, empty those cells. "
            "If it is a class, list the classes with --classes."
        )
    if len(new) and classes.listed:
        option = "--order" if classes.are_ordered else "--classes"
        raise ValueError(f"{file} has labels that are not in {option}: {describe_labels(new)}.")
    if len(new) and set(known) - classes.parents:
        warn(f"{file} brings new classes: {describe_labels(new)}.")
    return labels


def _warn_of_conflicts(texts: pd.Series, labels: pd.Series, files: pd.Series) -> None:
    mixed = (pd.concat([labels, files], axis=1).groupby(texts).transform("nunique") > 1).all(axis=1)
    if mixed.any():
        warn(
            "The files give the same texts different labels, and each counts as a vote. See "
            f"{name_rows(texts[mixed].sort_values(kind='stable').index)}."
        )
