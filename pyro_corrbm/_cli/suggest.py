"""``corrbm suggest``."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from . import options as shared

if TYPE_CHECKING:
    import pandas as pd

    from .._posterior.posterior import Posterior

_SMALLEST_BATCH, _LIKELIEST = 20, 3


def suggest(
    files: shared.ProjectFiles,
    out: Annotated[Path, Option(metavar="FILE", help="A new file for the rows. An xlsx has a drop-down.")],
    count: Annotated[
        int | None, Option(min=1, help="How many rows; by default one for each class, and at least 20.")
    ] = None,
    classes: shared.ClassNames = None,
    descriptions: shared.Descriptions = None,
    taxonomy: shared.Taxonomy = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use this saved model, and fit none.")
    ] = None,
    text_column: shared.FittedTextColumn = None,
    label_column: shared.FittedLabelColumn = None,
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
    """Write the rows most worth labelling next, and print the accuracy to expect."""
    import numpy as np

    from .._data.pool import sampled
    from .._tables import Question, write_chunks
    from .classes import Classes
    from .columns import column_of, require_label_column
    from .fit_summary import outlook_in_words
    from .outputs import Output, csv_style
    from .project import read_project
    from .reading import load_model
    from .truncation import naming_truncated

    output = Output.of_table(out, files, overwrite)
    if model and (
        odd := shared.given(classes=classes, descriptions=descriptions, taxonomy=taxonomy, prompt=prompt)
    ):
        raise ValueError(f"--{next(iter(odd))} does not go with --model, which has its own.")
    text_column = column_of("text", text_column, model, files, sheet)
    if len(files) > 1:  # in the first round, the option names the column to add
        require_label_column(label_column, text_column, files, sheet)
    label_column = column_of("label", label_column, model, files, sheet)
    style = csv_style(out, separator, excel, files[0], text_column, sheet)
    known = Classes.read(classes, descriptions, taxonomy)
    project = read_project(files, known, text_column, label_column, sheet, unlabelled=True)
    if project.pool.empty:
        raise ValueError("Every text has a label, so there is nothing to suggest.")
    if project.skipped.all():
        raise ValueError(
            "Every text has a label or was left blank in a round, so there is nothing to suggest."
        )
    table, read = project.labelled, sampled(np.arange(len(project.pool)), seed)
    pool, candidates = project.pool.iloc[read], np.flatnonzero(~project.skipped.iloc[read])
    about_classes = {} if model else known.with_rows(table)

    with TemporaryDirectory() as scratch:  # so that the pool is encoded only once
        settings = shared.given(device=device, precision=precision, cache=cache or scratch)
        if model:
            classifier = load_model(model, quiet, **settings, **shared.given(encoder=encoder))
        else:
            from .. import BeliefClassifier, Encoder

            reader = Encoder(**settings, **shared.given(name=encoder, prompt=prompt))
            classifier = BeliefClassifier(
                encoder=reader, **about_classes, random_state=seed, progress=not quiet
            )
            with naming_truncated(table.texts.index):
                classifier.fit(table.texts, table.y, unlabelled=pool)
        with naming_truncated(pool.index):
            posterior = classifier.posterior(pool)
    count = count or max(_SMALLEST_BATCH, len(posterior.classes))
    chosen = candidates[posterior[candidates].label_next(count)["row"]]
    if not len(chosen):
        raise ValueError(
            f"The model in {model} was fitted on all these texts, so there is nothing to suggest."
        )
    places = project.places.loc[pool.index[chosen]]
    rows, answers = _own_rows(places, text_column, label_column, {files[0]: sheet})
    rows = _with_likeliest(rows, places, posterior[chosen])
    with output.writing(replaceable=False) as path:
        write_chunks([rows], path, Question(answers, [str(name) for name in posterior.classes]), style)
    echo(f"{len(table.texts):,} rows have labels, and {len(project.pool):,} other texts have none.")
    if skipped := project.skipped.sum():
        echo(f"Of those, {skipped:,} were left blank in a round, and are not suggested again.")
    if model and (seen := classifier._fitted.n_rows) != len(table.texts):
        echo(f"The model in {model} was fitted on {seen:,} rows, and has learned nothing from any others.")
    echo(outlook_in_words(classifier, posterior))
    echo(f"Wrote {len(rows):,} rows to {out}. Fill in its column {answers!r}, and add it to the files.")


def _own_rows(
    places: pd.DataFrame, text: str, label: str, sheets: dict[Path, str | None]
) -> tuple[pd.DataFrame, str]:
    """Those rows as their files have them, and the name of their column for labels."""
    import pandas as pd

    from .._tables import columns_named, read_chunks

    parts, names = [], dict[str, str]()
    for path, wanted in places.groupby("file", sort=False)["row"]:
        chunks = read_chunks(path, text=text, sheet=sheets.get(path))
        own = pd.concat(frame[frame.index.isin(wanted)] for frame, _ in chunks).loc[wanted]
        # The files may spell these two differently.
        same = {
            found: names.setdefault(name, found)
            for name in (text, label)
            for found in columns_named(own, name)
        }
        parts.append(own.rename(columns=same).set_axis(wanted.index))
    if len(parts) > 1:
        parts = [part.loc[:, ~part.columns.duplicated()] for part in parts]
    rows, answers = pd.concat(parts).loc[places.index], names.get(label, label)
    rows[answers] = None
    return rows, answers


def _with_likeliest(rows: pd.DataFrame, places: pd.DataFrame, posterior: Posterior) -> pd.DataFrame:
    import pandas as pd

    from .result_columns import named_apart

    ranked = posterior.classes[(-posterior.mean).argsort(axis=1, kind="stable")[:, :_LIKELIEST]]
    added = pd.DataFrame(ranked, index=rows.index).rename(columns=lambda rank: f"likeliest_{rank + 1}")
    added["source_row"] = places["row"]
    if places["file"].nunique() > 1:
        added["source_file"] = places["file"].map(str)
    return pd.concat([rows, named_apart(added, rows.columns)], axis=1)
