"""A classifier's predictions for labelled texts, and their scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .. import Posterior, metrics
from .._utils.checks import require_level
from .._utils.label_forms import items_of
from .._utils.layout import Layout
from .._utils.weights import effective_count
from . import wording

_DRAWS = 3000
_BLOCK = 2**24  # probabilities held at once


@dataclass(frozen=True, eq=False)
class Evaluation:
    classifier: Any
    texts: pd.Series  # [line] indexed by the rows of their file, and packed as by Layout
    truth: np.ndarray  # [line] class indices. A text with votes has a line for each class that got some.
    weights: np.ndarray  # [line]
    proba: np.ndarray  # [line, class]
    sets: np.ndarray  # [line, class] the conformal sets
    scores: dict[str, float]
    n_truncated: int = 0
    cautions: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, classifier: Any, texts: pd.Series, lines: pd.DataFrame, level: float, similarity: Any = None
    ) -> Evaluation:
        """Scores as in ``metrics.summary``, those of the conformal sets, and those of whole votes.

        ``lines`` are those of ``metrics.label_lines``.
        """
        require_level("level", level)
        classes, lines = classifier.classes_, lines.set_axis(texts.index[lines["row"]].rename(None))
        under, n_texts = classes_under(classifier), lines["row"].nunique()
        is_parent = lines["label"].isin(list(under))
        of_parents, lines = lines[is_parent], lines[~is_parent]
        if lines.empty:
            raise ValueError("Every label is a parent in the taxonomy, but the metrics need some classes.")
        labels, weights = lines["label"], lines["weight"].to_numpy()
        # These refuse a label or a matrix that does not match the classes before the slow work.
        uniform = np.broadcast_to(1 / len(classes), (len(labels), len(classes)))
        metrics.accuracy(labels, uniform, classes=classes)
        if similarity is not None:
            metrics.ranking_accuracy(labels[:1], uniform[:1], similarity, classes=classes)

        parts, of_votes, done = [], [], 0
        for part in classifier.stream(Layout.of(classifier).unpacked(texts)):
            parts.append((part.mean, part.conformal_sets(level), [part.n_truncated]))
            if "votes" in lines and of_parents.empty:
                own = lines.assign(row=lines["row"] - done)
                of_votes += _vote_scores(part, own[own["row"].between(0, len(part) - 1)], level)
            done += len(part)
        proba, sets, truncated = map(np.concatenate, zip(*parts, strict=True))
        guesses = proba.argmax(1)[of_parents["row"]]
        proba, sets = (by_text[lines["row"]] for by_text in (proba, sets))
        truth = pd.Index(classes).get_indexer(labels)
        references = {
            "taxonomy": getattr(classifier, "taxonomy", None),
            "similarity": similarity,
            "ordered": classifier.is_ordered_,
        }
        scores = metrics.summary(
            labels, proba, classes=classes, sample_weight=weights, **references
        ).to_dict()
        scores |= {"conformal_level": level} | _set_means(truth, sets, weights).to_dict()
        if of_votes:
            *means, totals = np.transpose(of_votes)
            scores["vote_loss"], scores["vote_coverage"] = np.average(means, 1, totals).tolist()
        cautions: tuple[str, ...] = ()
        if len(of_parents):
            hits = [guess in under[label] for guess, label in zip(guesses, of_parents["label"], strict=True)]
            scores["parent_accuracy"] = float(np.average(hits, weights=of_parents["weight"]))
            cautions = (wording.PARENTS.format(texts=of_parents.index.nunique(), of=n_texts),)
        return cls(
            classifier,
            texts.iloc[lines["row"]],
            truth,
            weights,
            proba,
            sets,
            scores,
            int(truncated.sum()),
            cautions,
        )

    @cached_property
    def text_of_line(self) -> np.ndarray:
        return pd.factorize(self.texts.index)[0]

    @property
    def text_weights(self) -> np.ndarray:
        return np.bincount(self.text_of_line, self.weights)

    @property
    def is_plain(self) -> bool:
        """Whether each text has one label, which counts once."""
        return self.texts.index.is_unique and bool((self.weights == 1).all())

    @property
    def covered(self) -> np.ndarray:
        return _set_scores(self.truth, self.sets)["conformal_coverage"]

    def beside_baseline(self) -> pd.DataFrame:
        """``value``, ``error``, ``baseline`` and ``baseline_error`` by metric. The baseline reads no text."""
        shares = self.classifier.class_shares_ / self.classifier.class_shares_.sum(dtype=float)
        order = np.argsort(-shares, kind="stable")
        commonest = (shares[order].cumsum() - shares[order] < self.scores["conformal_level"] - 1e-7)[
            order.argsort()
        ]
        blind, sets = (np.broadcast_to(row, self.proba.shape) for row in (shares, commonest))
        classes = self.classifier.classes_
        baseline = metrics.summary(
            classes[self.truth],
            blind,
            classes=classes,
            ordered=self.classifier.is_ordered_,
            sample_weight=self.weights,
        ).drop("ece_floor")
        columns = {
            "error": self._errors(self.proba, self.sets),
            "baseline": pd.concat([baseline, _set_means(self.truth, sets, self.weights)]),
            "baseline_error": self._errors(blind, sets),
        }
        return pd.Series(self.scores).to_frame("value").assign(**columns)

    def _errors(self, proba: np.ndarray, sets: np.ndarray) -> pd.Series:
        """The votes on one text are one draw."""
        gaps = pd.DataFrame(_set_scores(self.truth, sets)) - _set_means(self.truth, sets, self.weights)
        by_text = gaps.mul(self.weights / self.weights.sum(), axis=0).groupby(self.text_of_line).sum()
        # A coverage that no text contradicts is still uncertain by about one text.
        of_sets = ((by_text**2).sum() ** 0.5).clip([1 / effective_count(self.text_weights), 0])
        classes = self.classifier.classes_
        options = {
            "ordered": self.classifier.is_ordered_,
            "sample_weight": self.weights,
            "groups": self.text_of_line,
        }
        return pd.concat(
            [metrics.standard_errors(classes[self.truth], proba, classes=classes, **options), of_sets]
        )


def classes_under(classifier: Any) -> dict[Any, set[int]]:
    """For each parent that can be a label, the indices of its classes."""
    if (taxonomy := getattr(classifier, "taxonomy", None)) is None:
        return {}
    under: dict[Any, set[int]] = {}
    for index, name in enumerate(classifier.classes_.tolist()):
        for parent in items_of(taxonomy[name]):
            under.setdefault(parent, set()).add(index)
    return {parent: under[parent] for parent in under.keys() - set(classifier.classes_) if pd.notna(parent)}


def as_effective(weights: np.ndarray, texts: np.ndarray | None = None) -> np.ndarray:
    """Scaled to the effective number of texts, by which a figure draws the range of chance."""
    totals = weights if texts is None else np.bincount(texts, weights)
    return weights * (effective_count(totals) / totals.sum())


def even_sample(weights: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Lines for the checks that take no weights: at most one a text, each as likely as it is heavy."""
    ends, totals = pd.Series(weights).groupby(texts).cumsum().to_numpy(), np.bincount(texts, weights)
    darts = totals.max() * np.random.default_rng(0).random(len(totals))[texts]
    return np.flatnonzero((ends - weights <= darts) & (darts < ends))


