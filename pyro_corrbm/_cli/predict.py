"""``corrbm predict``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options as shared
from .console import note

_STANDARD_OUTPUT = 1


def predict(
    model: shared.Model,
    file: Annotated[Path, Argument(metavar="FILE", help=f"The texts: {shared.FORMATS}.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A file in any of those formats; by default CSV on standard output."),
    ] = None,
    text_column: shared.TextColumn = "text",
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
    quiet: shared.Quiet = False,
) -> None:
    """Add a model's predictions to each row of a file."""
    from .._tables import check_output, read_chunks, write_chunks
    from .._utils.checks import require_level
    from .outputs import refuse_labelled
    from .reading import load_model
    from .result_columns import Results

    rates = shared.given(level=level, false_alarm_rate=false_alarm_rate, error_rate=error_rate)
    for name, rate in rates.items():
        require_level(f"--{name.replace('_', '-')}", rate)
    chunks = read_chunks(file, text=text_column, sheet=sheet)
    check_output(out, [file])
    refuse_labelled(out, text_column)
    if out is None and os.path.samestat(os.fstat(_STANDARD_OUTPUT), file.expanduser().stat()):
        raise ValueError(f"Standard output goes to {file}, which is the input. Choose another name.")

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
    write_chunks(results.added_to(chunks), out)
    if out is not None:
        note(f"Wrote {out}.")
