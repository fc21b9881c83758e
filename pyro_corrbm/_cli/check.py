"""``corrbm check``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from . import options as shared
from .console import note


def check(
    files: shared.ProjectFiles,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A file for the list; by default CSV on standard output."),
    ] = None,
    count: Annotated[
        int | None, Option(min=1, help="How many rows; by default a tenth, or all that are likely wrong.")
    ] = None,
    classes: shared.ClassNames = None,
    descriptions: shared.Descriptions = None,
    taxonomy: shared.Taxonomy = None,
    text_column: shared.TextColumn = "text",
    label_column: shared.LabelColumn = None,
    sheet: shared.Sheet = None,
    seed: shared.Seed = 0,
    encoder: shared.EncoderName = None,
    prompt: shared.Prompt = None,
    device: shared.Device = None,
    precision: shared.Precision = None,
    cache: shared.Cache = None,
    separator: shared.Separator = None,
    excel: shared.ForExcel = False,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """List the rows whose labels are most likely to be wrong."""
    from .._tables import write_chunks
    from .._utils.messages import listing
    from .classes import Classes
    from .columns import require_label_column
    from .outputs import Output, csv_style
    from .project import read_project
    from .truncation import naming_truncated

    output = Output.of_table(out, files, overwrite)
    require_label_column(label_column, text_column, files, sheet)
    label_column = label_column or "label"
    style = csv_style(out, separator, excel, files[0], text_column, sheet)
    known = Classes.read(classes, descriptions, taxonomy)
    project = read_project(files, known, text_column, label_column, sheet, unlabelled=True)
    if (table := project.labelled).texts.empty:
        raise ValueError(
            f"No row has a label in a column named {label_column!r}, so there is nothing to check."
        )
    about_classes = known.with_rows(table)

    from .. import BeliefClassifier, Encoder

    reader = Encoder(
        **shared.given(name=encoder, prompt=prompt, device=device, precision=precision, cache=cache)
    )
    classifier = BeliefClassifier(encoder=reader, **about_classes, random_state=seed, progress=not quiet)
    with naming_truncated(table.texts.index):
        suspects = classifier.fit(table.texts, table.y, unlabelled=project.pool).suspect_labels()
    likely = int((suspects["probability_wrong"] > 0.5).sum())
    shown = suspects.head(count or max(likely, -(-len(suspects) // 10)))
    texts = table.texts.iloc[shown["row"]]
    places = project.places.loc[texts.index]
    shown = shown.assign(row=places["row"].to_numpy(), text=texts.to_numpy()).round(6)
    if len(files) > 1:
        shown.insert(0, "file", places["file"].map(str).to_numpy())
    with output.writing() as path:
        write_chunks([shown], path, style=style)
    note(f"Of {len(suspects):,} labels, {likely:,} may well be wrong. Listed {len(shown):,}.")
    sizes = table.texts.str.strip().groupby(table.y).nunique()
    if alone := sorted(set(sizes.index[sizes == 1]) - known.names):
        note(f"These labels may be misspelt, as each has only one text: {listing(alone)}.")
