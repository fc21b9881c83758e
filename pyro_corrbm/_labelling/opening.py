"""Making a project's file, or checking that one which exists fits the arguments."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._project_file import ProjectFile
from .._utils.checks import column_names
from .._utils.layout import Layout
from .._utils.messages import listing
from .entries import Names, Pile, with_classes

_KINDS = {"one": "one label a text", "several": "several labels a text", "ordered": "ordered classes"}
#: The encoder's options that say what it reads, with their defaults. The others depend on the machine.
KEPT_OF_ENCODER = {
    "name": "auto",
    "revision": None,
    "prompt": None,
    "max_length": None,
    "long_texts": "chunk",
}


def open_project(
    file: ProjectFile,
    texts: Any,
    classes: Any,
    descriptions: Any,
    kind: str | None,
    find: Any,
    options: Mapping[str, Any],
) -> None:
    text, columns = (list(column_names(name, options.get(name))) for name in Layout._fields)
    new = {"kind": kind or "one", "layout": Layout(text or ["text"], columns)}

    def checked(settings: Mapping[str, Any]) -> tuple[Pile | None, dict[int, Any], int | None]:
        wanted = with_classes(file.classes, classes, descriptions, settings["kind"] == "ordered")
        names, layout = Names(wanted), Layout(*settings["layout"])
        if find is not None and (names.key(find) is None or len(wanted) < 2):
            raise ValueError(f"find must be one of at least two classes; got {find!r} and {names.listed}.")
        if kind not in (None, settings["kind"]):
            raise ValueError(f"{file.path} is a project of {_KINDS[settings['kind']]}, and stays one.")
        if (text or layout.text, columns or layout.columns) != layout:
            raise ValueError(f"{file.path} reads the columns {listing(layout.names)}, and no others.")
        pile = None if texts is None else Pile.of(texts, layout)
        return pile, wanted, settings.get("find") if find is None else names.key(find)

    if not (is_new := not file.exists) or texts is None:
        with file.transaction():
            pile, wanted, sought = checked(file.settings)
    else:
        pile, wanted, sought = checked(new)  # before the file is made
    with file.transaction(write=True, new=new if is_new else None):
        if pile is not None and not np.array_equal(pile.add_to(file), np.arange(len(pile.texts))):
            raise ValueError(
                f"{file.path} has other texts, or these in another order, so its rows would not be their "
                "positions. Open it without texts, and call add_texts to add some."
            )
        kept = file.settings.get("encoder", {})
        settings = {"find": sought, "encoder": encoder_settings(options.get("encoder"), kept)}
        if (list(wanted.items()), *settings.values()) != (
            list(file.classes.items()),
            file.settings["find"],
            kept,
        ):
            file.set_classes(wanted, **settings)


def kind_of(several: bool, ordered: bool, options: Mapping[str, Any]) -> str | None:
    """None if nothing says. Options that no refit could take are refused now."""
    if options.keys() - {"text", "columns"}:
        from .. import BeliefClassifier, likelihoods

        classifier = BeliefClassifier(**options)
        if classifier.encoder is None or classifier.finetune:
            raise ValueError("A project refits often on its texts' embeddings, so it needs a frozen encoder.")
        if not getattr(classifier.prior, "description_weight", classifier.prior is None):
            raise ValueError("A project starts from its classes' names, which only a normal prior reads.")
        several |= isinstance(classifier.likelihood, likelihoods.MultiLabel)
        ordered |= isinstance(classifier.likelihood, likelihoods.Ordinal)
    if several and ordered:
        raise ValueError("Ordered classes need one label a text.")
    return "several" if several else "ordered" if ordered else None


def encoder_settings(given: Any, kept: dict[str, Any]) -> dict[str, Any]:
    """What the file is to keep. An Encoder without a name, as from --device alone, adjusts the kept one."""
    if given is None:
        return kept
    is_name = isinstance(given, str | os.PathLike)
    options = {"name": given} if is_name else {key: getattr(given, key) for key in KEPT_OF_ENCODER}
    options = {key: own for key, own in options.items() if own != KEPT_OF_ENCODER[key]}
    if "name" not in options:
        return {} if is_name else kept | options
    name = os.fspath(options["name"])
    return options | {"name": os.path.abspath(name) if os.path.isdir(name) else name}
