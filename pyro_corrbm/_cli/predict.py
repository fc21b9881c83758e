"""``corrbm predict``."""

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
    *,
    reading: shared.InputOptions,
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
    confidence: Annotated[
        float | None, Option(help="Keep the error rate with this probability, such as 0.9.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the column telling_words. It takes some 25 times as long.")
    ] = False,
    run: shared.RunOptions,
    writing: shared.OutputOptions,
) -> None:
    """Add a model's predictions to each row of a file."""
    from .._tables.writing import as_held
    from .files import Inputs, TableOutput

    shared.require_levels(
        level=level, false_alarm_rate=false_alarm_rate, error_rate=error_rate, confidence=confidence
    )
    if confidence is not None and error_rate is None:
        raise ValueError("--confidence is that of an error rate, so it needs --error-rate.")
    inputs, source = Inputs([file], reading, model), file.expanduser()
    chunks, output = inputs.chunks(), TableOutput(out, writing, inputs)
    if out is None and source.is_file() and os.path.samestat(os.fstat(_STANDARD_OUTPUT), source.stat()):
        raise ValueError(f"Standard output goes to {file}, which is the input. Choose another name.")
    rows = sum(map(len, as_held((frame for frame, _ in chunks), out)))  # which checks each of them

    from .results import Results

    classifier = run.load(model)
    novel_above = None if false_alarm_rate is None else classifier.novelty_threshold(false_alarm_rate)
    abstain_below = None if error_rate is None else classifier.abstention_threshold(error_rate, confidence)
    results = Results(classifier, runners_up, level, per_class, novel_above, abstain_below, explain)
    output.write(results.added_to(inputs.chunks(), rows))
    if abstain_below is not None:
        note(results.answered_in_words())
    if out is not None:
        note(f"Wrote {out}.")
