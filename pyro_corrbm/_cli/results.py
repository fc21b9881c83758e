"""What the commands give back: the columns of ``predict``, the table of ``shares``, and a fit's figures."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count

import numpy as np
import pandas as pd
from scipy.stats import beta

from .. import BeliefClassifier, ClassShares, Posterior, metrics
from .._report.wording import number, outlook_sentence, score_table
from .._tables.columns import name_rows
from .._utils.layout import Layout
from .._utils.messages import listing, progress_bar, warn
from .console import collecting_truncated, naming_truncated, warn_of_truncated
from .labelled import Labelled

_DECIMALS, _RATERS = 6, 20
_FEWEST_FOR_OUTLOOK, _ENOUGH_FOR_OUTLOOK = 10, 2000
# Predicted in place of an empty text and then blanked, so that every chunk has the same columns.
_STAND_IN = "empty"
# Types that can hold a gap, by NumPy's kind.
_NULLABLE = {"b": "boolean", "i": "Int64"}


@dataclass(frozen=True)
class Results:
    classifier: BeliefClassifier
    runners_up: int
    level: float
    per_class: bool
    novel_above: float | None
    abstain_below: float | None
    explain: bool
    _abstained: Counter[bool] = field(default_factory=Counter)  # of the texts so far

    def added_to(
        self, chunks: Iterable[tuple[pd.DataFrame, list[str]]], total: int
    ) -> Iterator[pd.DataFrame]:
        """Each chunk's own columns, then the results. What concerns the whole file is said at the end."""
        truncated, empty = list[object](), list[object]()
        with progress_bar(self.classifier.progress, "Predicting", total) as bar:
            for frame, texts in chunks:
                filled = np.array([bool(text) for text in texts], dtype=bool)
                with collecting_truncated(frame.index, truncated):
                    results = self._columns([text or _STAND_IN for text in texts] or [_STAND_IN])
                results = results.iloc[np.flatnonzero(filled)].set_axis(frame.index[filled])
                self._abstained.update(map(bool, results.get("abstain", ())))
                yield pd.concat([frame, named_apart(results.reindex(frame.index), frame.columns)], axis=1)
                empty += frame.index[~filled].tolist()
                bar.update(len(frame))
        warn_of_truncated(truncated, total)
        if empty:
            warn(f"There is no text, and so no result, in {name_rows(empty)}.")

    def answered_in_words(self) -> str:
        answered, texts = self._abstained[False], self._abstained.total()
        if self.abstain_below is None or self.abstain_below > 1:
            return f"None of the {texts:,} texts is answered."
        fewest, most = self.classifier.expected_errors(self.abstain_below, answered, self.level)
        return (
            f"{answered:,} of the {texts:,} texts are answered, with a probability of at least "
            f"{self.abstain_below:.3f}. Expect {fewest:,} to {most:,} of them to be wrong "
            f"({self.level:.0%} interval)."
        )

    def _columns(self, texts: list[str]) -> pd.DataFrame:
        rows = Layout.of(self.classifier).unpacked(texts)
        posterior = self.classifier.posterior(rows)
        classes = posterior.classes.astype(object)
        ranked = np.argsort(-posterior.mean, axis=1, kind="stable")
        several = self.classifier.threshold_ is not None
        columns = _label_columns(posterior) if several else self._class_columns(posterior, ranked)
        ranked = np.sort(ranked) if self.classifier.is_ordered_ else ranked
        sets = posterior.conformal_sets(self.level, per_class=self.per_class)
        members = (classes[order[held[order]]].tolist() for order, held in zip(ranked, sets, strict=True))
        columns["conformal_set"] = np.fromiter(members, dtype=object)
        columns["conformal_set_size"] = sets.sum(1)
        columns["novelty"] = posterior.novelty.astype(float)
        if self.novel_above is not None:
            columns["novel"] = posterior.novelty > self.novel_above
        if self.abstain_below is not None:
            columns["abstain"] = posterior.confidence < self.abstain_below
        if self.explain:
            words = self.classifier.explain(rows, neighbours=0).groupby("row")["words"].sum()
            columns["telling_words"] = np.fromiter((list(dict.fromkeys(own)) for own in words), dtype=object)
        kinds = {name: _NULLABLE.get(values.dtype.kind, values.dtype) for name, values in columns.items()}
        return pd.DataFrame(columns).astype(kinds).round(_DECIMALS)

    def _class_columns(self, posterior: Posterior, ranked: np.ndarray) -> dict[str, np.ndarray]:
        classes, proba = posterior.classes.astype(object), np.take_along_axis(posterior.mean, ranked, axis=1)
        columns = {"predicted_label": classes[ranked[:, 0]], "probability": proba[:, 0]}
        if posterior.intervals_cover:
            top = posterior.to_frame(top=1, level=self.level)
            columns |= {f"probability_{name}": top[name].to_numpy() for name in ("lower", "upper")}
        if self.classifier.is_ordered_:
            rating = posterior.rating(self.level if posterior.intervals_cover else None)
            columns |= {f"rating_{name}": own.to_numpy() for name, own in rating.items()}
        for rank in range(1, min(self.runners_up + 1, len(classes))):
            columns[f"runner_up_{rank}"] = classes[ranked[:, rank]]
            columns[f"runner_up_{rank}_probability"] = proba[:, rank]
        return columns


