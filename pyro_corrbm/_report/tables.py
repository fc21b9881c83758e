"""The report's tables."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.metrics import precision_recall_fscore_support

from .. import plots
from .._utils.checks import MOST_PAIRED_CLASSES
from .._utils.layout import Layout
from .evaluation import Evaluation, even_sample
from .wording import outlook_sentence

_THRESHOLDS = (0.0, 0.5, 0.7, 0.9, 0.95, 0.99)
_PAIRS, _TEXTS, _RATERS = 10, 12, 40
_OUTLOOK_TEXTS = 1000
_WORDS, _NEIGHBOURS = 4, 5
EXPLAINED_CHARACTERS = 3000  # each word that is tried costs an encoding
_NO_CORRELATION = 0.005  # rounds to 0.00


def per_class(evaluation: Evaluation) -> pd.DataFrame:
    """In the classes' order, or else the lowest F1 first, and last those neither labelled nor predicted."""
    classes, truth, predicted = evaluation.classifier.classes_, evaluation.truth, evaluation.proba.argmax(1)
    indices = np.arange(len(classes))
    precision, recall, f1, texts = precision_recall_fscore_support(
        truth, predicted, labels=indices, zero_division=np.nan, sample_weight=evaluation.weights
    )
    mistakes = _mistakes(evaluation)
    columns = {
        "label": classes,
        "texts": texts,
        "recall": recall,
        "precision": precision,
        "f1": f1,
        "covered": np.bincount(truth, evaluation.weights * evaluation.covered, len(classes))
        / pd.Series(texts),
        "mistaken_for": classes[mistakes.argmax(1).ravel()],
        "times": mistakes.max(1).toarray().ravel(),
    }
    table = pd.DataFrame(columns)
    return table if evaluation.classifier.is_ordered_ else table.sort_values("f1", kind="stable")


def confused_pairs(evaluation: Evaluation) -> pd.DataFrame:
    """Those with the most mistakes. ``forth`` counts the texts of ``first`` taken for ``second``."""
    classes, counts = evaluation.classifier.classes_, _mistakes(evaluation)
    first, second = counts.nonzero()
    forth, back = (
        counts[cells] if len(first) else np.empty(0) for cells in ((first, second), (second, first))
    )
    columns = {"first": classes[first], "second": classes[second], "forth": forth, "back": back}
    pairs = pd.DataFrame(columns).assign(share=(forth + back) / (counts.sum() or 1))
    return pairs[(forth > back) | ((forth == back) & (first < second))].nlargest(_PAIRS, "share")


def answered_above_thresholds(evaluation: Evaluation) -> pd.DataFrame:
    confidence, wrong = evaluation.proba.max(1), evaluation.proba.argmax(1) != evaluation.truth
    rows = [
        (
            threshold,
            answered.sum(),
            answered.sum() / evaluation.weights.sum(),
            answered @ wrong / answered.sum(),
        )
        for threshold in _THRESHOLDS
        if (answered := evaluation.weights * (confidence >= threshold)).any()
    ]
    return pd.DataFrame(rows, columns=["threshold", "texts", "share", "risk"])


def correlated_pairs(evaluation: Evaluation) -> pd.DataFrame:
    """The pairs of classes with the strongest correlation, the learned one if there is one. May be empty."""
    classifier = evaluation.classifier
    if len(classifier.classes_) > MOST_PAIRED_CLASSES:
        return pd.DataFrame()
    prior, learned = (getattr(classifier, name, None) for name in ("prior_correlation_", "correlation_"))
    if prior is None:
        return pd.DataFrame()
    first, second = np.triu_indices(len(prior), 1)
    matrices = {"prior": prior} if learned is None else {"prior": prior, "learned": learned}
    values = pd.DataFrame({name: matrix.to_numpy()[first, second] for name, matrix in matrices.items()})
    pairs = values.assign(first=classifier.classes_[first], second=classifier.classes_[second])
    return pairs[values.abs().max(axis=1) >= _NO_CORRELATION].nlargest(_PAIRS, values.columns[-1])


def confident_mistakes(evaluation: Evaluation) -> pd.DataFrame:
    texts = _texts(evaluation)
    return texts[texts["label"] != texts["predicted"]].nlargest(_TEXTS, "probability")


