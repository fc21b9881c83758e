"""The Pyro models and the guide.

All are called as ``program(features, labels=None, total=None)``: ``features`` is ``[text, feature]``,
``labels`` is what the likelihood observes, and ``total`` is how many texts these are a minibatch of.
"""

import weakref
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.runtime import effectful
from torch import Tensor, nn

from .._core.distributions import MatrixNormal, draws_like, project
from .._core.link import SOFTMAX
from .._core.logits.sampled import as_logits
from .._core.parts import Context
from ..likelihoods import Likelihood
from ..likelihoods._categorical import CategoricalLabel

_PENALTY: Any = {"is_penalty": True}


class Head(nn.Module):
    """f(x) = Wᵀφ(x), with the weights ``[feature, class]``."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights.clone())

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weights


class Model(nn.Module):
    """What both models hold: the likelihood with its module ``label``, and which classes have rows."""

    label: Any
    absent: Tensor
    parents: Tensor | None

    def __init__(self, likelihood: Likelihood, weight_prior: nn.Module | None, context: Context) -> None:
        super().__init__()
        self.likelihood, self.label, self.weight_prior = likelihood, likelihood.build(context), weight_prior
        # That a class never occurred says nothing of its texts, so single labels only compare the others.
        absent = (context.counts == 0) & (context.rates is None)
        self.register_buffer("absent", -1e4 * absent, persistent=False)
        self.register_buffer("parents", context.parents, persistent=False)

    @property
    def is_plain(self) -> bool:
        """Whether labels are drawn from softmax z and nothing else, for which there are closed forms."""
        return type(self.label) is CategoricalLabel and type(self.likelihood).observed is Likelihood.observed

    def observed(self, logits: Tensor, labels: Tensor | None) -> Any:
        """The distribution of the labels, for a text that may be of any class."""
        return self.likelihood.observed(self.label(logits), labels, self.parents)

    def log_likelihood(self, logits: Tensor, labels: Tensor) -> tuple[float, Tensor]:
        """Of all these labels, with its gradient in the logits."""
        if self.is_plain and labels.dim() == 1:
            log_proba, given = logits.log_softmax(1), (torch.arange(len(labels)), labels)
            total = log_proba[given].sum().item()
            return total, log_proba.exp_().neg_().index_put_(given, torch.ones(()), accumulate=True)
        log_prob = self.observed(logits.requires_grad_(), labels).log_prob(labels).sum()
        return log_prob.item(), torch.autograd.grad(log_prob, logits)[0]

    def observe(self, logits: Tensor, labels: Tensor | None, expected: Callable[[Any], Any]) -> Tensor:
        """The site ``label``. ``expected`` offers the ELBO a better estimate of its term."""
        if labels is None:
            return pyro.sample("label", self.observed(logits, None))
        infer: Any = {"expected_log_prob": expected}
        return pyro.sample("label", self.observed(logits + self.absent, labels), obs=labels, infer=infer)

    def prior_logits(self, features: Tensor, count: int) -> Tensor:
        """Draws from the prior, ``[draw, text, class]``."""
        raise NotImplementedError


class TextModel(Model):
    """Each text has a latent of its own: its ``"logits"`` z(x), or its ``"probs"`` π(x).

    The penalty on the head's weights is no part of that story, since the head belongs to the guide. It is
    a factor beside the labels and not in the guide, where ψ would scale it.
    """

    head: Head

    def __init__(self, latent: str, prior: nn.Module, head: Head, *shared: Any) -> None:
        super().__init__(*shared)
        self.latent, self.prior = latent, prior
        vars(self)["head"] = head  # not as a submodule, so that its weights are the guide's alone

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> Tensor:
        def under_dirichlet(guide: Mapping[str, Any]) -> Tensor | None:
            # Exact; sampling log π_y is badly biased at small α.
            if self.is_plain and isinstance(q := guide.get("probs"), torch.distributions.Dirichlet):
                return self.label.under_dirichlet(q.concentration, labels, self.parents)
            return None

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
    #: Whether the logits are a latent site, so that a guide can give each text a spread of its own.
    logits_are_latent = False

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> Tensor:
        def by_local_draws(guide: Mapping[str, Any]) -> Tensor | None:
            # A draw for each text has the same mean as one W for all, and far less variance.
            if not draws_like(q := guide.get("weights"), MatrixNormal):
                return None
            return self.observed(q.marginal(features).rsample() + self.absent, labels).log_prob(labels)

        declare_parameters(self, "model")
        weights = pyro.sample("weights", self.weight_prior())
        with texts_plate(features, total):
            logits = project(features, weights)
            if labels is None and self.logits_are_latent:
                logits = pyro.sample("logits", dist.Delta(logits, event_dim=1))
            elif labels is None:
                pyro.deterministic("logits", logits, event_dim=1)
            return self.observe(logits, labels, by_local_draws)

    def prior_logits(self, features: Tensor, count: int) -> Tensor:
        prior = self.weight_prior()
        return torch.stack([features @ prior.sample() for _ in range(count)])


class GuideProgram(nn.Module):
    """``family`` is the module that a guide built. With None, all the mass is at the head's own value."""

    def __init__(self, latent: str, head: Head, family: nn.Module | None) -> None:
        super().__init__()
        self.latent, self.head, self.family = latent, head, family

    def distribution(self, features: Tensor) -> Any:
        """The latent's distribution as it is trained. It runs no Pyro statement."""
        if self.latent == "weights":
            weights = self.head.weights
            return dist.Delta(weights, event_dim=2) if self.family is None else self.family(weights)
        location = self.head(features)
        if self.family is None:
            return dist.Delta(SOFTMAX(location) if self.latent == "probs" else location, event_dim=1)
        return self.family(features, location)

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> None:
        declare_parameters(self, "guide")
        with nullcontext() if self.latent == "weights" else texts_plate(features, total):
            pyro.sample(self.latent, self.distribution(features))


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
            _local_param(name, value, constraint=dist.constraints.real, name=name)


@effectful(type="param")
def _local_param(_name: str, value: Tensor, **_: Any) -> Tensor:
    return value
