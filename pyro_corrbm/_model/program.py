"""What the Pyro models and guides share.

All are called as ``program(features, labels=None, total=None)``: ``features`` is ``[text, feature]``,
``labels`` is in the likelihood's form, and ``total`` is how many texts these are a minibatch of.
"""

from __future__ import annotations

import weakref
from typing import Any

import pyro
import torch
from pyro.distributions import constraints
from pyro.poutine.runtime import effectful
from torch import Tensor, nn


def texts_plate(features: Tensor, total: int | None) -> pyro.plate:
    rows = torch.arange(len(features), device=features.device)
    return pyro.plate("texts", total or len(features), subsample=rows, dim=-1)


def declare_parameters(module: nn.Module, prefix: str) -> None:
    """Like ``pyro.module``, so that ``SVI`` trains them, but with no entry in Pyro's global store.

    In the store, two classifiers' parameters would share their names, and never be freed.
    """
    for name, parameter in module.named_parameters(prefix):
        if parameter.requires_grad:
            value: Any = parameter.view_as(parameter)  # a parameter with this attribute could not be copied
            value.unconstrained = weakref.ref(parameter)
            _local_param(name, value, constraint=constraints.real, name=name)


@effectful(type="param")
def _local_param(_name: str, value: Tensor, **_: Any) -> Tensor:
    return value


class Head(nn.Module):
    """f(x) = Wᵀφ(x), with the weights ``[feature, class]``."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights.clone())

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weights
