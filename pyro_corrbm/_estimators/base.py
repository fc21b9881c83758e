"""What the three classifiers share: scikit-learn's protocol, prediction and decisions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from torch import Tensor, nn

from .._data.class_info import ClassInfo, gather
from .._data.inputs import as_labels, as_texts, as_vectors
from .._data.labels import label_indices
from .._features.encoder import Encoder
from .._model.pair import ModelSpec
from .._posterior.posterior import Posterior
from .._posterior.prediction import FittedModel
from .._posterior.thresholds import HeldOut
from .._saving.folder import write_model
from .._training.finetuning.settings import FineTune
from .._training.plan import FitPlan
from .._utils.checks import require_count, require_level
from .._utils.messages import progress_bar, warn_of_truncation
from .._utils.randomness import RandomState, as_seed

EncoderOption = str | os.PathLike[str] | Encoder | None
_CHUNK = 4096


class OutOfFold(NamedTuple):
    """Calibrated predictions for training rows, each by a model that had not trained on it."""

    rows: np.ndarray  #: positions in the training data; of many rows, only some are held out
    labels: np.ndarray
    proba: np.ndarray


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Subclasses give the constructor and ``_recipe``."""

    encoder: EncoderOption
    calibrate: bool
    finetune: bool | FineTune
    random_state: RandomState
    progress: bool

    def _recipe(self) -> ModelSpec:
        raise NotImplementedError

    def _knowledge(self, labels: np.ndarray, dimension: int | None) -> ClassInfo:
        return replace(gather(labels, None, None, None, dimension), descriptions=None)

    def _part(self, name: str) -> Any:
        """The object that an option stands for, such as an Encoder for a name; None if there is none."""
        value = getattr(self, name)
        if name == "encoder" and isinstance(value, str | os.PathLike):
            return Encoder(value)
        if name == "finetune" and isinstance(value, bool | np.bool_):
            return FineTune() if value else None
        return value

    def set_params(self, **params: Any) -> Self:
        """Set options. ``prior__sigma0=…`` changes a copy of the prior, and so no other classifier."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        nested = {key: value for key, value in params.items() if "__" in key}
        for name in self._get_param_names():
            if any(key.startswith(f"{name}__") for key in nested):
                if not isinstance(part := self._part(name), BaseEstimator):
                    raise ValueError(f"{name}={getattr(self, name)!r} has no options of its own.")
                setattr(self, name, clone(part))
        return super().set_params(**nested)

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on texts, or on vectors with ``encoder=None``, and their string or integer labels."""
        job = self._job(X, y)
        self._fitted_state = job.run()
        self._report_truncation(self.n_truncated_, len(job.inputs))
        return self

    def _job(self, X: Any, y: Any) -> FitPlan:
        """All the checks of a fit, and none of its slow work."""
        encoder, finetune, recipe = self._part("encoder"), self._part("finetune"), self._recipe()
        if not isinstance(encoder, Encoder | None):
            raise TypeError(f"encoder must be a name, a folder, an Encoder or None; got {encoder!r:.80}.")
        if not isinstance(finetune, FineTune | None):
            raise TypeError(f"finetune must be True, False or a FineTune; got {finetune!r}.")
        if finetune is not None:
            finetune._check(self.random_state)
            if encoder is None:
                raise ValueError("finetune needs texts and an encoder, but encoder is None.")
        recipe.check()
        inputs = as_vectors(X) if encoder is None else as_texts(X)
        labels = as_labels(y, len(inputs))
        knowledge = self._knowledge(labels, inputs.shape[1] if isinstance(inputs, Tensor) else None)
        recipe.prior._check_classes(knowledge.classes.tolist(), knowledge.sources)
        return FitPlan(
            inputs=inputs,
            labels=label_indices(labels, knowledge.classes),
            knowledge=knowledge,
            recipe=recipe,
            encoder=encoder,
            finetune=finetune,
            dropout_draws=0,
            calibrate=self.calibrate,
            seed=as_seed(self.random_state),
            progress=self.progress,
        )

    def posterior(self, X: Any, *, class_shares: Any = None) -> Posterior:
        """The posterior over each text's class probabilities.

        :param class_shares: label -> the share expected in use, where that differs from the training
            rows'. Counts will do.
        """
        fitted = self._fitted
        posterior = fitted.posterior(fitted.checked(X), fitted.shift(class_shares), self.progress)
        self._report_truncation(posterior.n_truncated, len(posterior))
        return posterior

    def stream(
        self, X: Iterable[Any], *, chunk_size: int = _CHUNK, class_shares: Any = None
    ) -> Iterator[Posterior]:
        """Posteriors for chunks of any iterable of texts, in memory that does not grow with their number."""
        require_count("chunk_size", chunk_size)
        fitted, shift = self._fitted, self._fitted.shift(class_shares)
        if isinstance(X, str | bytes | Mapping | Set | pd.DataFrame):  # iterating would not give rows
            X = fitted.checked(X)
        remaining, total = iter(X), len(X) if isinstance(X, Sized) else None

        def posteriors() -> Iterator[Posterior]:  # apart, so that the checks above run at the call
            done, truncated = 0, 0
            with progress_bar(self.progress, "Predicting", total) as bar:
                while chunk := list(islice(remaining, chunk_size)):
                    posterior = fitted.posterior(fitted.checked(chunk, done), shift, self.progress)
                    done, truncated = done + len(chunk), truncated + posterior.n_truncated
                    bar.update(len(chunk))
                    yield posterior
            self._report_truncation(truncated, done)

        return posteriors()

    def predict_proba(self, X: Any, *, class_shares: Any = None) -> np.ndarray:
        """The posterior mean, ``[text, class]`` in the order of ``classes_``."""
        return np.concatenate([part.mean for part in self._chunks(X, class_shares)])

    def predict(self, X: Any, *, class_shares: Any = None) -> np.ndarray:
        """Each text's likeliest label."""
        return np.concatenate([self.classes_[part.mean.argmax(1)] for part in self._chunks(X, class_shares)])

    def _chunks(self, X: Any, class_shares: Any) -> Iterator[Posterior]:
        inputs = self._fitted.checked(X)  # all rows, before any is encoded
        return self.stream(
            inputs.numpy() if isinstance(inputs, Tensor) else inputs, class_shares=class_shares
        )

    def features(self, X: Any) -> Tensor:
        """The tensor φ(x), ``[text, feature]``, that ``model_`` and ``guide_`` take."""
        return self._fitted.pair.feature_map(self.posterior(X)._vectors)

    def conformalize(self, X: Any, y: Any) -> Self:
        """Take sets and thresholds from these rows, which the model must not have trained on."""
        inputs = self._fitted.checked(X)
        labels = label_indices(as_labels(y, len(inputs)), self.classes_)
        posterior = self.posterior(inputs)
        held_out = HeldOut(np.arange(len(labels)), labels, posterior.mean, posterior.novelty)
        self._fitted_state = replace(self._fitted, conformal=held_out)
        return self

    def conformal_sets(self, X: Any, level: float = 0.9, *, per_class: bool = False) -> np.ndarray:
        """Sets that hold the true label with probability ``level``, bool ``[text, class]``.

        After :meth:`conformalize` that is guaranteed, on average over texts like the calibration rows;
        with ``per_class``, within each class. Before it, the threshold comes from the fit's out-of-fold
        predictions, which also chose the options, so it holds only approximately.

        An empty set means that no class is as likely as the true class usually is. It counts as a
        miss; give that text to a person.
        """
        require_level("level", level)
        return self.posterior(X).conformal_sets(level, per_class=per_class)

    def novelty_threshold(self, false_alarm_rate: float = 0.05) -> float:
        """The ``posterior.novelty`` that about this share of ordinary texts exceed."""
        return self._fitted.held_out.novelty_threshold(false_alarm_rate)

    def abstention_threshold(self, error_rate: float = 0.05) -> float:
        """Answer only texts whose top probability is at least this, to expect at most that error rate."""
        return self._fitted.held_out.abstention_threshold(error_rate)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a folder, atomically. The folder must be new, empty or an earlier model."""
        write_model(path, type(self).__name__, self.get_params(deep=False), self._fitted)

    def _report_truncation(self, truncated: int, texts: int) -> None:
        if encoder := self._fitted.encoder:
            warn_of_truncation(truncated, texts, encoder.network.max_length)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted_state")

    @property
    def _fitted(self) -> FittedModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._fitted_state

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted.classes

    @property
    def model_(self) -> nn.Module:
        """The Pyro model, called as ``model_(features, labels=None, total=None)``. Not calibrated."""
        return self._fitted.pair.model

    @property
    def guide_(self) -> nn.Module:
        """The Pyro guide, with the model's signature. Not calibrated."""
        return self._fitted.pair.guide

    @property
    def history_(self) -> pd.DataFrame:
        """The loss and its likelihood, prior and entropy terms at each step, per training row."""
        return self._fitted.history

    @property
    def temperature_(self) -> float:
        return self._fitted.temperature

    @property
    def n_truncated_(self) -> int:
        """How many training texts were longer than the encoder's limit."""
        return self._fitted.n_truncated

    @property
    def out_of_fold_(self) -> OutOfFold:
        held_out = self._fitted.out_of_fold
        return OutOfFold(held_out.rows, self.classes_[held_out.labels], held_out.proba)
