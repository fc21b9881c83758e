"""The posterior over a batch of texts' class probabilities."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.credible_sets import credible_sets
from .._core.label_decisions import confidence
from .._core.logits import MEAN_DRAWS, LogitPosterior
from .._core.runs import medians
from .._data.inputs import new_texts
from .._data.label_sets import names_in
from .._data.labels import Taxonomy, label_indices
from .._data.order import ratings_of
from .._features.feature_map import FeatureMap, unit
from .._model.programs import Model
from .._training.consensus import Consensus
from .._training.result import HeldOut, KnownRows
from .._utils.checks import require_count, require_level
from .._utils.randomness import RandomState, as_seed
from . import outlook, thresholds
from .caveats import Caveats
from .choosing import checked_rows, next_batch
from .finding import find_scores, labels_among, pile_features
from .new_labels import NewLabels
from .roll_up import deepest_nodes

_INTERVAL_DRAWS = 2048


class Origin(NamedTuple):
    """What a posterior keeps of the model that it came from."""

    model: Model
    held_out: HeldOut
    caveats: Caveats
    taxonomy: Taxonomy | None
    feature_map: FeatureMap
    known_rows: KnownRows | None
    #: Where the spread is from votes: the narrower one that labels of other texts could remove.
    learnable: Callable[[Tensor], LogitPosterior] | None
    consensus: Consensus | None


class Posterior:
    """What a classifier believes about some texts. Nothing here runs the encoder again.

    A classifier's ``posterior``, ``stream`` and ``posterior_from`` make these. ``posterior[rows]`` is the
    posterior of some of the texts, by position, slice or mask.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels, in the order of the columns of every result.
    texts : ndarray of shape (n_texts,) or None
        The texts, or None for vectors.
    n_truncated : int
        How many of the encoded texts were longer than the encoder's limit.
    """

    classes: np.ndarray
    texts: np.ndarray | None
    n_truncated: int

    def __init__(
        self,
        classes: np.ndarray,
        texts: np.ndarray | None,
        novelty: Callable[[Tensor], Tensor],
        n_truncated: int,
        _unshifted: LogitPosterior,
        _features: Tensor,
        _origin: Origin,
        _shift: Tensor | None,
        _digests: np.ndarray,
    ) -> None:
        self.classes, self.texts, self.n_truncated = classes, texts, n_truncated
        self._novelty, self._features, self._origin = novelty, _features, _origin
        self._digests = _digests
        self._unshifted, self._shift = _unshifted, _shift  # the shift is that of class_shares
        self._logits = _unshifted if _shift is None else _unshifted.adjusted(shift=_shift)

    def __len__(self) -> int:
        return len(self._features)

    def __repr__(self) -> str:
        return f"Posterior({len(self)} texts, {len(self.classes)} classes)"

    def __getitem__(self, rows: Any) -> Posterior:
        index = np.array(np.arange(len(self))[rows], ndmin=1)  # a copy, as torch refuses reversed views
        texts = None if self.texts is None else self.texts[index]
        hidden = self._unshifted[index], self._features[index], self._origin, self._shift
        return Posterior(self.classes, texts, self._novelty, self.n_truncated, *hidden, self._digests[index])

    @cached_property
    def novelty(self) -> np.ndarray:
        """A score for each text, which is higher the less it is like anything in training."""
        first, copy_of = self._copies
        return self._novelty(self._features[first]).numpy()[copy_of]

    @cached_property
    def mean(self) -> np.ndarray:
        """E π(x), ``[text, class]``: the posterior predictive, and what ``predict_proba`` returns."""
        first, copy_of = self._copies
        return self._logits[first].mean().numpy()[copy_of]

    @property
    def confidence(self) -> np.ndarray:
        """The probability that each text's prediction is right: its top class, or its whole set of labels."""
        return confidence(self.mean, self._threshold)

    def label_sets(self, threshold: float | None = None) -> list[list[Any]]:
        """The names of each text's predicted labels, the likeliest first.

        Parameters
        ----------
        threshold : float, optional
            The least probability of a label; by default the classifier's ``threshold_``. Without either,
            each text gets its likeliest class.

        Returns
        -------
        list of list
        """
        if threshold is not None:
            require_level("threshold", threshold)
        threshold, ranked = threshold or self._threshold, np.argsort(-self.mean, axis=1, kind="stable")
        sizes = np.ones(len(self), int) if threshold is None else (self.mean >= threshold).sum(1)
        return [self.classes[order[:size]].tolist() for order, size in zip(ranked, sizes, strict=True)]

    @property
    def intervals_cover(self) -> bool:
        """Whether intervals of this kind have been shown to hold π(x) as often as they claim."""
        return self._origin.caveats.intervals.message is None

    @property
    def outlook_is_reliable(self) -> bool:
        """Whether :meth:`outlook`'s ``plenty`` can be trusted. If not, it warns and says why."""
        return self._origin.caveats.outlook.message is None

    def sample(self, draws: int = 1000, random_state: RandomState = None) -> np.ndarray:
        """Draws of π, ``[draw, text, class]`` in float32.

        With ``guides.WeightSpace``, one draw uses one set of weights for all texts.

        Parameters
        ----------
        draws : int
            How many to take.
        random_state : int, generator or None, optional
            Seeds the draws.

        Returns
        -------
        ndarray of shape (draws, n_texts, n_classes)
        """
        require_count("draws", draws)
        logits = self._logits.stacked_draws(draws, as_seed(random_state))
        for draw in logits.split(16):  # in place, as the array may fill much of the memory
            draw.copy_(self._logits.link(draw))
        return logits.numpy()

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Marginal, equal-tailed intervals for π(x): ``(lower, upper)``, each ``[text, class]``.

        π(x) is what a model with plenty of labels would say, or with votes, what all voters would. So an
        interval from near 0 to near 1 means that more labels would settle the text. Read a bound near 0 or
        1 as good to about 0.01. Where the width does not come from the data, the first call warns.
        After fine-tuning it is refused, unless the spread was learned from votes.

        Parameters
        ----------
        level : float, default=0.9
            The probability within each interval.

        Returns
        -------
        lower, upper : ndarray of shape (n_texts, n_classes)

        Examples
        --------
        >>> lower, upper = clf.posterior(test["text"][:4]).interval(0.9)
        >>> lower.shape
        (4, 10)
        """
        lower, upper = self._bounds(level)
        return lower, upper

    def rating(self, level: float | None = 0.9) -> pd.DataFrame:
        """Each text's expected rating. Numbers score as their values, and names as 1, 2, 3 and so on.

        Parameters
        ----------
        level : float or None, default=0.9
            The probability within each interval. None leaves the intervals out.

        Returns
        -------
        DataFrame
            The ``mean``, with ``lower`` and ``upper`` for what plenty of labels would make of it, as in
            :meth:`interval`. The ``median`` is that of the text's label, and so is one of the ratings.
        """
        ratings = ratings_of(self.classes, self._is_ordered)
        mean, bounds = self.mean @ ratings, {}
        if level is not None:
            lower, upper = self._bounds(level, ratings=ratings)[..., 0]
            bounds = {"lower": np.minimum(lower, mean), "upper": np.maximum(upper, mean)}
        return pd.DataFrame({"mean": mean, **bounds, "median": medians(self.mean, ratings)})

    def credible_sets(self, level: float = 0.95) -> np.ndarray:
        """The fewest classes whose mean reaches ``level``, bool ``[text, class]``. No guarantee.

        Parameters
        ----------
        level : float, default=0.95
            The probability that a set must reach.

        Returns
        -------
        ndarray of bool of shape (n_texts, n_classes)
        """
        self._origin.model.likelihood.require("credible_sets")
        return credible_sets(self.mean, level, self._is_ordered)

    def conformal_sets(self, level: float = 0.9, *, per_class: bool = False) -> np.ndarray:
        """See :meth:`BeliefClassifier.conformal_sets`. The sets do not depend on ``class_shares``.

        Parameters
        ----------
        level : float, default=0.9
            How often a set should hold the label. That is guaranteed only after ``conformalize``.
        per_class : bool, default=False
            Reach the level within each class.

        Returns
        -------
        ndarray of bool of shape (n_texts, n_classes)
        """
        proba = self._unshifted_mean  # the guarantee needs texts to be scored as the calibration rows were
        self._origin.caveats.sets.give()
        return thresholds.conformal_sets(self._origin.held_out, proba, self.classes, level, per_class)

    def uncertainty(self) -> pd.DataFrame:
        """In nats: ``total`` is H(E π), ``aleatoric`` is E H(π), and ``epistemic`` their difference.

        More labels would remove the epistemic part. The aleatoric part is the text's own ambiguity. With
        several labels a text, each is summed over the labels.
        """
        self._origin.model.likelihood.require("uncertainty")

        def entropy(proba: Tensor) -> Tensor:
            outcomes = proba if self._threshold is None else torch.cat([proba, 1 - proba], -1)
            return torch.special.entr(outcomes).sum(-1)

        total = entropy(torch.from_numpy(self.mean)).numpy()
        epistemic = np.empty(len(self))
        for rows, logits in self._logits.fixed_draws(MEAN_DRAWS):
            draws = self._logits.link(logits.double())
            # Both entropies from the same draws, so that their sampling errors cancel.
            epistemic[rows] = (entropy(draws.mean(1)) - entropy(draws).mean(1)).numpy()
        epistemic = epistemic.clip(0, total)
        return pd.DataFrame({"total": total, "aleatoric": total - epistemic, "epistemic": epistemic})

    def outlook(self, *, per_class: bool = False) -> pd.Series | pd.DataFrame:
        """The accuracy on these texts ``now``, with a 90% interval, and with ``plenty`` of labels.

        ``now`` is the mean top probability, corrected by the held-out rows, which after ``label_next`` are
        its random ones. ``plenty`` adds the gain that the posterior expects, which is a forecast. Pass texts
        that the model has not trained on. With several labels a text, the figure is micro-F1.

        Parameters
        ----------
        per_class : bool, default=False
            Give the share of each class's own texts that are found. Look at this before you stop labelling,
            since a rare class can be missed altogether while the accuracy is high.

        Returns
        -------
        Series, or with ``per_class`` a DataFrame by label
            ``now``, ``now_lower``, ``now_upper`` and ``plenty``, from 0 to 1.
        """
        self._origin.model.likelihood.require("outlook")
        self._origin.caveats.outlook.give()
        logits = self._logits
        if self._origin.learnable is not None:
            logits = self._origin.learnable(self._features)
            logits = logits if self._shift is None else logits.adjusted(shift=self._shift)
        if per_class:
            return outlook.of_classes(self.mean, logits, self._origin.held_out).set_axis(self.classes)
        return outlook.overall(self.mean, logits, self._origin.held_out)

    def roll_up(self, level: float = 0.9, *, taxonomy: Taxonomy | None = None) -> pd.DataFrame:
        """Each text's deepest node of the taxonomy whose probability reaches ``level``.

        Parameters
        ----------
        level : float, default=0.9
            The least probability of an answer.
        taxonomy : mapping or Series, optional
            In place of the classifier's own; the baselines have none.

        Returns
        -------
        DataFrame
            One row a text, with the node's ``label``, ``probability`` and ``depth``, and ``is_class``. The
            top nodes have depth 1. Where none of them reaches the level, the label is None and the depth 0.
        """
        self._origin.model.likelihood.require("roll_up")
        require_level("level", level)
        if (taxonomy := self._origin.taxonomy if taxonomy is None else taxonomy) is None:
            raise ValueError("roll_up needs a taxonomy, and the classifier has none. Pass taxonomy=.")
        return self._identify(np.arange(len(self))).join(
            deepest_nodes(self.mean, self.classes, taxonomy, level)
        )

    def to_frame(self, top: int | None = None, level: float | None = None) -> pd.DataFrame:
        """One row for each text and class, likeliest class first, or ordered classes in their order.

        Parameters
        ----------
        top : int, optional
            Keep this many classes a text.
        level : float, optional
            Add the columns ``lower`` and ``upper`` from :meth:`interval`.
        """
        if top is not None:
            require_count("top", top)
        ranked = np.argsort(-self.mean, axis=1, kind="stable")[:, :top]
        rows, ranks = np.indices(ranked.shape).reshape(2, -1)
        if self._is_ordered:
            ranks, ranked = ranked.argsort().ravel(), np.sort(ranked)
        at = rows, ranked.ravel()
        frame = self._identify(rows).assign(
            rank=ranks + 1, label=self.classes[at[1]], probability=self.mean[at]
        )
        if level is not None:
            frame["lower"], frame["upper"] = self._bounds(level, ranked).reshape(2, -1)
        return frame

    def label_next(
        self,
        count: int | None = None,
        strategy: Literal["coverage", "margin", "find"] = "coverage",
        *,
        label: Any = None,
        labelled: Any = None,
    ) -> pd.DataFrame:
        """The texts most worth labelling, best first, with a random one in every fourth place.

        The next fit knows the random texts again, and rests its figures on them. So label them too.
        Among the texts that raters have labelled, these are the ones for a trusted rater to check.

        Parameters
        ----------
        count : int, optional
            The size of the batch; by default all texts.
        strategy : {"coverage", "margin", "find"}, default="coverage"
            ``"coverage"`` picks texts that are doubtful, typical of the others, and unlike each other and
            the labelled texts. It never gives a labelled text or two copies of one. ``"margin"`` orders all
            rows by the gap between their two likeliest classes. ``"find"`` gives first the unlabelled texts
            that are likeliest to have ``label``, and none at random. It does best if these texts are the
            whole pile, with the labelled ones.
        label : label, optional
            The class to find.
        labelled : mapping or Series, optional
            By row, the labels that these texts have got since the fit. The choice learns from them at once.
            Leave out the random rows, which it must not know.

        Returns
        -------
        DataFrame
            Each text's ``row`` in this posterior, its likeliest ``label`` and ``runner_up``, the ``margin``
            between their probabilities, its ``novelty``, and whether it is ``random``. With several labels a
            text there are the predicted ``labels``, the most ``doubtful`` one, and the ``margin`` between its
            presence and its absence.
        """
        if count is not None:
            require_count("count", count)
        if strategy not in ("coverage", "margin", "find"):
            raise ValueError(f"strategy must be 'coverage' or 'margin', or 'find'; got {strategy!r}.")
        if (strategy == "find") != (label is not None):
            raise ValueError(
                "strategy='find' needs label=, the class to find, and no other strategy takes it."
            )
        new = NewLabels.of(labelled, len(self), self.classes, self._logits.link)
        known, consensus = self._origin.known_rows, self._origin.consensus
        rated = None if consensus is None else consensus.locate(self._digests)
        rated = rated if rated is not None and np.mean(rated >= 0) > 0.5 else None  # or these are a pool
        if consensus is not None and rated is not None:
            known = checked_rows(consensus, known, self._digests, rated)

        def mean_of(rows: np.ndarray) -> np.ndarray:
            if rated is None or consensus is None:
                return self._mean_of(rows)
            return np.where(rated[rows, None] >= 0, consensus.proba[rated[rows]], self._mean_of(rows))

        if strategy == "find":
            rows = self._likeliest_to_have(label, known, new)[:count]
            is_random = np.zeros(len(rows), bool)
        else:
            proba_of = new.taught(
                self._choosing_proba if rated is None else mean_of, self._directions, self._logits.link
            )
            texts = self._features, self._digests
            rows, is_random = next_batch(
                count or len(self),
                strategy,
                *texts,
                lambda rows: self._margins(proba_of(rows)),
                self._origin.feature_map,
                new.joined(known, *texts),
            )
        mean, novelty = mean_of(rows), self._novelty(self._features[rows]).numpy()
        if self._threshold is None:
            first, second = self.classes[np.argsort(-mean, axis=1, kind="stable")[:, :2]].T
            likeliest = {"label": first, "runner_up": second}
        else:
            doubtful = self.classes[np.abs(mean - 0.5).argmin(1)]
            likeliest = {
                "labels": pd.Series(names_in(mean >= self._threshold, self.classes)),
                "doubtful": doubtful,
            }
        return self._identify(rows).assign(
            **likeliest, margin=self._margins(mean), novelty=novelty, random=is_random
        )

    def to_arviz(self, labels: Any = None, *, draws: int = 200, random_state: RandomState = 0) -> Any:
        """The posterior, posterior predictive, prior and observed labels, as the installed ArviZ wants them.

        Parameters
        ----------
        labels : array-like of shape (n_texts,) or DataFrame of shape (n_texts, n_classes), optional
            The texts' true labels or sets of labels, or their counts of votes. Each replicate then has as
            many votes.
        draws : int, default=200
            How many draws to export. Those given to ``posterior_from`` keep their chains and their
            order, and each chain is thinned if it is longer than this.
        random_state : int, generator or None, default=0
            Seeds all groups.

        Returns
        -------
        InferenceData on ArviZ 0.23, or xarray.DataTree on 1.x
        """
        from .arviz import Export  # xarray is slow to import

        export = Export(
            self.classes, self.texts, self._logits, self._origin.model, self._features, self.intervals_cover
        )
        return export.to_arviz(self.mean, labels, draws, random_state)

    @cached_property
    def _copies(self) -> tuple[Any, Any]:
        """The different rows, and which of those each row is. With dropout or draws, copies may differ."""
        _, first, copy_of = np.unique(self._digests, return_index=True, return_inverse=True)
        parts = self._features, self._logits.location
        if len(first) < len(self) and all(own[first[copy_of]].equal(own) for own in parts):
            return first, copy_of
        return slice(None), slice(None)

    @property
    def _unshifted_mean(self) -> np.ndarray:
        return self.mean if self._shift is None else self._unshifted.mean().numpy()

    def _bounds(
        self, level: float, columns: np.ndarray | None = None, ratings: np.ndarray | None = None
    ) -> np.ndarray:
        """Both bounds for each text's own ``columns``, as sorting is slow, or for its mean rating."""
        require_level("level", level)
        self._origin.caveats.intervals.give()
        size = len(self.classes) if columns is None else columns.shape[1]
        bounds = np.empty((2, len(self), size if ratings is None else 1))
        for rows, logits in self._logits.fixed_draws(_INTERVAL_DRAWS):
            proba = self._logits.link(logits)
            if ratings is not None:
                proba = proba @ torch.tensor(ratings[:, None], dtype=proba.dtype)
            if columns is not None:
                proba = proba.take_along_dim(torch.tensor(columns[rows, None]), -1)
            draws = np.sort(proba.transpose(1, 2).contiguous().numpy())
            tail = int((1 - level) / 2 * draws.shape[-1])
            bounds[:, rows] = draws[..., tail], draws[..., -1 - tail]
        return bounds

    def _mean_of(self, rows: np.ndarray) -> np.ndarray:
        """A small part of many texts does not wait for the others' draws."""
        return (
            self[rows].mean if 0 < 2 * len(rows) < len(self) and "mean" not in vars(self) else self.mean[rows]
        )

    def _choosing_proba(self, rows: np.ndarray) -> np.ndarray:
        if (known := self._origin.known_rows) is None or known.choosing_head is None:
            return self._mean_of(rows)
        logits = self._features[rows] @ torch.tensor(known.choosing_head)
        return self._logits.link(logits if self._shift is None else logits + self._shift).numpy()

    def _directions(self, rows: np.ndarray) -> Tensor:
        return self._origin.feature_map.embedding_directions(unit(self._features[rows]))

    @cached_property
    def _pile(self) -> Any:
        texts = None if self.texts is None else self.texts.tolist()
        return pile_features(texts, self._directions(np.arange(len(self))).numpy())

    def _likeliest_to_have(self, label: Any, known: KnownRows | None, new: NewLabels) -> np.ndarray:
        """Until some of these texts is a find, only the classifier knows what is sought."""
        [column] = label_indices([label], self.classes)
        found = labels_among(known, self._digests, new, column)
        rows = new_texts(self._digests, self._digests[found.index])
        if found.any():
            scores = find_scores(self._pile, found.index.to_numpy(), found.to_numpy())
        else:
            scores = self.mean[:, column]
        return rows[np.argsort(-scores[rows], kind="stable")]

    def _identify(self, rows: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"row": rows} if self.texts is None else {"row": rows, "text": self.texts[rows]})

    def _margins(self, proba: np.ndarray) -> np.ndarray:
        if self._threshold is not None:
            return np.abs(2 * proba - 1).min(1)
        return np.diff(np.sort(proba)[:, -2:])[:, 0]

    @property
    def _is_ordered(self) -> bool:
        return self._origin.held_out.is_ordered

    @property
    def _threshold(self) -> float | None:
        return self._origin.held_out.threshold
