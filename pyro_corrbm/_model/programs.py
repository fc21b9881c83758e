"""The Pyro models and guides.

All are called as ``program(features, labels=None, total=None)``: ``features`` is ``[text, feature]``,
``labels`` holds class indices, and ``total`` is the size of the data that the texts are a minibatch of.
Parameters live in the modules, never in Pyro's global store.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from .._core.distributions import MatrixNormal, project

# Added to the logit of a class without rows: that it never occurred says nothing about its texts.
_ABSENT = -1e4
Expectation = Callable[[Mapping[str, Any]], Tensor | None]


def _texts(features: Tensor, total: int | None) -> pyro.plate:
    rows = torch.arange(len(features), device=features.device)
    return pyro.plate("texts", total or len(features), subsample=rows, dim=-1)


def _sample_label(fn: dist.Categorical, labels: Tensor | None, expected: Expectation | None = None) -> Tensor:
    if labels is not None and labels.dim() != 1:  # [text, 1] would broadcast without complaint
        raise ValueError(f"labels must have shape [text]; got {list(labels.shape)}.")
    infer: Any = {"expected_log_prob": expected} if expected and labels is not None else {}
    return pyro.sample("label", fn, obs=labels, infer=infer)


class Model(nn.Module):
    """What the three models hold: the priors, and which classes have rows."""

    absent: Tensor

    def __init__(self, prior: nn.Module, weight_prior: nn.Module | None, counts: Tensor) -> None:
        super().__init__()
        self.prior, self.weight_prior = prior, weight_prior
        self.register_buffer("absent", _ABSENT * (counts == 0), persistent=False)

    def sample_weights(self) -> Tensor | None:
        return None if self.weight_prior is None else pyro.sample("weights", self.weight_prior())

    def categorical(self, logits: Tensor, labels: Tensor | None) -> dist.Categorical:
        return dist.Categorical(logits=logits if labels is None else logits + self.absent)


class LogitModel(Model):
    """z(x) ~ prior, y ~ Categorical(softmax z). The site ``weights`` is the L2 penalty, if any."""

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> Tensor:
        self.sample_weights()
        with _texts(features, total):
            logits = pyro.sample("logits", self.prior(features))
            return _sample_label(self.categorical(logits, labels), labels)


class ProbabilityModel(Model):
    """π(x) ~ prior, y ~ Categorical(π). The site ``weights`` is the L2 penalty, if any."""

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> Tensor:
        def digamma_likelihood(guide: Mapping[str, Any]) -> Tensor | None:
            # Exact; sampling log π_y is badly biased at small α.
            if labels is None or not isinstance(guide.get("probs"), torch.distributions.Dirichlet):
                return None
            alpha = guide["probs"].concentration
            return alpha[..., torch.arange(len(labels)), labels].digamma() - alpha.sum(-1).digamma()

        self.sample_weights()
        with _texts(features, total):
            probs = pyro.sample("probs", self.prior(features))
            return _sample_label(dist.Categorical(probs), labels, digamma_likelihood)


class WeightModel(Model):
    """W ~ prior, y ~ Categorical(softmax Wᵀφ(x)): one global latent for all texts."""

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> Tensor:
        def local_likelihood(guide: Mapping[str, Any]) -> Tensor | None:
            # A draw for each text has the same mean as one W for all, and far less variance.
            if not isinstance(guide.get("weights"), MatrixNormal):
                return None
            return self.categorical(guide["weights"].marginal(features).rsample(), labels).log_prob(labels)

        weights = self.sample_weights()
        assert weights is not None
        with _texts(features, total):
            logits = project(features, weights)
            if labels is None:
                pyro.deterministic("logits", logits, event_dim=1)
            return _sample_label(self.categorical(logits, labels), labels, local_likelihood)


class Head(nn.Module):
    """The weights of f(x) = Wᵀφ(x), ``[feature, class]``."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights.clone())


class AmortisedGuide(nn.Module):
    """A distribution for each text around f(x). With ``family=None``, f(x) itself."""

    def __init__(self, head: Head, family: nn.Module | None, latent: str, penalised: bool) -> None:
        super().__init__()
        self.head, self.family, self.latent, self.penalised = head, family, latent, penalised

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> None:
        weights = self.head.weights
        if self.penalised:
            pyro.sample("weights", dist.Delta(weights, event_dim=2))
        location = features @ weights
        with _texts(features, total):
            if self.family is not None:
                pyro.sample(self.latent, self.family(features, location))
            else:
                point = location.softmax(-1) if self.latent == "probs" else location
                pyro.sample(self.latent, dist.Delta(point, event_dim=1))

    def collapsed(self) -> AmortisedGuide:
        """A guide with the same head and no spread, whose optimum is the posterior mode."""
        return AmortisedGuide(self.head, None, self.latent, self.penalised)


class WeightGuide(nn.Module):
    """A distribution around the head's weights. With ``family=None``, the weights themselves."""

    def __init__(self, head: Head, family: nn.Module | None) -> None:
        super().__init__()
        self.head, self.family = head, family

    def distribution(self) -> Any:
        weights = self.head.weights
        return dist.Delta(weights, event_dim=2) if self.family is None else self.family(weights)

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> None:
        pyro.sample("weights", self.distribution())

    def collapsed(self) -> WeightGuide:
        """A guide with the same head and no spread, whose optimum is the posterior mode."""
        return WeightGuide(self.head, None)
