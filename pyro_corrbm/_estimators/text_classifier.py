"""What the three classifiers answer once fitted: posteriors, predictions and decisions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set, Sized
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, Self, TypeVar, overload

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import validate_data
from torch import Tensor

from .._data.annotations import Annotations, as_annotations
from .._data.batch import Batch
from .._data.class_info import ClassInfo
from .._data.inputs import as_labels, as_texts, as_vectors, as_weights, feature_names, is_empty
from .._data.label_sets import as_label_sets
from .._data.labels import label_indices
from .._data.set_targets import SetTargets
from .._data.targets import first_occurrences, gathered
from .._features.feature_map import mean_of_passes
from .._posterior import thresholds
from .._posterior.class_shares import ClassShares
from .._posterior.explanation import explanation
from .._posterior.outside_draws import checked_draws, posterior_from_draws
from .._posterior.posterior import Posterior
from .._posterior.prediction import Encoded, encode, posterior_of, share_shift
from .._posterior.share_estimation import DRAWS, estimate_shares, require_few_groups
from .._posterior.share_scores import Scorer
from .._posterior.share_summary import Scores, ShareSummary, summarised
from .._posterior.suspects import suspect_labels
from .._training.result import HeldOut
from .._utils.checks import require_count, require_few_classes, require_level
from .._utils.messages import listing, progress_bar, warn
from .._utils.randomness import RandomState
from ..metrics import accuracy
from .base import Estimator

_CHUNK = 4096
_Chunks = Iterable[list[str] | Tensor]
_Result = TypeVar("_Result")
_DOMINANT_SHARE, _DOMINANT_COPIES = 0.1, 10


def _warn_of_a_dominant_text(inputs: list[str] | Tensor) -> None:
    copies = np.bincount(first_occurrences(inputs))
    if copies.max() >= max(_DOMINANT_COPIES, _DOMINANT_SHARE * len(inputs)):
        warn(
            f"The text in row {copies.argmax()} (counting from 0) is {copies.max()} of the {len(inputs)} "
            "calibration rows, and so sways the thresholds. Drop its copies, unless new texts repeat it too."
        )


def _exactly(count: int, texts: Iterator[Any]) -> Iterator[Any]:
    found = 0
    for found, text in enumerate(texts, start=1):
        if found <= count:
            yield text
    if found != count:
        raise ValueError(f"The lengths differ: {found} texts but {count} groups or weights.")


def _sliced(inputs: list[str] | Tensor, size: int) -> _Chunks:
    return (inputs[start : start + size] for start in range(0, len(inputs), size))


class TextClassifier(Estimator):
    """Any number of threads may predict with one classifier."""

    def posterior(self, X: Any, *, class_shares: Any = None) -> Posterior:
        """The posterior over each text's class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``.
        class_shares : mapping, Series or ClassShares, optional
            Each label's share expected in use, where that differs from the training rows'. Counts will do.
            Bayes' rule reweighs each draw, so 0 rules a class out. The texts of a class must stay alike.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> posterior = clf.posterior(["The cladding swelled.", "The gene is inherited."])
        >>> posterior.mean.shape
        (2, 10)
        """
        fitted = self._fitted
        inputs, shift = self._checked(X), share_shift(fitted, class_shares)
        return posterior_of(fitted, self._encoded(inputs), shift)

    def posterior_from(self, draws: Mapping[str, Any], texts: Any) -> Posterior:
        """The posterior that draws of ``model_``'s latent give, as from NUTS or an autoguide.

        The draws are taken as they are, with no calibration.

        Parameters
        ----------
        draws : mapping of str to Tensor
            The result of ``MCMC.get_samples()``, with or without chains, or of ``Predictive``. Draws of
            ``"weights"`` serve any texts. Those of ``"logits"`` or ``"probs"`` must be for these texts.
        texts : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``.

        Returns
        -------
        Posterior
        """
        fitted, inputs = self._fitted, self._checked(texts)
        return posterior_from_draws(fitted, checked_draws(fitted, draws, len(inputs)), self._encoded(inputs))

    def stream(
        self, X: Iterable[Any], *, chunk_size: int = _CHUNK, class_shares: Any = None
    ) -> Iterator[Posterior]:
        """Posteriors for chunks of texts, in memory that does not grow with their number.

        Parameters
        ----------
        X : iterable
            Texts, or vectors with ``encoder=None``.
        chunk_size : int, default=4096
            The texts in each posterior.
        class_shares : mapping, Series or ClassShares, optional
            As for :meth:`posterior`.

        Yields
        ------
        Posterior

        Examples
        --------
        >>> [len(part) for part in clf.stream(iter(test["text"]), chunk_size=50)]
        [50, 40]
        """
        require_count("chunk_size", chunk_size)
        if isinstance(X, str | bytes | Mapping | Set) or hasattr(
            X, "columns"
        ):  # iterating would not give rows
            return self._in_chunks(self._checked(X), class_shares, chunk_size)
        shift, total = share_shift(self._fitted, class_shares), len(X) if isinstance(X, Sized) else None
        return self._posteriors(self._checked_chunks(iter(X), chunk_size), total, shift)

    def predict_proba(self, X: Any, *, class_shares: Any = None) -> np.ndarray:
        """The posterior mean of each text's class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``.
        class_shares : mapping, Series or ClassShares, optional
            As for :meth:`posterior`.

        Returns
        -------
        ndarray of shape (n_texts, n_classes)
            The columns are in the order of ``classes_``.
        """
        return np.concatenate([part.mean for part in self._in_chunks(self._checked(X), class_shares)])

    def predict(self, X: Any, *, class_shares: Any = None) -> np.ndarray:
        """Each text's likeliest label, or with several labels a text, those that reach ``threshold_``.

        Parameters
        ----------
        X : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``.
        class_shares : mapping, Series or ClassShares, optional
            As for :meth:`posterior`.

        Returns
        -------
        ndarray of shape (n_texts,), or of 0 and 1 of shape (n_texts, n_classes)
        """
        parts = self._in_chunks(self._checked(X), class_shares)
        if (threshold := self._fitted.threshold) is not None:
            return np.concatenate([part.mean >= threshold for part in parts]).astype(int)
        return np.concatenate([part.classes[part.mean.argmax(1)] for part in parts])

    @overload
    def estimate_shares(
        self,
        X: Any,
        groups: Any = ...,
        audit: Any = ...,
        sample_weight: Any = ...,
        *,
        draws: int = ...,
        random_state: RandomState = ...,
        partial: Literal[False] = ...,
    ) -> ClassShares: ...

    @overload
    def estimate_shares(
        self,
        X: Any,
        groups: Any = ...,
        audit: Any = ...,
        sample_weight: Any = ...,
        *,
        draws: int = ...,
        random_state: RandomState = ...,
        partial: Literal[True],
    ) -> ShareSummary: ...

    def estimate_shares(
        self,
        X: Any,
        groups: Any = None,
        audit: Any = None,
        sample_weight: Any = None,
        *,
        draws: int = DRAWS,
        random_state: RandomState = 0,
        partial: bool = False,
    ) -> ClassShares | ShareSummary:
        """How common each class is among texts like these, with the classifier's own errors in the doubt.

        Without an audit, this assumes that each class's texts are like its labelled ones.

        Parameters
        ----------
        X : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``. If ``groups`` or ``sample_weight`` gives their number,
            they may come from an iterator, and are then never held all at once. X may also be a summary,
            which has its groups, audit and weights already.
        groups : array-like of shape (n_texts,), optional
            Each text's month, region or source. Each group gets its own shares.
        audit : array-like of shape (n_texts,), Series or mapping, optional
            The true labels of a random sample of the texts, with None for the others. If X has an index,
            a Series may hold only the audited texts. Otherwise a mapping may, by their positions.
            The model may have trained on them. By default, the audit is the random sample of ``label_next``,
            if these texts include it. With several labels a text, each is a list, which may be empty, or
            the audit is a table of 0 and 1 with NaN in the other rows.
        sample_weight : array-like of shape (n_texts,), optional
            Survey weights. Only their ratios matter.
        draws : int, default=1000
            How many draws to take from the posterior.
        random_state : int, generator or None, default=0
            Seeds those draws.
        partial : bool, default=False
            These texts are one part of a batch, such as a partition on a worker. Return their summary, whose
            size does not grow with their number. Add up the parts' summaries in order, with ``+`` or ``sum``,
            and pass the result as X. A part may be empty, or have no audited text.

        Returns
        -------
        ClassShares, or with ``partial`` a summary

        Examples
        --------
        >>> shares = clf.estimate_shares(test["text"], groups=[2024, 2025] * 45)
        >>> change = shares.difference(2024, 2025)
        >>> parts = [clf.estimate_shares(own, partial=True) for own in (test["text"][:50], test["text"][50:])]
        >>> clf.estimate_shares(sum(parts)).n_texts.tolist()
        [90]
        """
        fitted = self._fitted
        fitted.pair.spec.likelihood.require("estimate_shares")
        require_few_classes(len(self.classes_), "estimate_shares")
        if not isinstance(X, ShareSummary):
            index, chunks = self._share_chunks(X, [groups, sample_weight], partial)
            are_sets = fitted.threshold is not None
            batch = Batch.of(index, self.classes_, groups, audit, sample_weight, are_sets, partial)
            require_few_groups(fitted, batch.n_groups, draws)
            X = summarised(fitted, batch, self._scores(chunks, len(batch.group_of)))
        elif any(own is not None for own in (groups, audit, sample_weight)):
            raise ValueError("A summary has its groups, audit and weights. Pass them with each part's texts.")
        return X if partial else estimate_shares(fitted, X, draws, random_state)

    def explain(self, X: Any, *, words: int = 5, neighbours: int = 3, against: Any = None) -> pd.DataFrame:
        """Why each text got its class: its most telling words, and the training rows nearest to it.

        A word is tried by predicting the text again without it, so a text costs about 25 predictions. A
        longer text tries only the 24 words that favour its class most. Effects do not add up to the margin.

        Parameters
        ----------
        X : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``, which have no words.
        words : int, default=5
            The most words to name for a text.
        neighbours : int, default=3
            How many training rows to name.
        against : array-like of shape (n_texts,), optional
            A class for each text, such as its true label, to take the place of the runner-up. With several
            labels a text, it is the label to explain.

        Returns
        -------
        DataFrame
            One row a text, which a notebook shows with the words highlighted. ``margin`` is the logit of
            ``label`` less that of ``runner_up``. The lists ``words`` and ``effects`` say how far it falls
            without each word. ``nearest_rows`` are positions in the training data, counting from 0, with
            their ``nearest_labels`` and their cosine ``similarities``. With several labels a text, there is
            a row for each predicted label, or else for the likeliest, and ``margin`` is its logit.
        """
        require_count("words", words, least=0)
        require_count("neighbours", neighbours, least=0)
        posterior = self.posterior(X)
        if against is not None:
            against = label_indices(as_labels(against, len(posterior)), self.classes_)
        return explanation(self._fitted, posterior, words, neighbours, self.progress, against)

    def suspect_labels(self) -> pd.DataFrame:
        """Every training row, by the probability that its label is wrong, the most suspect first.

        Each row is judged by a head that has not trained on it. A fine-tuned classifier is refused.

        Returns
        -------
        DataFrame
            Each ``row``, counting from 0, with its ``label``, its ``probability_wrong``, and the class that
            is ``suggested`` when that label is set aside. A row of votes has its leading class as its label,
            and rows with no weight are left out. With several labels a text, there is a line for each given
            label and for the likelier absent ones, and its ``problem`` would be "wrong" or "missing".
        """
        return suspect_labels(self._fitted)

    def features(self, X: Any) -> Tensor:
        """The tensor φ(x), ``[text, feature]``, that ``model_`` and ``guide_`` take.

        Parameters
        ----------
        X : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``.

        Returns
        -------
        Tensor of shape (n_texts, n_features)
        """
        return mean_of_passes(self._encoded(self._checked(X)).features)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the share of labels or votes that name the predicted class, or a parent of it.

        With several labels a text it is the share of texts whose whole set is right, as in scikit-learn.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        inputs = self._checked(X)
        if self.threshold_ is not None:
            table = self._table(y, len(inputs))
            options: dict[str, Any] = {"sample_weight": sample_weight, "threshold": self.threshold_}
            return accuracy(table, self.predict_proba(X), classes=self.classes_, **options)
        annotations = as_annotations(y, len(inputs), sample_weight)
        class_info, entries = self._known(annotations), annotations.counted
        predicted = np.concatenate([part.mean.argmax(1) for part in self._in_chunks(inputs)])[entries["row"]]
        weights = entries["count"] * entries["weight"]
        if annotations.columns is None and not class_info.parents:  # an unknown label counts as a mistake
            return float(accuracy_score(entries["label"], self.classes_[predicted], sample_weight=weights))
        stands_for = np.vstack([np.eye(len(self.classes_), dtype=bool), class_info.members])
        right = stands_for[label_indices(entries["label"], class_info.nodes), predicted]
        return float(np.average(right, weights=weights))

    def conformalize(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take sets and thresholds from these rows, which the model must not have trained on.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`. Rows with only a parent as their label cannot be used, and are left out.
            Repeated texts and weights count in full, as the guarantee is for a stream of texts like these.

        Returns
        -------
        self

        Examples
        --------
        >>> clf = clf.conformalize(test["text"][:60], test["label"][:60])
        >>> clf.conformal_sets(test["text"][60:], level=0.9).shape
        (30, 10)
        """
        fitted, inputs = self._fitted, self._checked(X)
        if fitted.threshold is None:
            annotations = as_annotations(y, len(inputs), sample_weight)
            class_info = self._known(annotations)
            targets = gathered(annotations, np.arange(len(inputs)), class_info)
            if class_info.parents:
                parents = listing(class_info.parents)
                warn(f"Calibration leaves out the rows labelled with the parents {parents}.")
        else:
            weights = as_weights(sample_weight, len(inputs))
            targets = SetTargets.of(self._table(y, len(inputs)), weights, np.arange(len(inputs)))
        _warn_of_a_dominant_text(inputs)
        posterior = posterior_of(fitted, self._encoded(inputs))[targets.first_rows]
        held_out = HeldOut.of(
            targets, np.arange(len(targets)), posterior.mean, posterior.novelty, fitted.seed, trim=False
        )
        self._fitted_state = replace(fitted, conformal=held_out)
        return self

    def conformal_sets(self, X: Any, level: float = 0.9, *, per_class: bool = False) -> np.ndarray:
        """Sets that hold the true label with probability ``level``, bool ``[text, class]``.

        After :meth:`conformalize` that is guaranteed, on average over texts like the calibration rows;
        with ``per_class``, within each class. Before it, the threshold comes from the fit's out-of-fold
        predictions, which also chose the options, so it holds only approximately.

        An empty set means that no class is as likely as the true class usually is. It counts as a
        miss; give that text to a person. With several labels a text, ``level`` is the share of a text's
        labels that its set holds on average.

        Parameters
        ----------
        X : array-like of shape (n_texts,) or (n_texts, dimension)
            Texts, or vectors with ``encoder=None``.
        level : float, default=0.9
            How often a set should hold the label.
        per_class : bool, default=False
            Reach the level within each class.

        Returns
        -------
        ndarray of bool of shape (n_texts, n_classes)
        """
        require_level("level", level)
        return self.posterior(X).conformal_sets(level, per_class=per_class)

    def novelty_threshold(self, false_alarm_rate: float = 0.05) -> float:
        """The ``posterior.novelty`` that about this share of ordinary texts exceed.

        Parameters
        ----------
        false_alarm_rate : float, default=0.05
            The share of ordinary texts that may be called novel.

        Returns
        -------
        float
            It is infinite, with a warning, if there are too few calibration rows for the rate.
        """
        return thresholds.novelty_threshold(self._fitted.held_out, false_alarm_rate)

    def abstention_threshold(self, error_rate: float = 0.05, confidence: float | None = None) -> float:
        """Answer only texts whose ``confidence`` is at least this, to expect at most that error rate.

        Parameters
        ----------
        error_rate : float, default=0.05
            The share of the answered texts that may be wrong.
        confidence : float, optional
            The probability, such as 0.9, that the rate is kept. Without it, more texts are answered, and the
            true rate may fall on either side of ``error_rate``.

        Returns
        -------
        float
            It is infinite, if no threshold reaches the rate. A warning then says how many more labels would.
        """
        self._fitted.pair.spec.likelihood.require("abstention_threshold")
        return thresholds.abstention_threshold(self._fitted.held_out, error_rate, confidence)

    def expected_errors(self, threshold: float, answered: int, level: float = 0.9) -> tuple[int, int]:
        """The fewest and the most errors to expect among texts whose top probability reaches a threshold.

        Parameters
        ----------
        threshold : float
            Such as one from :meth:`abstention_threshold`.
        answered : int
            How many texts reach it.
        level : float, default=0.9
            The probability of the range.

        Returns
        -------
        lower, upper : int
        """
        self._fitted.pair.spec.likelihood.require("abstention_threshold")
        return thresholds.error_range(self._fitted.held_out, threshold, answered, level)

    def _table(self, y: Any, rows: int) -> np.ndarray:
        return as_label_sets(y, rows, self.classes_).on(self.classes_)

    def _known(self, annotations: Annotations) -> ClassInfo:
        class_info = ClassInfo.of_fitted(self.classes_, self._fitted.taxonomy, annotations.names)
        annotations.refuse_columns_outside(class_info.nodes, "the model")
        annotations.refuse_joined(class_info.nodes)
        return class_info

    def _checked(self, X: Any, first_row: int = 0) -> list[str] | Tensor:
        if self._fitted.encoder is not None:
            return as_texts(self._fitted.schema.texts_of(X), first_row)
        if feature_names(X) or self._fitted.feature_names:
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)  # the names alone
        vectors = as_vectors(X, first_row=first_row)
        if (found := vectors.shape[1]) != (expected := self.n_features_in_):
            raise ValueError(
                f"X has {found} features, but {type(self).__name__} is expecting {expected} features as "
                f"input. The vectors have {found} dimensions, but the training rows have {expected}."
            )
        return vectors

    def _encoded(self, inputs: list[str] | Tensor) -> Encoded:
        encoded = encode(self._fitted, inputs, self.progress)
        self._report_truncation(encoded.truncated, len(inputs))
        return encoded

    def _in_chunks(
        self, inputs: list[str] | Tensor, class_shares: Any = None, size: int = _CHUNK
    ) -> Iterator[Posterior]:
        return self._posteriors(_sliced(inputs, size), len(inputs), share_shift(self._fitted, class_shares))

    def _checked_chunks(self, rows: Iterator[Any], size: int) -> _Chunks:
        chunks = iter(lambda: list(islice(rows, size)), [])
        return (self._checked(chunk, i * size) for i, chunk in enumerate(chunks))

    def _share_chunks(self, X: Any, columns: list[Any], partial: bool) -> tuple[pd.Index | int, _Chunks]:
        """The texts' index or number, and their chunks."""
        if isinstance(X, Iterator) and (sizes := [len(own) for own in columns if isinstance(own, Sized)]):
            return sizes[0], self._checked_chunks(_exactly(sizes[0], X), _CHUNK)
        if partial and is_empty(X := list(X) if isinstance(X, Iterator) else X):
            return 0, []
        inputs = self._checked(X)
        index = X.index if isinstance(X, pd.Series | pd.DataFrame) else len(inputs)
        return index, _sliced(inputs, _CHUNK)

    def _scores(self, chunks: _Chunks, total: int) -> Iterator[Scores]:
        return self._predicting(chunks, total, Scorer(self._fitted, self.progress))

    def _posteriors(self, chunks: _Chunks, total: int | None, shift: Tensor | None) -> Iterator[Posterior]:
        fitted = self._fitted

        def predict(chunk: list[str] | Tensor, first_row: int) -> tuple[Posterior, np.ndarray]:
            encoded = encode(fitted, chunk, self.progress, first_row)
            return posterior_of(fitted, encoded, shift), encoded.truncated

        return self._predicting(chunks, total, predict)

    def _predicting(
        self, chunks: _Chunks, total: int | None, predict: Callable[[Any, int], tuple[_Result, np.ndarray]]
    ) -> Iterator[_Result]:
        """``predict`` takes a chunk and its first row, and also tells which of its rows were truncated."""
        done, truncated = 0, []
        with progress_bar(self.progress, "Predicting", total) as bar:
            for chunk in chunks:
                result, cut = predict(chunk, done)
                truncated += (done + cut).tolist()
                done += len(chunk)
                bar.update(len(chunk))
                yield result
        self._report_truncation(np.array(truncated), done)
