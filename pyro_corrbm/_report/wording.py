"""The metrics' names and meanings in plain words, for the terminal and the page."""

import math
from collections.abc import Mapping
from typing import NamedTuple


class Metric(NamedTuple):
    name: str
    spec: str
    meaning: str


METRICS = {
    "accuracy": Metric("Accuracy", ".1%", "texts whose likeliest class is their label"),
    "macro_f1": Metric("Macro-F1", ".3f", "counts every class equally; 1 is best"),
    "mae": Metric("Absolute error", ".2f", "how far the median rating is from the label; 0 is best"),
    "rps": Metric("Ranked score", ".3f", "ranked probability score, which punishes far misses; 0 is best"),
    "nll": Metric("Log loss", ".3f", "punishes confident mistakes; 0 is best"),
    "brier": Metric("Brier score", ".3f", "squared error of the probabilities; 0 is best"),
    "ece": Metric("Calibration error", ".3f", "mean gap between confidence and accuracy (ECE)"),
    "ece_floor": Metric("Calibration floor", ".3f", "the gap that chance alone leaves on these texts"),
    "coverage": Metric("Hit rate", ".1%", "labels among the classes that hold 95% of the belief"),
    "width": Metric("Likely classes", ".2f", "how many classes that takes, on average"),
    "conformal_coverage": Metric("Conformal coverage", ".1%", "labels in their conformal set; aim {aim:g}%"),
    "conformal_width": Metric("Set size", ".2f", "classes in such a set, on average"),
    "vote_loss": Metric("Vote loss", ".2f", "log loss of each text's counts of votes; 0 is best"),
    "vote_coverage": Metric("Counts held", ".1%", "counts within their predictive interval; aim {aim:g}%"),
    "parent_accuracy": Metric("Under their parent", ".1%", "parents as labels that hold the likeliest class"),
    "ranking_accuracy": Metric("Ranking accuracy", ".3f", "related classes rank higher; 0.5 is chance"),
    "outside_parent": Metric("Outside the parent", ".1%", "texts put in another branch of the taxonomy"),
}
OF_SETS = {
    "micro_f1": Metric("Micro-F1", ".3f", "balances labels missed and labels given wrongly; 1 is best"),
    "macro_f1": METRICS["macro_f1"],
    "mean_average_precision": Metric("Average precision", ".3f", "each label's texts rank first; 1 is best"),
    "accuracy": Metric("Whole sets right", ".1%", "texts that get all their labels and no other"),
    **{key: METRICS[key] for key in ("nll", "brier")},
    "ece": Metric("Calibration error", ".3f", "mean gap between probabilities over 0.1 and the truth (ECE)"),
    "ece_floor": METRICS["ece_floor"],
    "conformal_coverage": Metric("Conformal coverage", ".1%", "a text's labels in its set; aim {aim:g}%"),
    "conformal_width": METRICS["conformal_width"],
}

INTERVALS = (
    "An interval says where the probability could end up with plenty of labels. If it runs from near 0 to "
    "near 1, more labels would probably settle the text one way or the other. If it is narrow and in the "
    "middle, the text is ambiguous in itself, and more labels will not help."
)
VOTE_INTERVALS = (
    "An interval says what share of many voters could choose the class. If it is wide, the model cannot tell "
    "how they would divide. If it is narrow and in the middle, it expects them to disagree."
)
PARENTS = (
    "{texts:,} of the {of:,} texts have a parent as a label. Such labels count only in their own figure, so "
    "if those texts are the harder ones, the other figures flatter the model."
)


def amount(value: float) -> str:
    """A count, or a sum of weights."""
    return format(value, ",.0f" if value >= 100 else ".3g")


def number(value: float, spec: str) -> str:
    return "n/a" if math.isnan(value) else format(value, spec)


def metrics_in(scores: Mapping[str, float]) -> dict[str, Metric]:
    aim = 100 * scores.get("conformal_level", math.nan)
    return {
        key: metric._replace(meaning=metric.meaning.format(aim=aim))
        for key, metric in (OF_SETS if "micro_f1" in scores else METRICS).items()
        if key in scores
    }


def score_table(scores: Mapping[str, float]) -> str:
    """Each metric's name, value and meaning, as aligned text."""
    rows = [
        (name, number(scores[key], spec), meaning)
        for key, (name, spec, meaning) in metrics_in(scores).items()
    ]
    names, values, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(f"{name:<{names}}  {value:>{values}}  {meaning}" for name, value, meaning in rows)


def outlook_sentence(outlook: Mapping[str, float]) -> str:
    """The end of a sentence on the accuracy to expect."""
    now = "{now:.0%} now (90% interval: {now_lower:.0%} to {now_upper:.0%})".format(**outlook)
    return f"{now}, and perhaps {outlook['plenty']:.0%} with plenty of labels."
