"""What a fit leaves, as scikit-learn's attributes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from torch import nn

from .._features.blocks import Column, Layers
from .._training.calibration import CalibratedGuide
from .._training.consensus import Consensus
from .._training.result import FittedModel
from ..metrics import agreement


class OutOfFold(NamedTuple):
    """Calibrated predictions for training rows, each by a model that had not trained on it.

    Attributes
    ----------
    rows : ndarray of shape (n_held_out,)
        Positions in the training data, one for each text. Of many texts, only some are held out.
        If ``label_next`` picked the texts, these are its random sample.
    labels : ndarray of shape (n_held_out,)
        Their labels. For a text with several votes, one of them is drawn at random. With several labels a
        text, they are a table of 0, 1 and NaN with a column a class.
    proba : ndarray of shape (n_held_out, n_classes)
        Their probabilities.
    """

    rows: np.ndarray
    labels: np.ndarray
    proba: np.ndarray


class _WithoutRaters(AttributeError, ValueError):
    """A mistake for a method, and for an attribute its absence."""


class FittedAttributes:
    _fitted_state: FittedModel

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted_state")

    @property
    def _fitted(self) -> FittedModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._fitted_state

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of every result."""
        return self._fitted.classes

    @property
    def n_features_in_(self) -> int:
        """The length of the vectors. As in scikit-learn, a classifier of texts has no such attribute."""
        if self._fitted.encoder is not None:
            raise AttributeError("A classifier of texts has no n_features_in_.")
        return self._fitted.pair.feature_map.dimension

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the vectors' columns, if the fit was given a table with such names."""
        if self._fitted.feature_names is None:
            raise AttributeError("The classifier was not fitted on a table of vectors with named columns.")
        return np.array(self._fitted.feature_names, dtype=object)

    @property
    def model_(self) -> nn.Module:
        """The Pyro model, called as ``model_(features, labels=None, total=None)``."""
        return self._fitted.pair.model

    @property
    def guide_(self) -> nn.Module:
        """The Pyro guide, with the model's signature. Without labels it samples what ``posterior`` gives."""
        return CalibratedGuide(self._fitted.pair, self._fitted.calibration)

    @property
    def history_(self) -> pd.DataFrame:
        """The loss and its likelihood, prior and entropy terms at each step, per training row."""
        return self._fitted.history

    @property
    def temperature_(self) -> float:
        """What the logits' location is divided by; 1 without calibration."""
        return self._fitted.calibration.temperature

    @property
    def threshold_(self) -> float | None:
        """With several labels a text, the probability from which one is predicted; otherwise None."""
        return self._fitted.threshold

    @property
    def is_ordered_(self) -> bool:
        """Whether the fit took the classes to have an order, which is then that of ``classes_``."""
        return self._fitted.pair.spec.likelihood.is_ordered

    @property
    def _consensus(self) -> Consensus:
        if self._fitted.consensus is None:
            raise _WithoutRaters("The classifier was fitted without raters=.")
        return self._fitted.consensus

    def consensus(self) -> pd.DataFrame:
        """Each training text's likeliest class, from its raters' labels and from the text itself.

        Returns
        -------
        DataFrame
            A row a text, with its first ``row`` in the training data, its ``label`` and that label's
            ``probability``. A trusted label has the probability 1.
        """
        rows, proba = self._consensus.rows, self.consensus_proba_
        return pd.DataFrame(
            {"row": rows, "label": self.classes_[proba.argmax(1)], "probability": proba.max(1)}
        )

    @property
    def consensus_proba_(self) -> np.ndarray:
        """``[text, class]``: all the probabilities behind :meth:`consensus`."""
        return self._consensus.proba.astype(float)

    @property
    def raters_(self) -> pd.DataFrame:
        """By rater: the number of ``labels``, and their ``accuracy`` with a 90% interval.

        With trusted labels, it rests on the random ones among those.
        """
        return self._consensus.accuracies(self._fitted.raters)

    @property
    def rater_confusions_(self) -> pd.DataFrame:
        """By rater and true class, how many of those texts got each label. A doubtful text is shared out."""
        return self._consensus.confusions(self._fitted.raters, self.classes_)

    @property
    def agreement_(self) -> float:
        """Krippendorff's α among all the raters; the ordinal one if the classes are ordered."""
        _, texts, _, labels = self._consensus.votes
        return agreement(texts, labels, order=range(len(self.classes_)) if self.is_ordered_ else None)

    @property
    def word_weight_(self) -> float:
        """The words' weight beside the embedding's 1. At 0 the model uses no words."""
        return self._fitted.pair.spec.block_weights.get("words", 0.0)

    @property
    def layer_weight_(self) -> float:
        """The inner layers' weight beside the embedding's 1. At 0 the model does not use them."""
        return self._fitted.pair.spec.block_weights.get(Layers.kind, 0.0)

    @property
    def column_weights_(self) -> dict[str, float]:
        """By name, each further column's weight beside the embedding's 1."""
        weights = self._fitted.pair.spec.block_weights
        return {name: weights[Column.name(at)] for at, name in enumerate(self._fitted.schema.columns)}

    @property
    def encoder_name_(self) -> str | None:
        """The model on the hub or the folder that the fit used; None for vectors and after fine-tuning."""
        return None if self._fitted.encoder is None else self._fitted.encoder.name

    @property
    def pool_weight_(self) -> float:
        """How far the unlabelled texts moved the prior's mean. At 0 the fit did not use them."""
        return self._fitted.pair.spec.pool_weight

    @property
    def n_rows_(self) -> int:
        """How many labelled rows the fit was given."""
        return self._fitted.n_rows

    @property
    def class_shares_(self) -> np.ndarray:
        """Each class's share of the training labels, which the probabilities take for granted."""
        return self._fitted.training_shares

    @property
    def spread_from_votes_(self) -> bool:
        """Whether the intervals are for the share of voters, as learned from how the votes divide."""
        return self._fitted.calibration.disagreement is not None

    @property
    def n_truncated_(self) -> int:
        """How many training texts were too long to be read to their end."""
        return self._fitted.n_truncated

    @property
    def out_of_fold_(self) -> OutOfFold:
        """The fit's predictions for the rows that it held out; after ``label_next``, for the random ones."""
        held_out = self._fitted.sample or self._fitted.out_of_fold
        labels = self.classes_[held_out.labels] if self.threshold_ is None else held_out.labels
        return OutOfFold(held_out.rows, labels, held_out.proba)

    @property
    def out_of_fold_weights_(self) -> np.ndarray | None:
        """The weights that validation gave the rows of ``out_of_fold_``; None if all are equal."""
        return (self._fitted.sample or self._fitted.out_of_fold).weights

    @property
    def rows_were_chosen_(self) -> bool:
        """Whether the fit found the random sample of ``label_next``, and so takes the rest as chosen."""
        return self._fitted.sample is not None
