"""``corrbm demo``."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from . import options as shared

if TYPE_CHECKING:
    from .._posterior.posterior import Posterior

_LEVEL = 0.9
_CAUTION = (
    "The demo's texts are model-written and model-labelled: they show the workflow, and are no benchmark."
)


def demo(
    report: Annotated[Path, Option(metavar="FILE", help="The HTML report.")] = Path("corrbm-demo.html"),
    encoder: shared.EncoderName = None,
    quiet: shared.Quiet = False,
) -> None:
    """Fit, predict and report on a small bundled corpus."""
    from .. import datasets
    from .._tables import check_output

    check_output(report, suffixes=(".html", ".htm"))
    corpus = datasets.demo()
    train, test = corpus.train, corpus.test
    echo(f"Fitting on {len(train)} sentences about {train['label'].nunique()} subjects.\n{_CAUTION}")

    from .. import BeliefClassifier, Encoder, guides
    from .._report.evaluation import Evaluation
    from .._report.page import write_report
    from .._report.wording import score_table

    evaluations = {}
    for name, guide in {"structured": guides.Structured(), "weight-space": guides.WeightSpace()}.items():
        classifier = BeliefClassifier(
            encoder=Encoder(**shared.given(name=encoder)),
            taxonomy=corpus.taxonomy,
            descriptions=corpus.descriptions,
            guide=guide,
            progress=not quiet,
        ).fit(train["text"], train["label"])
        evaluations[name] = Evaluation.of(classifier, test["text"], test["label"], _LEVEL)
    echo(
        f"\nMetrics on {len(test)} held-out sentences. The structured guide is the published one;\n"
        "the weight-space guide gives intervals whose width follows the evidence.\n"
    )
    echo(score_table({name: evaluation.scores for name, evaluation in evaluations.items()}))

    echo(f"\nFour of them, from sure to doubtful, with the weight-space guide's {_LEVEL:.0%} intervals:")
    with_intervals = evaluations["weight-space"]
    surest_first = (-with_intervals.proba.max(1)).argsort()
    shown = test.iloc[surest_first[[0, len(test) // 2, 9 * len(test) // 10, -1]]]
    posterior = with_intervals.classifier.posterior(shown["text"])
    for position, (text, label) in enumerate(zip(shown["text"], shown["label"], strict=True)):
        echo(f"\n{textwrap.fill(text, 100)}\n{_ranked_classes(posterior[position], label)}")

    write_report(evaluations["structured"], report, "The demo, with the structured guide", caution=_CAUTION)
    echo(f"\nWrote the report to {report}. For your own file, see: corrbm fit --help")


def _ranked_classes(posterior: Posterior, label: str) -> str:
    width = max(map(len, posterior.classes))
    return "\n".join(
        f"    {row.label:<{width}}  {row.probability:.2f}  ({row.lower:.2f} to {row.upper:.2f})"
        + ("  <- its label" if row.label == label else "")
        for row in posterior.to_frame(top=3, level=_LEVEL).itertuples()
    )
