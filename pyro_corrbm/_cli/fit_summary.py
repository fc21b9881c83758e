"""What ``corrbm fit`` says of how good its model is, and of the rows that this leaves out."""

from __future__ import annotations

import pandas as pd

from .. import BeliefClassifier, Posterior, metrics
from .._report.wording import score_table
from .._utils.messages import listing
from .console import naming_truncated
from .labelled import Labelled

_FEWEST_FOR_OUTLOOK, _ENOUGH_FOR_OUTLOOK = 10, 2000


def outlook_in_words(classifier: BeliefClassifier, posterior: Posterior) -> str:
    if len(classifier.out_of_fold_.rows) < _FEWEST_FOR_OUTLOOK:
        return "There are too few labels yet to say what accuracy to expect."
    now, plenty = posterior.outlook()
    return (
        f"Expected accuracy on the unlabelled texts: {now:.0%} now, and {plenty:.0%} with plenty of labels."
    )


def use_of_pool(classifier: BeliefClassifier, pool: pd.Series) -> str:
    some = pool.sample(min(len(pool), _ENOUGH_FOR_OUTLOOK), random_state=0)
    with naming_truncated(some.index):
        outlook = outlook_in_words(classifier, classifier.posterior(some))
    use = "were used" if classifier.pool_weight_ else "showed no gain, and were not used"
    return f"The {len(pool):,} unlabelled texts {use}.\n{outlook}"


def out_of_fold_scores(
    classifier: BeliefClassifier, table: Labelled, similarity: pd.DataFrame | None, chosen: bool
) -> str:
    """``chosen`` is whether the labelled rows may have been picked from a pool."""
    _, labels, proba = classifier.out_of_fold_
    if not len(labels):
        return "No text could be held out, so there are no out-of-fold metrics."
    classes, weights = classifier.classes_, classifier.out_of_fold_weights_
    scores = metrics.summary(
        labels,
        proba,
        classes=classes,
        taxonomy=classifier.taxonomy,
        similarity=similarity,
        sample_weight=weights,
    )
    lines = [
        f"Out-of-fold metrics: {len(labels):,} texts, each predicted by a model that had not trained on it.",
        "They also chose the model's settings, so new texts may score a little worse.",
        *["If corrbm suggest chose the rows, these mislead; go by the expected accuracy."] * chosen,
        *_omissions(table, set(classes), set(labels)),
    ]
    return "\n".join([*lines, "", score_table(scores.to_dict())])


def _omissions(table: Labelled, classes: set[str], scored: set[str]) -> list[str]:
    lines = table.one_label_a_line()
    texts = lines["text"].str.strip()
    copies = lines.index.nunique() - texts.nunique()
    parents = lines.index[~lines["label"].isin(classes)].nunique()
    notes = {
        f"They leave out these classes, of which no text was scored: {listing(sorted(classes - scored))}. "
        "A class needs at least two different texts for that.": classes - scored,
        f"They leave out the parent labels of {parents:,} rows.": parents,
        f"They leave out {copies:,} rows that repeat another row's text.": copies,
        "A text with several labels is scored against one of them, drawn at random.": (
            lines["label"].groupby(texts.to_numpy()).nunique().max() > 1
        ),
    }
    return [note for note, applies in notes.items() if applies]
