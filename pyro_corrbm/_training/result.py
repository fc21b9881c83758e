"""Everything that a fit leaves behind."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.label_decisions import confidence
from .._core.logits import LogitPosterior
from .._data.label_sets import distinct_sets
from .._data.labels import Taxonomy
from .._data.overlap import digest_sums
from .._data.raters import Ballots
from .._data.schema import Schema
from .._data.set_targets import SetTargets
from .._data.targets import TRACE, Targets, trimmed
from .._features.encoder import LoadedEncoder
from .._features.feature_map import unit
from .._features.sharing import within_heads_span
from .._model.pair import ModelGuidePair
from .._model.programs import WeightModel
from .._utils.messages import warn
from .calibration import Calibration
from .consensus import Consensus

WITHOUT_ROWS = (
    "The model was saved without its rows. To keep them, fit it and save with_rows=True, or --with-rows."
)


@dataclass(frozen=True)
class HeldOut:
    """Calibrated predictions for labelled rows that the model had not trained on."""

    rows: np.ndarray  # [text] positions in the data that they came from
    labels: np.ndarray  # [text] class indices; with several labels a text, [text, class] 1, 0 or NaN
    proba: np.ndarray  # [text, class]
    novelty: np.ndarray  # [text]
    weights: np.ndarray | None = None  # [text] with mean 1; None if all are equal
    unanswered: float = 0.0  # as in RandomSample
    reused: bool = False  # whether these very rows chose the options, and so are a little flattered
    threshold: float | None = None  # with several labels a text, the probability from which one is given
    is_ordered: bool = False

    @classmethod
    def of(
        cls,
        targets: Targets,
        texts: np.ndarray,
        proba: np.ndarray,
        novelty: np.ndarray,
        seed: int,
        trim: bool = True,
    ) -> HeldOut:
        """Each text stands once. One with several votes is scored against one of them, drawn at random."""
        drawn = targets.one_label_each(seed).reindex(texts).reset_index(drop=True).dropna().sort_values("row")
        rows, nodes = (drawn[name].to_numpy(np.int64, copy=True) for name in ("row", "node"))
        labels, weights = targets.observed(rows, nodes), drawn["mass"].to_numpy()
        weights = trimmed(weights) if trim else weights / drawn["mass"].mean()
        equal = len(np.unique(weights)) < 2
        return cls(rows, labels, proba[drawn.index], novelty[drawn.index], None if equal else weights)

    @property
    def worth(self) -> np.ndarray:
        """``[text]``: the weights, scaled to sum to Kish's effective number of texts, (Σw)² / Σw²."""
        if self.weights is None:
            return np.ones(len(self.labels))
        return self.weights * self.weights.sum() / np.square(self.weights).sum()

    @property
    def answers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The confidence, the rightness and the worth of the answers. A set is judged if all was asked."""
        sure = confidence(self.proba, self.threshold)
        if self.threshold is None:
            return sure, self.proba.argmax(1) == self.labels, self.worth
        whole, right = ~np.isnan(self.labels).any(1), ((self.proba >= self.threshold) == self.labels).all(1)
        return sure[whole], right[whole], self.worth[whole]


@dataclass(frozen=True)
class KnownRows:
    """The labelled texts, each once, so that those nearest to another text can be found."""

    rows: np.ndarray  # [text] positions in the training data
    labels: np.ndarray  # [text] the class with the most of its votes, or -1 if it has only a parent
    # A model that was saved without its rows has the sums in place of the first two.
    directions: np.ndarray | None = None  # [text, feature] in float16
    digests: np.ndarray | None = None  # [text]
    digest_sums: np.ndarray | None = None
    # An older model may lack the digests and these two, which are as in Targets.
    text_of_row: np.ndarray | None = None
    strata: np.ndarray | None = None
    #: Bool [text]: those of the random sample. The choice of texts must not know of them, or each would lie
    #: in a hole when it is held out. So it has a head of its own, [feature, class], trained on the others.
    random: np.ndarray | None = None
    choosing_head: np.ndarray | None = None
    n_unlabelled: int | None = None  # the different texts of the pool that the sample was found in
    pool_sketch: np.ndarray | None = None
    #: With several labels a text: the different sets, [set, class], whose positions labels and strata hold.
    sets: np.ndarray | None = None

    @classmethod
    def of(cls, targets: Targets, features: Tensor, digests: np.ndarray) -> KnownRows:
        if isinstance(targets, SetTargets):
            by_text = targets.observed(targets.first_rows, targets.strata)
            sets, positions = distinct_sets(np.vstack([targets.table, by_text]))
            strata, labels = np.split(positions, [len(targets.table)])
        else:
            sets, strata, tally = None, targets.strata, targets.tally
            votes = tally[tally["node"] < targets.parents.shape[1]].sort_values("mass", kind="stable")
            leading = votes.groupby("text")["node"].last().reindex(range(len(targets)), fill_value=-1)
            labels = leading.to_numpy(np.int64, copy=True)
        of_texts = targets.first_rows, labels, unit(features).half().numpy()
        return cls(*of_texts, digests, None, targets.text_of_row, strata, sets=sets)


@dataclass(frozen=True)
class FittedModel:
    """Replaced as a whole, so that a failed fit leaves the earlier one intact."""

    classes: np.ndarray
    pair: ModelGuidePair
    encoder: LoadedEncoder | None
    calibration: Calibration
    dropout_draws: int  # 0 for one pass without dropout
    seed: int
    n_rows: int
    n_truncated: int
    history: pd.DataFrame
    out_of_fold: HeldOut
    known_rows: KnownRows | None = None  # an older model may lack them
    parents: tuple[Any, ...] = ()  # inner nodes of the taxonomy that were used as labels
    truncated_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # not saved
    sample: HeldOut | None = None  # the random rows, if the others were chosen
    conformal: HeldOut | None = None
    feature_names: list[str] | None = None
    columns: dict[str, str] = field(default_factory=dict)  # the names of the "text" and the "label" column
    schema: Schema = field(default_factory=Schema)
    taxonomy: Taxonomy | None = None
    consensus: Consensus | None = None
    raters: list[Any] = field(default_factory=list)  # their names
    caveats_given: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        # Rounding depends on the layout in memory, and a loaded model must predict exactly the same.
        for tensor in (*self.pair.parameters(), *self.pair.buffers()):
            tensor.data = tensor.data.contiguous()
        if isinstance(self.pair.model, WeightModel):
            self.pair.model.logits_are_latent = self.calibration.is_by_text

    def without_rows(self) -> FittedModel:
        """A copy with the same predictions, and with no one training text's features or hash."""
        self.warn_if_it_holds_rows()
        pair, known, context = copy.copy(self.pair), self.known_rows, self.pair.context
        if known is not None and len(known.rows):
            sums = known.digest_sums if known.digests is None else digest_sums(known.digests)
            known = replace(known, directions=None, digests=None, digest_sums=sums)
        centroids = within_heads_span(context.centroids, pair.guide.head.weights.data)
        pair.context = replace(context, centroids=torch.nn.functional.normalize(centroids, dim=1))
        consensus = self.consensus and replace(self.consensus, digests=None)
        return replace(self, pair=pair, known_rows=known, consensus=consensus)

    def on_consensus(self, consensus: Consensus, ballots: Ballots) -> FittedModel:
        """Held-out texts are scored against their trusted labels, or without any, draws of the consensus."""
        labels, known = consensus.drawn(self.seed), self.known_rows
        weights = ballots.lines.groupby("text")["weight"].mean().reindex(range(len(labels))).to_numpy()
        assert known is not None

        def rescored(rows: HeldOut, among: np.ndarray) -> HeldOut:
            kept = among[texts := ballots.text_of_row[rows.rows]]
            own = trimmed(weights[texts[kept]])
            return replace(
                rows,
                rows=rows.rows[kept],
                labels=labels[texts[kept]],
                proba=rows.proba[kept],
                novelty=rows.novelty[kept],
                weights=own if len(np.unique(own)) > 1 else None,
            )

        scored = consensus.checked | ~consensus.checked.any()
        sample = self.sample and rescored(self.sample, scored)
        if consensus.was_chosen:
            sample = replace(rescored(self.out_of_fold, consensus.random), unanswered=consensus.unanswered)
        return replace(
            self,
            out_of_fold=rescored(self.out_of_fold, scored),
            sample=sample,
            known_rows=replace(known, labels=consensus.proba.argmax(1)[ballots.text_of_row[known.rows]]),
            consensus=consensus,
            raters=ballots.raters,
        )

    def warn_if_it_holds_rows(self) -> None:
        if self.pair.feature_map.holds_rows:
            warn(
                "This model is from an earlier release, and predicts with features that give its training "
                "texts away. So this copy reveals them too. Fit it again to leave them out."
            )

    def logit_posterior(self, features: Tensor) -> LogitPosterior:
        return self.calibration.posterior(self.pair, features)

    @property
    def threshold(self) -> float | None:
        """None if the classes exclude each other."""
        return self.out_of_fold.threshold

    @property
    def is_fine_tuned(self) -> bool:
        return self.encoder is not None and self.encoder.name is None

    @property
    def held_out(self) -> HeldOut:
        """The rows that stand for new texts, and so the ones that every stated figure rests on."""
        rows = self.conformal or self.sample or self.out_of_fold
        return replace(rows, threshold=self.threshold, is_ordered=self.pair.spec.likelihood.is_ordered)

    @property
    def training_shares(self) -> np.ndarray:
        """The mix that the probabilities take for granted. A class without rows is of average size."""
        if (rates := self.pair.context.rates) is not None:
            return rates.numpy().copy()
        counts = self.pair.context.counts.float()
        if self.consensus is not None:
            counts = torch.from_numpy(self.consensus.proba.sum(0))
        seen = counts > 10 * TRACE
        counts = torch.where(seen, counts, counts[seen].mean().nan_to_num(1.0))
        return (counts / counts.sum()).numpy()