def with_reasons(evaluation: Evaluation, mistakes: pd.DataFrame) -> pd.DataFrame:
    """Add the words that favour the prediction over the label, and the nearest training texts' labels."""
    if mistakes.empty:
        return mistakes
    layout, options = Layout.of(evaluation.classifier), {"words": _WORDS, "neighbours": _NEIGHBOURS}
    pairs = zip(mistakes["text"], mistakes["packed"], strict=True)
    rows = [text.strip()[:EXPLAINED_CHARACTERS] + packed.removeprefix(text) for text, packed in pairs]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The nearest rows are left out")
        reasons = evaluation.classifier.explain(layout.unpacked(rows), **options, against=mistakes["label"])
    nearest = reasons.get("nearest_labels", [[]] * len(reasons))
    counted = [Counter(label for label in own if label is not None).most_common() for own in nearest]
    return mistakes.assign(words=reasons["words"].to_numpy(), nearest=pd.Series(counted, mistakes.index))


def doubtful_texts(evaluation: Evaluation) -> pd.DataFrame:
    return _texts(evaluation).nsmallest(_TEXTS, "probability")


def with_intervals(evaluation: Evaluation, texts: pd.DataFrame) -> pd.DataFrame:
    """Add the 90% interval of each text's predicted class, if such intervals are known to cover."""
    rows = Layout.of(evaluation.classifier).unpacked(texts["packed"])
    if not (posterior := evaluation.classifier.posterior(rows)).intervals_cover:
        return texts
    predicted = np.arange(len(texts)), pd.Index(posterior.classes).get_indexer(texts["predicted"])
    lower, upper = (bound[predicted] for bound in posterior.interval(0.9))
    return texts.assign(lower=lower, upper=upper)


def outlook(evaluation: Evaluation) -> str | None:
    """From a sample of the texts, which are encoded again; None if it is not to be trusted."""
    texts = evaluation.texts.iloc[even_sample(evaluation.weights, evaluation.text_of_line)]
    sample = texts.sample(min(len(texts), _OUTLOOK_TEXTS), random_state=0)
    sample, posterior = Layout.of(evaluation.classifier).unpacked(sample), evaluation.classifier.posterior
    return (
        outlook_sentence(posterior(sample).outlook()) if posterior(sample[:1]).outlook_is_reliable else None
    )


def of_raters(classifier: Any) -> dict[str, Any] | None:
    if not hasattr(classifier, "raters_"):
        return None
    table = classifier.raters_.sort_values("accuracy", kind="stable")
    return {
        "agreement": classifier.agreement_,
        "total": len(table),
        "table": table.head(_RATERS).reset_index().to_dict("records"),
        "doubtful": classifier.consensus().nsmallest(_TEXTS, "probability").to_dict("records"),
        "figure": plots.raters(classifier),
    }


def _mistakes(evaluation: Evaluation) -> csr_array:
    """``[true class, predicted class]``, by the texts' weights."""
    truth, predicted = evaluation.truth, evaluation.proba.argmax(1)
    wrong, size = truth != predicted, evaluation.proba.shape[1]
    return csr_array((evaluation.weights[wrong], (truth[wrong], predicted[wrong])), shape=(size, size))


def _texts(evaluation: Evaluation) -> pd.DataFrame:
    """Each text once, with its leading label. In a tie, that is the one that the model finds likelier."""
    classes, proba, rows = evaluation.classifier.classes_, evaluation.proba, np.arange(len(evaluation.truth))
    first, second = np.argsort(-proba, axis=1, kind="stable")[:, :2].T
    columns = {
        "row": evaluation.texts.index,
        "text": list(map(Layout.of(evaluation.classifier).shown, evaluation.texts)),
        "label": classes[evaluation.truth],
        "label_probability": proba[rows, evaluation.truth],
        "predicted": classes[first],
        "probability": proba[rows, first],
        "runner_up": classes[second],
        "runner_up_probability": proba[rows, second],
        "packed": evaluation.texts.to_numpy(),
    }
    leading_first = np.lexsort([-proba[rows, evaluation.truth], -evaluation.weights])
    return pd.DataFrame(columns).iloc[leading_first].drop_duplicates("row").sort_index()
