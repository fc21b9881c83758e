"""The Pyro guide: a linear head, and a family of distributions around it."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import pyro
import pyro.distributions as dist
from torch import Tensor, nn

from .program import Head, declare_parameters, texts_plate


class GuideProgram(nn.Module):
    """``family`` is the module that a guide built. With None, all the mass is at the head's own value."""

    def __init__(self, latent: str, head: Head, family: nn.Module | None) -> None:
        super().__init__()
        self.latent, self.head, self.family = latent, head, family

    def distribution(self, features: Tensor) -> Any:
        """The latent's distribution, for training and for prediction. It runs no Pyro statement."""
        if self.latent == "weights":
            weights = self.head.weights
            return dist.Delta(weights, event_dim=2) if self.family is None else self.family(weights)
        location = self.head(features)
        if self.family is None:
            return dist.Delta(location.softmax(-1) if self.latent == "probs" else location, event_dim=1)
        return self.family(features, location)

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> None:
        declare_parameters(self, "guide")
        with nullcontext() if self.latent == "weights" else texts_plate(features, total):
            pyro.sample(self.latent, self.distribution(features))

    def collapsed(self) -> GuideProgram:
        """A guide with the same head and no spread, whose optimum is the posterior mode."""
        return GuideProgram(self.latent, self.head, None)
