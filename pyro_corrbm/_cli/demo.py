"""``corrbm demo``."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from . import options as shared

if TYPE_CHECKING:
    import pandas as pd

    from .. import BeliefClassifier, Posterior

_LEVEL = 0.9
_CAUTION = (
    "The demo's texts are model-written and model-labelled: they show the workflow, and are no benchmark."
)


def demo(
    report: Annotated[Path, Option(metavar="FILE", help="The HTML report.")] = Path("corrbm-demo.html"),
    encoder: shared.EncoderName = None,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Fit, predict, choose labels and estimate shares on a small bundled corpus."""
    from .. import datasets
    from .._utils.outputs import PAGES, Output

    page = Output(report, PAGES, [], overwrite)
    corpus = datasets.demo()
    train, test = corpus.train, corpus.test
    echo(f"Fitting on {len(train)} sentences about {train['label'].nunique()} subjects.\n{_CAUTION}")

    from .. import metrics
    from .._report.evaluation import Evaluation
    from .._report.page import write_report
    from .._report.wording import INTERVALS, outlook_sentence, score_table

    about_classes = {"taxonomy": corpus.taxonomy, "descriptions": corpus.descriptions}
    classifier = shared.RunOptions(encoder, quiet=quiet).new_classifier({}, **about_classes)
    lines = metrics.label_lines(test["text"], test["label"])
    evaluation = Evaluation.of(classifier.fit(train["text"], train["label"]), test["text"], lines, _LEVEL)
    echo(f"\nMetrics on {len(test)} held-out sentences:\n\n{score_table(evaluation.scores)}")

    echo(f"\nFour of them, from sure to doubtful, with {_LEVEL:.0%} intervals:")
    posterior = classifier.posterior(test["text"])
    for row in (-posterior.mean.max(1)).argsort()[[0, len(test) // 2, 9 * len(test) // 10, -1]]:
        text, label = test.iloc[row][["text", "label"]]
        echo(f"\n{textwrap.fill(text, 100)}\n{_ranked_classes(posterior[row], label)}")
    outlook = textwrap.fill(
        f"The accuracy to expect on these is {outlook_sentence(posterior.outlook())}", 100
    )
    echo(f"\n{textwrap.fill(INTERVALS, 100)}\n\n{outlook}")

    echo("\nIf they had no labels, these would be the most worth labelling next:\n")
    for text in posterior.label_next(3)["text"]:
        echo(textwrap.fill(text, 100, initial_indent="  - ", subsequent_indent="    "))
    echo(f"\n{_shares_of_a_batch(classifier, test)}")

    write_report(evaluation, page, "The demo", caution=_CAUTION)
    echo(f"\nWrote the report to {report}. For your own file, see: corrbm fit --help")


def _shares_of_a_batch(classifier: BeliefClassifier, test: pd.DataFrame) -> str:
    common = test["label"].isin(classifier.classes_[:3])
    batch = test[common | (test.groupby("label").cumcount() < 2)]
    table = classifier.estimate_shares(batch["text"]).to_frame(_LEVEL)
    true = batch["label"].value_counts(normalize=True)
    width = max(map(len, classifier.classes_))
    lines = [
        f"    {row.label:<{width}}  {row.share:4.0%}  ({row.lower:3.0%} to {row.upper:3.0%})"
        f"  truly {true[row.label]:3.0%}"
        for row in table.itertuples()
    ]
    heading = (
        f"The shares in a batch of {len(batch)} with another mix of subjects, and {_LEVEL:.0%} intervals:"
    )
    return "\n".join([heading, "", *lines])


def _ranked_classes(posterior: Posterior, label: str) -> str:
    width = max(map(len, posterior.classes))
    return "\n".join(
        f"    {row.label:<{width}}  {row.probability:.2f}  ({row.lower:.2f} to {row.upper:.2f})"
        + ("  <- its label" if row.label == label else "")
        for row in posterior.to_frame(top=3, level=_LEVEL).itertuples()
    )
