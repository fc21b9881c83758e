"""``corrbm shares``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options as shared
from .console import note

if TYPE_CHECKING:
    import pandas as pd

    from .._posterior.class_shares import ClassShares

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
    change: Annotated[
        tuple[str, str] | None,
        Option(metavar="FROM TO", help="Give the change between these two groups, in place of the shares."),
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
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Estimate how common each class is in a file, with intervals."""
    from .._tables import write_chunks
    from .._utils.checks import require_level
    from .columns import column_of
    from .outputs import Output, csv_style
    from .reading import load_model
    from .survey import Survey

    require_level("--level", level)
    if change is not None and group_column is None:
        raise ValueError("--change compares two groups, so it needs --group-column.")
    output, page = Output.of_table(out, [file], overwrite), Output.of_report(report, [file], overwrite)
    text_column = column_of("text", text_column, model, [file], sheet)
    style = csv_style(out, separator, excel, file, text_column, sheet)
    columns = shared.given(group=group_column, weight=weight_column, audit=audit_column)
    survey = Survey.read(file, text_column, sheet, columns)
    survey.require_groups(change or ())
    settings = shared.given(encoder=encoder, device=device, precision=precision, cache=cache)
    classifier = load_model(model, quiet, **settings)
    if depth is not None and classifier._fitted.taxonomy is None:
        raise ValueError(f"--depth needs a taxonomy, and the model in {model} was fitted without one.")

    from .._posterior.share_estimation import estimate_shares

    estimate = estimate_shares(
        classifier._fitted, survey.batch(classifier.classes_), survey.posteriors(classifier)
    )
    estimate = estimate if depth is None else estimate.roll_up(depth)
    with output.writing() as path:
        write_chunks([_table(estimate, level, change)], path, style=style)
    note(estimate.assumption)
    if out is not None:
        note(f"Wrote {out}.")
    if report is not None:
        from .._report.shares import write_shares_report

        title = f"Class shares in {file.name}, by {model.resolve().name}"
        with page.writing() as path:
            write_shares_report(estimate, level, path, title, weight_column is not None, change)
        note(f"Wrote the report to {report}.")


def _table(estimate: ClassShares, level: float, change: tuple[str, str] | None) -> pd.DataFrame:
    from .._posterior.class_shares import RANDOM_AUDIT, UNCHANGED

    def assumed(audited: int) -> str:
        return RANDOM_AUDIT if audited else UNCHANGED

    if change is None:
        table = estimate.to_frame(level)
        assumes = [assumed(audited) for audited in estimate.n_audited.repeat(len(estimate.classes))]
    else:
        table = estimate.difference(*change, level)
        table.insert(0, "from", change[0])
        table.insert(1, "to", change[1])
        both = dict.fromkeys(assumed(estimate[group].n_audited[0]) for group in change)
        assumes = [", and ".join(both)] * len(table)
    return table.round(_DECIMALS).assign(level=level, assumes=assumes, warnings=" ".join(estimate.cautions))
