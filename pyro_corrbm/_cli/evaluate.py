"""``corrbm evaluate``."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from . import options as shared
from .console import naming_truncated, note


def evaluate(
    model: shared.Model,
    file: shared.LabelledFile,
    as_json: Annotated[bool, Option("--json", help="Print the metrics as one JSON object.")] = False,
    report: shared.Report = None,
    *,
    reading: shared.InputOptions,
    labels: shared.LabelOptions,
    skip_unknown_labels: Annotated[
        bool, Option("--skip-unknown-labels", help="Leave out rows whose label the model never saw.")
    ] = False,
    similarity: Annotated[
        Path | None, Option(metavar="FILE", help="Score ranking against this, not the taxonomy.")
    ] = None,
    level: Annotated[float, Option(help="The level of the conformal sets and vote intervals.")] = 0.9,
    run: shared.RunOptions,
    overwrite: shared.Overwrite = False,
) -> None:
    """Score a model on labelled texts that it has not trained on."""
    from .._report.wording import score_table
    from .._tables.cells import unguarded
    from .._tables.columns import describe_labels
    from .._utils.messages import listing, warn
    from .._utils.outputs import PAGES, Output
    from .files import Inputs
    from .labelled import as_classes, class_finder, read_labelled

    shared.require_levels(level=level)
    if labels.has_raters:
        raise ValueError("evaluate scores against true labels, so name their column with --label-column.")
    inputs = Inputs([file], reading, model)
    labels = replace(labels, label_column=inputs.column("label", labels.label_column))
    are_sets, names = "threshold" in inputs.fitted, set(map(str, inputs.fitted["classes"]))
    labelled = read_labelled(inputs.first, inputs.layout, labels, names, expected=are_sets)
    if labelled.are_sets and names and not are_sets:
        raise ValueError(f"{file} has several labels a text, but the model in {model} gives each text one.")
    if are_sets and similarity is not None:
        raise ValueError("--similarity ranks the classes after a text's own, so it needs one label a text.")
    table = labelled.one_label_a_line()
    matrix = inputs.similarity(similarity)
    page = Output(report, PAGES, [file, similarity or file], overwrite) if report else None

    from .. import metrics
    from .._report.evaluation import Evaluation, classes_under
    from .._report.label_sets import SetEvaluation
    from .._report.page import write_report

    classifier = run.load(model)
    classes = classifier.classes_.tolist()
    nameable = classes if are_sets else [*classes, *classes_under(classifier)]
    find_class = class_finder(nameable)
    if matrix is not None:
        matrix = matrix.rename(index=find_class, columns=find_class)
    known = table["label"].map(lambda label: find_class(label) in nameable)
    skipped, left_out = table["label"][~known], None
    if len(skipped):
        problem = f"{file} has labels that the model never saw: {describe_labels(skipped)}."
        if not (skip_unknown_labels and known.any()):
            advice = " To score the other rows, add --skip-unknown-labels." if known.any() else ""
            raise ValueError(f"{problem} Its classes are {listing(classes)}.{advice}")
        unit = "labels" if are_sets else "rows"
        left_out = f"{problem} The results leave out those {len(skipped):,} of {len(table):,} {unit}."
        warn(left_out)

    texts = labelled.texts.map(unguarded)
    rows = (texts if are_sets else table[known]).index.unique()
    with naming_truncated(texts.index):
        if are_sets:
            sets = as_classes(labelled.y, classes).map(lambda own: own.among(classes))
            evaluation: Any = SetEvaluation.of(classifier, texts, sets, level, labelled.weights)
        else:
            lines = metrics.label_lines(texts.str.strip(), labelled.y, sample_weight=labelled.weights)
            lines["label"] = lines["label"].map(find_class)
            if len(skipped):  # the votes that are left are no whole counts
                lines = lines[lines["label"].isin(nameable)].drop(columns="votes", errors="ignore")
            evaluation = Evaluation.of(classifier, texts, lines.infer_objects(), level, matrix)
            for caution in evaluation.cautions:
                warn(caution)
    if as_json:
        scores = {name: None if math.isnan(value) else value for name, value in evaluation.scores.items()}
        echo(json.dumps({"texts": len(rows), **scores, "skipped_rows": skipped.index.unique().tolist()}))
    else:
        echo(f"Metrics on {len(rows):,} texts from {file}:\n\n{score_table(evaluation.scores)}")
    if page is not None:
        write_report(evaluation, page, f"{model.resolve().name} on {file.name}", caution=left_out)
        note(f"Wrote the report to {report}.")
