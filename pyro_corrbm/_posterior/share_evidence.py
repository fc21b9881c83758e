"""One pass through a batch, which keeps what the models of its shares need."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from .._data.batch import UNAUDITED, Batch
from .._model.shares import Audit, LabelShift, mixture_weights, prior_texts
from .._training.result import FittedModel
from .posterior import Posterior

# What each source is worth, in labelled texts. All were set on data that the study does not use; see
# docs/shares.md.
_WORTH_A_HELD_OUT_ROW, _MOST_WORTH = 2.5, 100.0  # the probabilities, for a class's confusion
_WORTH_OUT_OF_FOLD = 0.3  # a row that a fold's head called, and not the final one
_WORTH_IN_AN_AUDIT, _WORTH_OF_THE_MIX = 0.5, 0.5  # for the classes within a call
_SMALL_SAMPLE = 3.0

# A batch of a few texts says little of the confusion, so the held-out texts stand in for this many a class.
_STAND_INS = 2
_KEPT_CELLS = 10**7  # of probabilities; a larger batch keeps those of a random sample
_FLOOR = 1e-3  # of a row of probabilities, spread evenly, as no mistake is impossible


@dataclass(frozen=True)
class ShareEvidence:
    fitted: FittedModel
    batch: Batch
    mix: np.ndarray  # [class] that the probabilities favour
    calls: np.ndarray  # [text]
    novelty: np.ndarray  # [text]
    kept: np.ndarray  # [kept text] positions
    likelihoods: np.ndarray  # [kept text, class]

    @classmethod
    def of(
        cls, fitted: FittedModel, batch: Batch, posteriors: Iterable[Posterior], rng: np.random.Generator
    ) -> ShareEvidence:
        keep = np.zeros(len(batch), bool)
        keep[rng.permutation(np.flatnonzero(batch.weights))[: _KEPT_CELLS // len(fitted.classes)]] = True
        mix, calls, novelty, kept, done = _favoured_mix(fitted), [], [], [], 0
        for posterior in posteriors:
            likelihoods = _likelihoods(posterior.mean, mix)
            calls.append(likelihoods.argmax(1))
            novelty.append(posterior.novelty)
            kept.append(likelihoods[keep[done : done + len(posterior)]])
            done += len(posterior)
        of_texts = np.concatenate(calls), np.concatenate(novelty)
        return cls(fitted, batch, mix, *of_texts, np.flatnonzero(keep), np.concatenate(kept))

    @cached_property
    def held_out(self) -> np.ndarray:
        """``[class, call]``: the counts of labelled texts that the classifier had not trained on."""
        rows, classes = self.fitted.held_out, len(self.fitted.classes)
        calls = _likelihoods(rows.proba, self.mix).argmax(1)
        return _effective_counts(rows.labels, calls, rows.weights, (classes, classes))

    @cached_property
    def implied(self) -> np.ndarray:
        """``[class, call]``: P(call | class) if the probabilities are right, which needs no label."""
        classes, weights = len(self.fitted.classes), self.batch.weights[self.kept]
        stand_ins = _likelihoods(self.fitted.held_out.proba, self.mix)
        likelihoods = np.concatenate([self.likelihoods, stand_ins])
        worth = np.full(len(stand_ins), min(1, _STAND_INS * classes / max(1, len(stand_ins))))
        weights = np.concatenate([weights / weights.mean(), worth])
        (shares,) = mixture_weights(likelihoods.T, weights[None], prior_texts(classes).mean(0)[None])
        confusion = np.zeros((classes, classes))
        np.add.at(confusion, likelihoods.argmax(1), likelihoods * (weights / (likelihoods @ shares))[:, None])
        return _floored(confusion.T)

    @cached_property
    def label_shift(self) -> LabelShift:
        batch, rows = self.batch, self.held_out.sum(1, keepdims=True).clip(min=1)
        calls = _effective_counts(batch.group_of, self.calls, batch.weights, (batch.n_groups, len(rows)))
        worth = 1 / (1 / (_WORTH_A_HELD_OUT_ROW * rows) + 1 / _MOST_WORTH)
        counted = _WORTH_OUT_OF_FOLD if self.fitted.conformal is None else 1.0
        return LabelShift(calls, worth * self.implied + counted * self.held_out)

    def audit(self, group: int, shares: np.ndarray) -> Audit:
        """``shares`` are the group's without its audit, and say which classes to expect within each call."""
        batch, confusion = self.batch, self.label_shift.confusion
        rows = self.audited_rows[batch.group_of[self.audited_rows] == group]
        audited = _effective_counts(self.calls[rows], batch.audit[rows], batch.weights[rows], confusion.shape)
        expected = _floored(confusion.T / confusion.sum(1) * shares)
        # Texts that have changed may be called anything, so the group's own mix is part of the prior too.
        prior = _WORTH_IN_AN_AUDIT * expected + _WORTH_OF_THE_MIX * shares
        # A Dirichlet's variance divides by n + 1, and a sample's by n − 1. A call has few audited texts.
        total = (prior + audited).sum(1, keepdims=True)
        discount = total / (total + _SMALL_SAMPLE)
        return Audit(self.label_shift.calls[group], discount * audited, discount * prior)

    @cached_property
    def audited_rows(self) -> np.ndarray:
        return np.flatnonzero(self.batch.audit != UNAUDITED)


def _favoured_mix(fitted: FittedModel) -> np.ndarray:
    """The training shares to a power near 1, since the prior and the temperature scale their pull."""
    rows, shares = fitted.held_out, fitted.training_shares.astype(float)
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    among_rows = np.bincount(rows.labels, weights, len(shares)) + 1e-9

    def loss(power: float) -> float:
        proba = _likelihoods(rows.proba, shares**power / among_rows)
        return (power - 1) ** 2 / 2 - weights @ np.log(proba[np.arange(len(proba)), rows.labels])

    return shares ** minimize_scalar(loss, bounds=(0, 3), method="bounded").x


def _likelihoods(proba: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """The probabilities if all classes were equally common, which are proportional to P(text | class)."""
    balanced = proba.astype(float).clip(min=1e-30) / mix
    return balanced / balanced.sum(1, keepdims=True)


def _floored(mass: np.ndarray) -> np.ndarray:
    return (1 - _FLOOR) * mass / mass.sum(1, keepdims=True) + _FLOOR / mass.shape[1]


def _effective_counts(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, shape: tuple[int, ...]
) -> np.ndarray:
    """A weighted table whose rows each sum to Kish's effective number of texts, (Σw)² / Σw²."""
    weights = np.ones(len(rows)) if weights is None else weights
    mass = np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)
    return mass * (mass.sum(1) / np.bincount(rows, weights**2, shape[0]).clip(min=1e-300))[:, None]