def _set_scores(truth: np.ndarray, sets: np.ndarray) -> dict[str, np.ndarray]:
    return {"conformal_coverage": sets[np.arange(len(truth)), truth], "conformal_width": sets.sum(1)}


def _set_means(truth: np.ndarray, sets: np.ndarray, weights: np.ndarray) -> pd.Series:
    return pd.Series(
        {name: np.average(own, weights=weights) for name, own in _set_scores(truth, sets).items()}
    )


def _vote_scores(posterior: Posterior, lines: pd.DataFrame, level: float) -> list[Any]:
    """The loss, the coverage and the total weight of each block of texts whose draws fit in memory."""
    votes = lines.pivot(index="row", columns="label", values="votes").reindex(columns=posterior.classes)
    votes = votes.fillna(0).rename_axis(columns="counts")
    weights = lines.groupby("row")["weight"].sum() / votes.sum(axis=1)
    step, found = max(1, _BLOCK // (_DRAWS * len(posterior.classes))), []
    for start in range(0, len(votes), step):
        rows = slice(start, start + step)
        own, draws = votes.iloc[rows], posterior[votes.index[rows].to_numpy()].sample(_DRAWS, start)
        options = {"classes": posterior.classes, "sample_weight": weights.iloc[rows]}
        held = metrics.vote_coverage(own, draws, level=level, **options)
        found.append((metrics.vote_loss(own, draws, **options), held, weights.iloc[rows].sum()))
    return found
