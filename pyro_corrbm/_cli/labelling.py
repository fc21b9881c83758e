"""``corrbm suggest`` and ``corrbm check``, the two steps of a round of labelling."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from . import options as shared
from .console import naming_truncated, note

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from .files import Inputs, TableOutput
    from .project import Project

_SMALLEST_BATCH, _LIKELIEST = 20, 3
_MOST_ENCODED = 20_000  # a fit and label_next read no more of a pool


def suggest(
    files: shared.ProjectFiles,
    out: Annotated[Path, Option(metavar="FILE", help="A new file for the rows. An xlsx has a drop-down.")],
    count: Annotated[
        int | None, Option(min=1, help="How many rows; by default one for each class, and at least 20.")
    ] = None,
    *,
    about_classes: shared.ClassOptions,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use this saved model, and fit none.")
    ] = None,
    reading: shared.InputOptions,
    columns: shared.Columns = None,
    place: shared.LabelPlace,
    seed: shared.Seed = 0,
    prompt: shared.Prompt = None,
    run: shared.RunOptions,
    writing: shared.OutputOptions,
) -> None:
    """Write the rows most worth labelling next, and print the accuracy to expect."""
    import numpy as np
    import pandas as pd

    from .._tables.excel import Question
    from .._tables.header import columns_named
    from .._utils.layout import Layout
    from .files import Inputs, TableOutput
    from .labelled import comma_separated
    from .project import read_project

    if model and (odd := shared.given(**vars(about_classes), prompt=prompt, columns=columns)):
        raise ValueError(f"--{next(iter(odd))} does not go with --model, which has its own.")
    if place.has_raters and (model or not place.trusted):
        raise ValueError("With raters, name the one who is to check with --trusted, and leave out --model.")
    inputs = Inputs(files, reading, model, columns)
    output = TableOutput(out, writing, inputs, *vars(about_classes).values())
    label, labels = inputs.column("label", place.label_column), shared.LabelOptions(**vars(place))
    of_model = {"expected": "threshold" in inputs.fitted}
    project = read_project(
        inputs, labels, about_classes, unlabelled=True, first_round=len(files) == 1, **of_model
    )
    if project.skipped.all():
        blank = "" if project.pool.empty else " or was left blank in a round"
        raise ValueError(f"Every text has a label{blank}, so there is nothing to suggest.")
    read = _part_to_read(
        project, count or _SMALLEST_BATCH + len(project.classes.names | project.labelled.names), seed
    )
    table, pool = project.labelled, project.pool.iloc[read]
    candidates = np.flatnonzero(~project.skipped.iloc[read])
    options = {} if model else project.classes.with_rows(table) | inputs.classifier_options

    from .results import named_apart, outlook_in_words, raters_in_words

    with TemporaryDirectory() as scratch:  # so that the pool is encoded only once
        run = replace(run, cache=run.cache or Path(scratch))
        if model:
            classifier = run.load(model)
        else:
            classifier = run.new_classifier({"prompt": prompt}, random_state=seed, **options)
            with naming_truncated(table.texts.index):
                classifier.fit(
                    inputs.layout.unpacked(table.texts),
                    table.y,
                    unlabelled=inputs.layout.unpacked(pool),
                    **table.of_raters,
                )
        with naming_truncated(pool.index):
            posterior = classifier.posterior(Layout.of(classifier).unpacked(pool))
    count = count or max(_SMALLEST_BATCH, len(posterior.classes))
    batch = posterior[candidates].label_next(count)
    chosen = candidates[batch["row"]]
    if not len(chosen):
        raise ValueError(f"{model} was fitted on all these texts, so there is nothing to suggest.")
    places = project.places.loc[pool.index[chosen]]
    checker = comma_separated(place.trusted or "")[:1]
    own = checker if place.rater_columns else comma_separated(place.label_columns or "")
    rows, answers = _own_rows(places, inputs, own or [label])
    ranked = posterior.classes[(-posterior[chosen].mean).argsort(axis=1, kind="stable")[:, :_LIKELIEST]]
    if place.has_raters:  # by the raters' labels too
        ranked = batch[["label", "runner_up"]].to_numpy()
    if place.rater_column:
        rows[columns_named(rows, place.rater_column)] = checker[0]
    added = pd.DataFrame(ranked, index=rows.index).rename(columns=lambda rank: f"likeliest_{rank + 1}")
    added["random"] = batch["random"].to_numpy()
    added["source_row"] = places["row"]
    if places["file"].nunique() > 1:
        added["source_file"] = places["file"].map(str)
    rows = pd.concat([rows, named_apart(added, rows.columns)], axis=1)
    are_sets = classifier.threshold_ is not None  # which no drop-down can take
    output.write([rows], Question(answers[0], [] if are_sets else [str(name) for name in posterior.classes]))
    if place.has_raters:
        echo(f"{len(project.pool):,} of the {table.texts.nunique():,} texts have no trusted label.")
    else:
        echo(f"{len(table.texts):,} rows have labels, and {len(project.pool):,} other texts have none.")
    if skipped := project.skipped.sum():
        echo(f"Of those, {skipped:,} were left blank in a round, and are not suggested again.")
    if model and (seen := classifier.n_rows_) != len(table.texts):
        echo(f"The model in {model} was fitted on {seen:,} rows, and has learned nothing from any others.")
    echo(raters_in_words(classifier) if place.has_raters else outlook_in_words(classifier, posterior))
    where = f"column {answers[0]!r}" if len(answers) == 1 else "columns of labels"
    echo(f"Wrote {len(rows):,} rows to {out}. Fill in its {where}, and add it to the files.")
    if are_sets:
        echo("Where no label applies, write [], or 0 in columns of flags. A blank row counts as skipped.")


def check(
    files: shared.ProjectFiles,
    out: shared.TableOut = None,
    count: Annotated[
        int | None, Option(min=1, help="How many rows; by default a tenth, or all that are likely wrong.")
    ] = None,
    *,
    about_classes: shared.ClassOptions,
    reading: shared.InputOptions,
    columns: shared.Columns = None,
    place: shared.LabelPlace,
    seed: shared.Seed = 0,
    prompt: shared.Prompt = None,
    run: shared.RunOptions,
    writing: shared.OutputOptions,
) -> None:
    """List the rows whose labels are most likely to be wrong, or with raters, the most doubtful texts."""
    from .._utils.checks import require_few_classes
    from .._utils.messages import listing
    from .files import Inputs, TableOutput
    from .project import read_project

    inputs, label = Inputs(files, reading, None, columns), place.label_column or "label"
    output = TableOutput(out, writing, inputs, *vars(about_classes).values())
    project = read_project(
        inputs, shared.LabelOptions(**vars(place)), about_classes, unlabelled=True, guess=True
    )
    if (table := project.labelled).texts.empty:
        raise ValueError(f"No row has a label in a column named {label!r}, so there is nothing to check.")
    require_few_classes(len(table.names - project.classes.parents), "corrbm check")
    classifier = run.new_classifier(
        {"prompt": prompt}, random_state=seed, **project.classes.with_rows(table), **inputs.classifier_options
    )
    with naming_truncated(table.texts.index):
        rows, pool = map(inputs.layout.unpacked, (table.texts, project.pool))
        suspects = classifier.fit(rows, table.y, unlabelled=pool, **table.of_raters).suspect_labels()
    if place.has_raters:
        return _write_doubtful(classifier, project, inputs, output, count)
    likely = int((suspects["probability_wrong"] > 0.5).sum())
    shown = suspects.head(count or max(likely, -(-len(suspects) // 10)))
    texts = table.texts.iloc[shown["row"]]
    places = project.places.loc[texts.index]
    shown = shown.assign(row=places["row"].to_numpy(), text=[*map(inputs.layout.shown, texts)]).round(6)
    if len(files) > 1:
        shown.insert(0, "file", places["file"].map(str).to_numpy())
    output.write([shown])
    note(f"Of {len(suspects):,} labels, {likely:,} may well be wrong. Listed {len(shown):,}.")
    if table.are_sets and len(project.pool):
        note(f"The {len(project.pool):,} blank rows were not checked. If no label applies, write [].")
    lines = table.one_label_a_line()
    sizes = lines["text"].str.strip().groupby(lines["label"].to_numpy()).nunique()
    if alone := sorted(set(sizes.index[sizes == 1]) - project.classes.names):
        note(f"These labels may be misspelt, as each has only one text: {listing(alone)}.")


def _write_doubtful(
    classifier: Any, project: Project, inputs: Inputs, output: TableOutput, count: int | None
) -> None:
    """The texts most worth another vote, by the probability of their consensus."""
    from .results import raters_in_words

    consensus, table = classifier.consensus(), project.labelled
    shown = consensus.nsmallest(count or -(-len(consensus) // 10), "probability").round(6)
    texts, given = table.texts.iloc[shown["row"]], table.y.dropna()
    places, votes = project.places.loc[texts.index], given.groupby(table.texts[given.index]).agg(list)
    shown = shown.assign(
        row=places["row"].to_numpy(),
        votes=votes.reindex(texts).to_numpy(),
        text=[*map(inputs.layout.shown, texts)],
    )
    if len(inputs.files) > 1:
        shown.insert(0, "file", places["file"].map(str).to_numpy())
    output.write([shown])
    for line in raters_in_words(classifier).splitlines():
        note(line)
    note(f"Listed the {len(shown):,} texts most worth another vote, of {len(consensus):,}.")


def _part_to_read(project: Project, count: int, seed: int) -> np.ndarray:
    """Positions in the pool: the texts that continue the random sample, and others up to a limit."""
    import numpy as np
    import pandas as pd

    from .._utils.hashing import digests_of

    in_order = np.argsort(digests_of(project.pool), kind="stable")
    front = in_order[~project.skipped.iloc[in_order]][:count]
    others = np.random.default_rng(seed).permutation(len(project.pool))
    return np.sort(pd.unique(np.append(front, others))[:_MOST_ENCODED])


def _own_rows(places: pd.DataFrame, inputs: Inputs, labels: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Those rows as their files have them, and the names of their columns for labels."""
    import pandas as pd

    from .._tables.header import columns_named
    from .._tables.reading import read_chunks

    parts, names = [], dict[str, str]()
    for path, wanted in places.groupby("file", sort=False)["row"]:
        chunks = read_chunks(inputs.files[inputs.paths.index(path)], inputs.layout)
        own = pd.concat(frame[frame.index.isin(wanted)] for frame, _ in chunks).loc[wanted]
        # The files may spell these differently.
        spellings = (
            (found, name) for name in (*inputs.layout.names, *labels) for found in columns_named(own, name)
        )
        same = {found: names.setdefault(name, found) for found, name in spellings}
        parts.append(own.rename(columns=same).set_axis(wanted.index))
    if len(parts) > 1:
        parts = [part.loc[:, ~part.columns.duplicated()] for part in parts]
    rows, answers = pd.concat(parts).loc[places.index], [names.get(name, name) for name in labels]
    rows[answers] = None
    return rows, answers
