"""``corrbm predict``."""

from __future__ import annotations

import os
from typing import Annotated

from typer import Option

from . import options as shared
from .console import note

_STANDARD_OUTPUT = 1


def predict(
    model: shared.Model,
    file: shared.TextFile,
    out: shared.TableOut = None,
    text_column: shared.FittedTextColumn = None,
    sheet: shared.Sheet = None,
    runners_up: Annotated[int, Option(min=0, help="How many classes to give after the likeliest.")] = 2,
    level: Annotated[float, Option(help="The level of the conformal sets and the intervals.")] = 0.9,
    per_class: Annotated[
        bool, Option("--per-class", help="Make the conformal sets reach that level within each class.")
    ] = False,
    false_alarm_rate: Annotated[
        float | None, Option(help="Add the column novel, true for about this share of ordinary texts.")
    ] = None,
    error_rate: Annotated[
        float | None, Option(help="Add the column abstain, so that the other rows err about this often.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the column telling_words. It takes some 25 times as long.")
    ] = False,
    encoder: shared.MovedEncoder = None,
    device: shared.Device = None,
    precision: shared.Precision = None,
    cache: shared.Cache = None,
    separator: shared.Separator = None,
    excel: shared.ForExcel = False,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Add a model's predictions to each row of a file."""
    from .._tables import check_rows, read_chunks, write_chunks
    from .._utils.checks import require_level
    from .columns import column_of
    from .outputs import Output, csv_style
    from .reading import load_model
    from .result_columns import Results

    rates = shared.given(level=level, false_alarm_rate=false_alarm_rate, error_rate=error_rate)
    for name, rate in rates.items():
        require_level(f"--{name.replace('_', '-')}", rate)
    text_column = column_of("text", text_column, model, [file], sheet)
    chunks = read_chunks(file, text=text_column, sheet=sheet)
    output = Output.of_table(out, [file], overwrite)
    style, source = csv_style(out, separator, excel, file, text_column, sheet), file.expanduser()
    if out is None and source.is_file() and os.path.samestat(os.fstat(_STANDARD_OUTPUT), source.stat()):
        raise ValueError(f"Standard output goes to {file}, which is the input. Choose another name.")
    check_rows((chunk.frame for chunk in chunks), out)

    settings = shared.given(encoder=encoder, device=device, precision=precision, cache=cache)
    classifier = load_model(model, quiet, **settings)
    results = Results(
        classifier,
        runners_up,
        level,
        per_class,
        novel_above=None if false_alarm_rate is None else classifier.novelty_threshold(false_alarm_rate),
        abstain_below=None if error_rate is None else classifier.abstention_threshold(error_rate),
        explain=explain,
    )
    with output.writing() as path:
        write_chunks(results.added_to(read_chunks(file, text=text_column, sheet=sheet)), path, style=style)
    if out is not None:
        note(f"Wrote {out}.")
