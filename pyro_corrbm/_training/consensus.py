"""What a fit with raters concludes of each text, and of each rater."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import beta
from torch import Tensor

from .._data.labels import label_indices
from .._data.random_sample import find_sample
from .._data.raters import Ballots
from .._model.raters import Verdict, Votes, with_truth, without_truth
from .._utils.hashing import digests_of
from .folds import FOLDS

_LEVEL = 0.9


@dataclass(frozen=True)
class Consensus:
    rows: np.ndarray  # [text] the first of each
    copies: np.ndarray  # [text] as in Ballots
    proba: np.ndarray  # [text, class]
    blind: np.ndarray  # [text, class] the same without the text's own trusted label
    checked: np.ndarray  # bool [text] those with a trusted label
    random: np.ndarray  # bool [text] the checked ones that stand for all
    votes: np.ndarray  # [(row, text, rater, label), vote]
    is_trusted: np.ndarray  # [rater]
    #: Of all the digests in order. A model that was saved without its rows knows the texts by this alone.
    fingerprint: int
    digests: np.ndarray | None = None
    unanswered: float = 0.0  # as in RandomSample
    was_chosen: bool = False  # whether label_next picked the checks

    @classmethod
    def fitted(
        cls, ballots: Ballots, classes: np.ndarray, logits: Tensor, digests: np.ndarray
    ) -> tuple[Consensus, Verdict]:
        """With the line that takes ``logits``, ``[text, class]``, from the raters' labels to the truth."""
        lines, trusted, raters = ballots.lines, ballots.by_trusted, len(ballots.raters)
        table = np.stack(
            [lines["row"], lines["text"], lines["rater"], label_indices(lines["label"], classes)]
        )
        votes, of_trusted = (Votes(*torch.from_numpy(table[1:, own])) for own in (~trusted, trusted))
        truth = of_trusted(torch.nn.functional.one_hot(of_trusted.label, len(classes)).float(), len(logits))
        truth, checked = torch.nn.functional.normalize(truth, 1), truth.any(1)
        if checked.any():
            blind = with_truth(logits, votes, raters, truth, 0.5).proba
            for fold in (texts := checked.nonzero()[:, 0])[torch.randperm(len(texts))].tensor_split(FOLDS):
                blind[fold] = with_truth(logits, votes, raters, truth.index_fill(0, fold, 0), 0.5).proba[fold]
            line = with_truth(logits, Votes(*(own[:0] for own in votes)), raters, truth, 1.0)
        else:
            blind = (line := without_truth(logits, votes, raters)).proba
        proba, is_checked = torch.where(checked[:, None], truth, blind).numpy(), checked.numpy()
        found = cls(
            ballots.first_rows,
            ballots.copies,
            proba,
            blind.numpy(),
            is_checked,
            is_checked,
            table,
            ballots.is_trusted,
            _fingerprint(digests),
            digests,
        )
        if sample := find_sample(digests[is_checked], digests[~is_checked]):
            random = np.isin(digests, digests[is_checked][sample.texts])
            found = replace(found, random=random, unanswered=sample.unanswered, was_chosen=True)
        return found, line

    def locate(self, digests: np.ndarray) -> np.ndarray:
        """Which of the rated texts each of these is, or −1."""
        if self.digests is not None:
            return pd.Index(self.digests).get_indexer(digests)
        positions, distinct = pd.factorize(digests)
        return positions if _fingerprint(distinct) == self.fingerprint else np.full(len(digests), -1)

    def drawn(self, seed: int) -> np.ndarray:
        """A class for each text, by its probabilities."""
        return (self.proba / np.random.default_rng(seed).exponential(size=self.proba.shape)).argmax(1)

    def _judged(self) -> np.ndarray:
        """The votes whose rightness is told: those on the random checked texts, if there are any."""
        return (
            self.votes[:, self.random[self.votes[1]] | self.is_trusted[self.votes[2]]]
            if self.checked.any()
            else self.votes
        )

    def accuracies(self, names: list[Any]) -> pd.DataFrame:
        """Jeffreys' intervals. A label on a text whose class is in doubt counts for less than one."""
        _, text, rater, label = self._judged()
        chance = self.proba[text, label].astype(float)
        labels, right, doubt = (
            np.bincount(rater, own, len(names)) for own in (None, chance, chance * (1 - chance))
        )
        accuracy = right / np.where(labels > 0, labels, np.nan)
        worth = (1 - doubt / ((right + 0.5) * (labels - right + 0.5) / (labels + 1))).clip(min=0)
        lower, upper = beta.interval(_LEVEL, worth * right + 0.5, worth * (labels - right) + 0.5)
        # A label that no other confirms shows how raters compare, and not how good the best of them is.
        alone = np.bincount(rater, np.bincount(self.votes[1])[text] == 1, len(names)) / labels.clip(min=1)
        upper = np.minimum(1, upper * (1 + alone * (1 / np.nanmax(accuracy) - 1)))
        columns = {"labels": np.bincount(self.votes[2], minlength=len(names)), "accuracy": accuracy}
        bounds = {"lower": np.fmin(lower, accuracy), "upper": np.fmax(upper, accuracy)}
        return pd.DataFrame(columns | bounds, pd.Index(names, name="rater"))

    def confusions(self, names: list[Any], classes: np.ndarray) -> pd.DataFrame:
        _, text, rater, label = self._judged()
        counts = np.zeros((len(names), len(classes), len(classes)))
        np.add.at(counts.swapaxes(1, 2), (rater, label), self.proba[text])
        index = pd.MultiIndex.from_product([names, classes], names=["rater", "class"])
        return pd.DataFrame(counts.reshape(len(index), -1), index, pd.Index(classes, name="label"))


def _fingerprint(digests: np.ndarray) -> int:
    return int(digests_of(np.ascontiguousarray(digests)[None])[0])
