"""``corrbm shares``."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from typer import Option

from . import options as shared
from .console import naming_truncated, note

_MOST_HELD = 2**25  # characters; past that, reading the file again takes nothing beside encoding it


def _holding_texts(
    chunks: Iterable[tuple[Any, list[str]]], held: list[str]
) -> Iterator[tuple[Any, list[str]]]:
    """Pass the chunks on, and leave all their texts in ``held``, or none if the different ones are many."""
    different, size = dict[str, str](), 0
    for frame, texts in chunks:
        if size <= _MOST_HELD:
            size += sum(map(len, set(texts).difference(different)))
            held += (different.setdefault(text, text) for text in texts if text)
        if size > _MOST_HELD:
            held.clear()
            different.clear()
        yield frame, texts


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
    label_separator: shared.LabelSeparator = None,
    audit_columns: Annotated[
        str | None, Option(metavar="A,B,…", help="In its place, columns as for fit's --label-columns.")
    ] = None,
    depth: Annotated[
        int | None, Option(min=1, help="Give the shares of the taxonomy's nodes at this depth; 1 is the top.")
    ] = None,
    rating: Annotated[
        bool, Option("--rating", help="Give the mean rating of ordered classes, in place of the shares.")
    ] = False,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.9,
    run: shared.RunOptions,
    writing: shared.OutputOptions,
) -> None:
    """Estimate how common each class is in a file, with intervals."""
    from .._tables.projects import search_caveat
    from .._utils.label_forms import are_numerals
    from .._utils.layout import Layout
    from .._utils.outputs import PAGES, Output
    from .files import Inputs, TableOutput
    from .labelled import audit_labels, audit_sets, comma_separated, read_survey

    shared.require_levels(level=level)
    if change is not None and group_column is None:
        raise ValueError("--change compares two groups, so it needs --group-column.")
    if audit_column and audit_columns:
        raise ValueError("Give --audit-column or --audit-columns, and not both.")
    inputs = Inputs([file], reading, model)
    output = TableOutput(out, writing, inputs)
    page = Output(report, PAGES, [file], writing.overwrite) if report else None
    audited = {
        f"audit {name}": name
        for name in ([audit_column] if audit_column else comma_separated(audit_columns or ""))
    }
    columns = shared.given(group=group_column, weight=weight_column) | audited
    held: list[str] = []
    cells = read_survey(
        inputs.first, inputs.layout, _holding_texts(inputs.chunks(), held), columns, change or ()
    )
    if (project := inputs.project) is not None:
        if caveat := search_caveat(project):
            raise ValueError(f"{caveat} Go on until the texts come at random.")
        # Its other labels were chosen, and so are no audit.
        cells.loc[~cells.index.isin(project.sample), list(audited)] = None
    classifier = run.load(model)
    if depth is not None and getattr(classifier, "taxonomy", None) is None:
        raise ValueError(f"--depth needs a taxonomy, and the model in {model} was fitted without one.")
    if rating and (depth or not (classifier.is_ordered_ or are_numerals(classifier.classes_))):
        raise ValueError("--rating needs a model with ordered classes, as from fit --order, and no --depth.")
    audit, of_audit = None, cells[list(audited)].rename(columns=audited)
    if classifier.threshold_ is not None:
        if depth is not None:
            raise ValueError("--depth adds up shares, which would count a text with several labels twice.")
        audit = (
            audit_sets(inputs.first, of_audit, label_separator, classifier.classes_, not audit_columns)
            if audited
            else None
        )
    elif audit_columns or label_separator:
        raise ValueError(f"The model in {model} gives a text one label, so its audit is one column of those.")
    elif audit_column:
        audit = audit_labels(inputs.first, of_audit[audit_column], classifier.classes_)

    from .results import shares_table

    layout = Layout.of(classifier)
    texts = map(layout.record, held or (text for _, chunk in inputs.chunks() for text in chunk if text))
    with naming_truncated(cells.index):
        estimate = classifier.estimate_shares(texts, cells.get("group"), audit, cells["weight"])
    estimate = estimate if depth is None else estimate.roll_up(depth)
    output.write([shares_table(estimate, level, change, rating)])
    note(estimate.assumption)
    if out is not None:
        note(f"Wrote {out}.")
    if page is not None:
        from .._report.page import write_shares_report

        title = f"Class shares in {file.name}, by {model.resolve().name}"
        write_shares_report(estimate, level, page, title, weight_column is not None, change)
        note(f"Wrote the report to {report}.")
