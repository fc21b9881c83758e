"""``corrbm shares``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from . import options as shared
from .console import note

_DECIMALS = 6


def shares(
    model: shared.Model,
    file: shared.TextFile,
    out: shared.TableOut = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")] = None,
    text_column: shared.FittedTextColumn = None,
    group_column: Annotated[
        str | None, Option(metavar="NAME", help="A column of months, regions or other groups.")
    ] = None,
    weight_column: Annotated[str | None, Option(metavar="NAME", help="A column of survey weights.")] = None,
    audit_column: Annotated[
        str | None, Option(metavar="NAME", help="A column with true labels for a random sample of the rows.")
    ] = None,
    sheet: shared.Sheet = None,
    depth: Annotated[
        int | None, Option(min=1, help="Give the shares of the taxonomy's nodes at this depth; 1 is the top.")
    ] = None,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.9,
    encoder: shared.MovedEncoder = None,
    device: shared.Device = None,
    precision: shared.Precision = None,
    cache: shared.Cache = None,
    separator: shared.Separator = None,
    excel: shared.ForExcel = False,
    quiet: shared.Quiet = False,
) -> None:
    """Estimate how common each class is in a file, with intervals."""
    from .._tables import check_output, write_chunks
    from .._utils.checks import require_level
    from .columns import column_of
    from .outputs import csv_style, refuse_labelled
    from .reading import load_model
    from .survey import Survey

    require_level("--level", level)
    check_output(out, [file])
    check_output(report, [file], suffixes=(".html", ".htm"))
    text_column = column_of("text", text_column, model, [file], sheet)
    refuse_labelled(out, text_column, written="assumes")
    style = csv_style(out, separator, excel, file, text_column, sheet)
    columns = shared.given(group=group_column, weight=weight_column, audit=audit_column)
    survey = Survey.read(file, text_column, sheet, columns)
    settings = shared.given(encoder=encoder, device=device, precision=precision, cache=cache)
    classifier = load_model(model, quiet, **settings)
    if depth is not None and classifier._fitted.taxonomy is None:
        raise ValueError(f"--depth needs a taxonomy, and the model in {model} was fitted without one.")

    import numpy as np

    from .._posterior.class_shares import RANDOM_AUDIT, UNCHANGED
    from .._posterior.share_estimation import estimate_shares

    estimate = estimate_shares(
        classifier._fitted, survey.batch(classifier.classes_), survey.posteriors(classifier)
    )
    estimate = estimate if depth is None else estimate.roll_up(depth)
    table = estimate.to_frame(level).round(_DECIMALS).assign(level=level)
    table["assumes"] = np.where(estimate.n_audited > 0, RANDOM_AUDIT, UNCHANGED).repeat(len(estimate.classes))
    write_chunks([table.assign(warnings=" ".join(estimate.cautions))], out, style=style)
    note(estimate.assumption)
    if out is not None:
        note(f"Wrote {out}.")
    if report is not None:
        from .._report.shares import write_shares_report

        title = f"Class shares in {file.name}, by {model.resolve().name}"
        write_shares_report(estimate, level, report, title, weighted=weight_column is not None)
        note(f"Wrote the report to {report}.")
