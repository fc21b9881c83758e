"""The Pyro models: a prior and a likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor, nn

from .._core.distributions import MatrixNormal, draws_like, project
from .._core.logits.sampled import as_logits
from .likelihoods import Expectation, Likelihood
from .program import Head, declare_parameters, texts_plate

# Added to the logit of a class without rows: that it never occurred says nothing about its texts.
_ABSENT = -1e4
_PENALTY: Any = {"is_penalty": True}


class Model(nn.Module):
    """What both models hold: the likelihood, and which classes have rows."""

    absent: Tensor

    def __init__(self, likelihood: Likelihood, weight_prior: nn.Module | None, counts: Tensor) -> None:
        super().__init__()
        self.likelihood, self.weight_prior = likelihood, weight_prior
        self.register_buffer("absent", _ABSENT * (counts == 0), persistent=False)

    def observe(self, logits: Tensor, labels: Tensor | None, expected: Expectation) -> Tensor:
        return self.likelihood.observe(logits if labels is None else logits + self.absent, labels, expected)

    def prior_logits(self, features: Tensor, count: int) -> Tensor:
        """Draws from the prior, ``[draw, text, class]``."""
        raise NotImplementedError


class TextModel(Model):
    """Each text has a latent of its own: its ``"logits"`` z(x), or its ``"probs"`` π(x).

    The penalty on the head's weights is no part of that story, since the head belongs to the guide. It is
    a factor beside the labels and not in the guide, where ψ would scale it.
    """

    head: Head

    def __init__(
        self,
        latent: str,
        prior: nn.Module,
        likelihood: Likelihood,
        weight_prior: nn.Module | None,
        head: Head,
        counts: Tensor,
    ) -> None:
        super().__init__(likelihood, weight_prior, counts)
        self.latent, self.prior = latent, prior
        vars(self)["head"] = head  # not as a submodule, so that its weights are the guide's alone

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> Tensor:
        def under_dirichlet(guide: Mapping[str, Any]) -> Tensor | None:
            # Exact; sampling log π_y is badly biased at small α.
            if labels is None or not isinstance(guide.get("probs"), torch.distributions.Dirichlet):
                return None
            return self.likelihood.dirichlet_log_prob(guide["probs"].concentration, labels)

        declare_parameters(self, "model")
        if labels is not None and self.weight_prior is not None:
            with poutine.infer_config(config_fn=lambda site: _PENALTY):
                pyro.factor("weight_penalty", self.weight_prior().log_prob(self.head.weights))
        with texts_plate(features, total):
            value = pyro.sample(self.latent, self.prior(features))
            return self.observe(as_logits(value, self.latent), labels, under_dirichlet)

    def prior_logits(self, features: Tensor, count: int) -> Tensor:
        return as_logits(self.prior(features).expand((len(features),)).sample((count,)), self.latent)


class WeightModel(Model):
    """One latent for all texts: the weights W, which give each text the logits Wᵀφ(x)."""

    weight_prior: nn.Module

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> Tensor:
        def by_local_draws(guide: Mapping[str, Any]) -> Tensor | None:
            # A draw for each text has the same mean as one W for all, and far less variance.
            if labels is None or not draws_like(q := guide.get("weights"), MatrixNormal):
                return None
            logits = q.marginal(features).rsample() + self.absent
            return self.likelihood.distribution(logits, labels).log_prob(labels)

        declare_parameters(self, "model")
        weights = pyro.sample("weights", self.weight_prior())
        with texts_plate(features, total):
            logits = project(features, weights)
            if labels is None:
                pyro.deterministic("logits", logits, event_dim=1)
            return self.observe(logits, labels, by_local_draws)

    def prior_logits(self, features: Tensor, count: int) -> Tensor:
        prior = self.weight_prior()
        return torch.stack([features @ prior.sample() for _ in range(count)])

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        # Format 1, and its checkpoints, also kept the prior on the logits, which this model never used.
        for key in [key for key in state if key.startswith(f"{prefix}prior.")]:
            del state[key]
        super()._load_from_state_dict(state, prefix, *args)
