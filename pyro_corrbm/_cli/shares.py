"""``corrbm shares``."""

from typing import Annotated

from typer import Option

from . import options as shared
from .console import naming_truncated, note


def shares(
    model: shared.Model,
    file: shared.TextFile,
    out: shared.TableOut = None,
    report: shared.Report = None,
    *,
    reading: shared.InputOptions,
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
    depth: Annotated[
        int | None, Option(min=1, help="Give the shares of the taxonomy's nodes at this depth; 1 is the top.")
    ] = None,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.9,
    run: shared.RunOptions,
    writing: shared.OutputOptions,
) -> None:
    """Estimate how common each class is in a file, with intervals."""
    from .._utils.layout import Layout
    from .._utils.outputs import PAGES, Output
    from .files import Inputs, TableOutput
    from .labelled import audit_labels, read_survey

    shared.require_levels(level=level)
    if change is not None and group_column is None:
        raise ValueError("--change compares two groups, so it needs --group-column.")
    inputs = Inputs([file], reading, model)
    output = TableOutput(out, writing, inputs)
    page = Output(report, PAGES, [file], writing.overwrite) if report else None
    columns = shared.given(group=group_column, weight=weight_column, audit=audit_column)
    cells = read_survey(inputs.first, inputs.layout, columns, change or ())
    classifier = run.load(model)
    if depth is not None and getattr(classifier, "taxonomy", None) is None:
        raise ValueError(f"--depth needs a taxonomy, and the model in {model} was fitted without one.")
    audit = audit_labels(inputs.first, cells["audit"], classifier.classes_) if audit_column else None

    from .results import shares_table

    layout = Layout.of(classifier)
    texts = (layout.record(text) for _, chunk in inputs.chunks() for text in chunk if text)
    with naming_truncated(cells.index):
        estimate = classifier.estimate_shares(texts, cells.get("group"), audit, cells["weight"])
    estimate = estimate if depth is None else estimate.roll_up(depth)
    output.write([shares_table(estimate, level, change)])
    note(estimate.assumption)
    if out is not None:
        note(f"Wrote {out}.")
    if page is not None:
        from .._report.page import write_shares_report

        title = f"Class shares in {file.name}, by {model.resolve().name}"
        write_shares_report(estimate, level, page, title, weight_column is not None, change)
        note(f"Wrote the report to {report}.")