def _label_columns(posterior: Posterior) -> dict[str, np.ndarray]:
    columns = {
        "predicted_labels": np.fromiter(posterior.label_sets(), object),
        "probability": posterior.confidence,
    }
    return columns | {
        f"probability_{name}": own for name, own in zip(posterior.classes, posterior.mean.T, strict=True)
    }


def named_apart(results: pd.DataFrame, own_columns: Iterable[str]) -> pd.DataFrame:
    """The user's columns keep their names, so on a clash all the results take a prefix."""
    taken = {name.strip().casefold() for name in own_columns}
    prefixes = chain(["", "corrbm_"], (f"corrbm{number}_" for number in count(2)))
    prefix = next(prefix for prefix in prefixes if taken.isdisjoint(prefix + results.columns.str.casefold()))
    if prefix:
        clash = next(name for name in results.columns if name.casefold() in taken)
        warn(f"The file has its own column {clash!r}, so the names of the results start with {prefix!r}.")
    return results.add_prefix(prefix)


def shares_table(
    estimate: ClassShares, level: float, change: tuple[str, str] | None, rating: bool
) -> pd.DataFrame:
    if change is None:
        table = estimate.rating(level) if rating else estimate.to_frame(level)
        parts = [estimate] if estimate.groups is None else [estimate[group] for group in estimate.groups]
        assumes = [part.assumption for part in parts for _ in range(len(table) // len(parts))]
    else:
        table = estimate.rating(level, change=change) if rating else estimate.difference(*change, level)
        table.insert(0, "from", change[0])
        table.insert(1, "to", change[1])
        assumes = [" ".join(dict.fromkeys(estimate[group].assumption for group in change))] * len(table)
    return table.round(_DECIMALS).assign(level=level, assumes=assumes, warnings=" ".join(estimate.cautions))


def outlook_in_words(classifier: BeliefClassifier, posterior: Posterior) -> str:
    if len(classifier.out_of_fold_.rows) < _FEWEST_FOR_OUTLOOK:
        return "There are too few labels yet to say what accuracy to expect."
    figure = "accuracy" if classifier.threshold_ is None else "micro-F1"
    lines = [f"Expected {figure} on the unlabelled texts: {outlook_sentence(posterior.outlook())}"]
    if len(doubtful := posterior.outlook(per_class=True).query("now_lower < 0.5").sort_values("now").index):
        lines.append(
            f"Half of the texts of these classes may still be missed: {listing(doubtful)}. "
            "Go on labelling if they matter."
        )
    return "\n".join(lines)


def raters_in_words(classifier: BeliefClassifier) -> str:
    table = classifier.raters_.query("labels > 0").sort_values("accuracy", kind="stable")
    lines = [f"The raters' agreement (Krippendorff's alpha) is {number(classifier.agreement_, '.2f')}."]
    for name, own in table.head(_RATERS).iterrows():
        bounds = f"90% interval: {own.lower:.0%} to {own.upper:.0%}"
        lines.append(f"    {name}: {own.labels:,.0f} labels, {number(own.accuracy, '.0%')} right ({bounds})")
    return "\n".join(lines + [f"    {len(table) - _RATERS:,} more are not shown."] * (len(table) > _RATERS))


def use_of_pool(classifier: BeliefClassifier, pool: pd.Series) -> str:
    some = pool.sample(min(len(pool), _ENOUGH_FOR_OUTLOOK), random_state=0)
    with naming_truncated(some.index):
        outlook = outlook_in_words(classifier, classifier.posterior(Layout.of(classifier).unpacked(some)))
    use = "were used" if classifier.pool_weight_ else "showed no gain, and were not used"
    return f"The {len(pool):,} unlabelled texts {use}.\n{outlook}"


def out_of_fold_scores(classifier: BeliefClassifier, table: Labelled, similarity: pd.DataFrame | None) -> str:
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
        threshold=classifier.threshold_ or 0.5,
        ordered=classifier.is_ordered_,
    )
    chosen = classifier.rows_were_chosen_
    lines = [
        f"Out-of-fold metrics: {len(labels):,} texts, each predicted by a model that had not trained on it.",
        *["These are the random texts of corrbm suggest, since the chosen ones are not typical."] * chosen,
        "They also chose the model's settings, so new texts may score a little worse.",
    ]
    if table.are_sets:
        lines.append(f"A label is predicted from a probability of {classifier.threshold_:.2f}.")
        return "\n".join([*lines, "", score_table(scores.to_dict())])
    if table.raters is not None:
        truth = "trusted labels" if table.trusted else "draws from the consensus, as no label is trusted"
        lines.append(f"They are of the text alone, and are scored against {truth}.")
    elif not chosen:
        lines += _omissions(table, set(classes), set(labels))
    right, worth = classes[proba.argmax(1)] == labels, np.ones(len(labels)) if weights is None else weights
    texts = worth.sum() ** 2 / np.square(worth).sum()
    found = texts * np.average(right, weights=worth)
    lower, upper = beta.interval(0.9, found + 0.5, texts - found + 0.5)
    lines.append(f"With so many texts, the accuracy's 90% interval is {lower:.0%} to {upper:.0%}.")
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
