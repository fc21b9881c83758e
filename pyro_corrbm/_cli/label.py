"""``corrbm label``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from .._utils.paths import table_path
from . import options as shared
from .console import note, until_stopped

if TYPE_CHECKING:
    import pandas as pd

    from .._tables.source import Source
    from .files import Inputs
    from .project import Classes


def label(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...", parser=table_path, help="Texts to add, with any labels that they have."
        ),
    ] = None,
    *,
    project: Annotated[
        Path, Option(metavar="FILE", help="The project, a .corrbm file. It is made if it is new.")
    ],
    about_classes: shared.ClassOptions,
    several: Annotated[bool, Option("--several", help="A text may have several labels, or none.")] = False,
    find: Annotated[
        str | None, Option(metavar="CLASS", help="Screen for this class, until it is safe to stop.")
    ] = None,
    sought: Annotated[
        str | None, Option(metavar="TEXT", help="A description of what --find seeks, to start from.")
    ] = None,
    rater: Annotated[
        str, Option(metavar="NAME", help="Who labels, until the page is given another name.")
    ] = "",
    port: Annotated[
        int, Option(min=0, max=65535, help="If it is in use, the next free one is taken.")
    ] = 8765,
    reading: shared.InputOptions,
    columns: shared.Columns = None,
    label_column: shared.LabelColumn = None,
    label_separator: shared.LabelSeparator = None,
    label_columns: shared.LabelColumns = None,
    rater_column: Annotated[str, Option(metavar="NAME", help="Who gave the labels in the files.")] = "rater",
    prompt: shared.Prompt = None,
    run: shared.RunOptions,
) -> None:
    """Label or screen texts in a browser, with a model that learns as you go."""
    import pandas as pd

    from .. import LabellingProject
    from .._project_file import ProjectFile
    from .._tables.columns import look_of
    from .._tables.projects import SUFFIX
    from .._utils.label_forms import Answers, are_numerals, in_order, items_of
    from .files import Inputs
    from .project import Classes

    if project.suffix.lower() != SUFFIX:
        raise ValueError(f"End the name of --project in {SUFFIX}, by which the other commands know it.")
    if sought and find is None:
        raise ValueError("--sought describes the class that --find names, so it needs that option.")
    is_new = bool(files) and not ProjectFile(project).exists
    inputs = Inputs([*(files or ()), *([] if is_new else [project])], reading, None, columns)
    known, place = (
        Classes.read(about_classes, inputs),
        shared.LabelPlace(label_column, label_separator, label_columns),
    )
    tables = [
        _rows(file, inputs, place, rater_column, known, several)
        for file in inputs.files
        if file.path != project
    ]
    given = [own for table in tables for own in table["label"].dropna()]
    found = {name for own in given for name in items_of(own)}
    if are_numerals(found):  # a column of numbers with gaps is saved as 1.0
        found = set(map(look_of, found))
    classes = known.listed or in_order({*known.descriptions, *found} - known.parents)
    if find is not None and len(classes) < 2:
        classes = list(dict.fromkeys([find, *classes])) + ["exclude"] * ({*classes} <= {find})
    options = (
        shared.given(taxonomy=known.ancestors or None, text=inputs.layout.text) | inputs.classifier_options
    )
    if shared.given(**vars(run), prompt=prompt).keys() - {"quiet"}:  # only these wait for PyTorch
        options["encoder"] = run.new_classifier({"prompt": prompt}).encoder
    descriptions = {name: own for name, own in known.descriptions.items() if name not in known.parents}
    with LabellingProject(
        project,
        pd.DataFrame(columns=inputs.layout.names) if is_new else None,
        classes=classes,
        descriptions=descriptions | ({find: sought} if sought else {}),
        several=several or any(isinstance(own, Answers) for own in given),
        ordered=known.are_ordered,
        find=find,
        rater=rater,
        **options,
    ) as opened:
        if tables:
            read, new = sum(map(len, tables)), sum(map(opened.import_labels, tables))
            texts = opened.to_frame(unlabelled=True)["row"].nunique()
            note(f"Read {read:,} rows with {new:,} new labels. The project has {texts:,} texts.")
        with until_stopped():
            opened.serve(
                port, lambda address: echo(f"Open {address}\nCtrl-C ends this. Each label is saved at once.")
            )


def _rows(
    file: Source, inputs: Inputs, place: shared.LabelPlace, rater_column: str, known: Classes, several: bool
) -> pd.DataFrame:
    """The file's own columns under the layout's names, with a ``label`` and a ``rater`` or None."""
    from .._tables.columns import name_rows
    from .._tables.header import columns_named, find_column, header_with
    from .._tables.label_sets import Several, without_empty_lists
    from .._tables.reading import filled_rows, has_label_column, open_table, read_rows
    from .._utils.messages import warn
    from .labelled import comma_separated
    from .project import as_known_classes

    layout, label = inputs.layout, place.label_column or "label"
    if place.label_column:
        has_label_column([file], inputs.text, label, may_be_new=False)
    form = Several(
        place.label_separator, comma_separated(place.label_columns or ""), several or inputs.has_sets
    )
    rows = without_empty_lists(file, read_rows(file, layout, label, (), True, known.names, form))
    own = filled_rows(open_table(file, header_with(inputs.text)))
    if rows.empty:
        raise ValueError(f"{file} has a header but no texts.")
    if len(textless := own.index.difference(rows.index)):
        warn(f"{file} has no text in {name_rows(textless)}, which the project leaves out.")
    former = [
        str(name)
        for own in (inputs.project.classes.values() if inputs.project else ())
        for name in own.former_names
    ]
    as_known_classes(file, rows["label"].explode().dropna(), {*known.names, *former}, known, unlabelled=True)
    raters = (
        columns_named(own, rater_column)
        if rater_column == "rater"
        else [find_column(file, own.columns, rater_column)]
    )
    added = {"label": rows["label"], "rater": own[raters[0]] if raters else None}
    own = own.drop(
        columns=[found for name in (label, *form.columns, *raters) for found in columns_named(own, name)]
    )
    own = own.loc[rows.index].rename(
        columns={find_column(file, own.columns, name): name for name in layout.names}
    )
    # The reader has worked out how the file spells its numbers.
    read = {inputs.text: rows["text"]} if layout.is_plain else layout.unpacked(rows["text"])[layout.columns]
    return own.rename(columns={name: f"{name}_original" for name in added}).assign(**read, **added)
