"""Likelihoods: how a text's label follows from its logits, and the base class for your own."""

from .._core.link import Link, Sigmoid, Softmax
from ._base import Likelihood
from ._categorical import Categorical, Votes
from ._multilabel import MultiLabel
from ._ordinal import Ordinal

__all__ = ["Categorical", "Likelihood", "Link", "MultiLabel", "Ordinal", "Sigmoid", "Softmax", "Votes"]
