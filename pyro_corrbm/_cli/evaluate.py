"""``corrbm evaluate``."""

from __future__ import annotations

import json
import math
import warnings
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from . import options as shared
from .console import note


def evaluate(
    model: shared.Model,
    file: shared.LabelledFile,
    as_json: Annotated[bool, Option("--json", help="Print the metrics as one JSON object.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")] = None,
    text_column: shared.FittedTextColumn = None,
    label_column: shared.FittedLabelColumn = None,
    weight_column: shared.WeightColumn = None,
    vote_columns: shared.VoteColumns = None,
    sheet: shared.Sheet = None,
    skip_unknown_labels: Annotated[
        bool, Option("--skip-unknown-labels", help="Leave out rows whose label the model never saw.")
    ] = False,
    similarity: Annotated[
        Path | None,
        Option(metavar="FILE", help="Score ranking against this matrix, not the model's taxonomy."),
    ] = None,
    level: Annotated[
        float, Option(help="The level of the conformal sets, and of intervals for votes.")
    ] = 0.9,
    encoder: shared.MovedEncoder = None,
    device: shared.Device = None,
    precision: shared.Precision = None,
    cache: shared.Cache = None,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Score a model on labelled texts that it has not trained on."""
    from .._tables import read_similarity, unguarded
    from .._utils.checks import require_level
    from .._utils.messages import listing
    from .columns import column_of
    from .outputs import Output
    from .reading import class_finder, describe_labels, load_model, read_labelled
    from .truncation import naming_truncated

    require_level("--level", level)
    weighted = weight_column is not None or vote_columns is not None
    if weighted and report is not None:
        raise ValueError(
            "The report counts each text once, with one label, so it cannot take weights or votes."
        )
    text_column = column_of("text", text_column, model, [file], sheet)
    label_column = column_of("label", label_column, model, [file], sheet)
    labelled = read_labelled(file, text_column, label_column, sheet, weight_column, vote_columns)
    table = labelled.one_label_a_line()
    matrix = None if similarity is None else read_similarity(similarity)
    page = Output.of_report(report, [file, similarity], overwrite)

    from .._data.class_info import ClassInfo
    from .._report.evaluation import Evaluation
    from .._report.vote_scores import VoteScores
    from .._report.wording import score_table

    settings = shared.given(encoder=encoder, device=device, precision=precision, cache=cache)
    classifier = load_model(model, quiet, **settings)
    classes = classifier.classes_.tolist()
    find_class = class_finder(classes)
    if matrix is not None:
        matrix = matrix.rename(index=find_class, columns=find_class)
    known = table["label"].map(lambda label: find_class(label) in classes)
    skipped, left_out = table["label"][~known], None
    if len(skipped):
        problem = f"{file} has labels that the model never saw: {describe_labels(skipped)}."
        if ClassInfo.of_fitted(classifier.classes_, classifier._fitted.taxonomy, skipped.to_numpy()).parents:
            problem += " A parent as a label can be fitted, but these metrics need each text's class."
        if not (skip_unknown_labels and known.any()):
            advice = " To score the other rows, add --skip-unknown-labels." if known.any() else ""
            raise ValueError(f"{problem} Its classes are {listing(classes)}.{advice}")
        left_out = f"{problem} The results leave out those {len(skipped):,} of {len(table):,} rows."
        warnings.warn(left_out, stacklevel=2)

    table = table[known]
    labels, weights, texts = table["label"].map(find_class), table["weight"].to_numpy(), table.index.nunique()
    votes = None
    if known.all() and (counted := labelled.whole_votes()) is not None:
        counts = counted[0].loc[:, counted[0].any()]  # a column with no votes need not be a class
        votes = VoteScores(counts.rename(columns=find_class), counted[1], level)
    with naming_truncated(table.index.unique()):
        evaluation = Evaluation.of(
            classifier,
            table["text"].map(unguarded),
            labels,
            level,
            matrix,
            weights if weighted else None,
            votes,
        )
    if as_json:
        scores = {name: None if math.isnan(value) else value for name, value in evaluation.scores.items()}
        echo(json.dumps({"texts": texts, **scores, "skipped_rows": skipped.index.unique().tolist()}))
    else:
        echo(f"Metrics on {texts:,} texts from {file}:\n\n{score_table(evaluation.scores)}")
    if report is not None:
        from .._report.page import write_report

        with page.writing() as path:
            write_report(evaluation, path, f"{model.resolve().name} on {file.name}", caution=left_out)
        note(f"Wrote the report to {report}.")
