"""A prior, a guide and ψ: first as a recipe, then built into a model and guide that can be trained."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from sklearn.base import clone
from torch import Tensor, nn

from .._core.distributions import LogDirichlet, MatrixNormal, ScaledCorrelatedNormal
from .._core.logits import (
    CustomBeliefs,
    DirichletBeliefs,
    LogitPosterior,
    NormalLogits,
    SharedWeightBeliefs,
    StoredBeliefs,
)
from .._core.parts import Context, GuideContext, Ladder
from .._features.feature_map import FeatureMap
from .._utils.checks import is_auto, require_positive
from ..guides import Dirichlet, Guide, Structured, WeightSpace
from ..guides._point import Point
from ..guides._weight_space import MODE_SCALES
from ..priors import Dirichlet as DirichletPrior
from ..priors import Prior
from ..priors._base import WeightPrior
from ..priors._normal import NormalPrior
from .novelty import Novelty
from .programs import AmortisedGuide, Head, LogitModel, Model, ProbabilityModel, WeightGuide, WeightModel

_VALID_PAIRS = (
    "Valid pairs: priors Correlated and Independent with guides WeightSpace, Structured, Diagonal and "
    "LowRank; the Dirichlet prior with the Dirichlet guide; your own prior on logits with Structured, "
    "Diagonal, LowRank or your own guide."
)


def default_guide(prior: Prior) -> Guide:
    return Dirichlet() if getattr(prior, "latent", None) == "probs" else Structured()


@dataclass(frozen=True)
class ModelSpec:
    """Specifications whose options may still be ``"auto"``."""

    prior: Prior
    guide: Guide
    psi: float | str
    #: The most rounds of L-BFGS. Without a weight penalty, stopping early is all that regularises.
    rounds: int = 16

    @property
    def on_weights(self) -> bool:
        return self.guide.latent == "weights"

    @property
    def normal_prior(self) -> bool:
        """Whether the logits' prior is N(M0ᵀφ, σ0²P0), which a prior on the weights can stand for."""
        return type(self.prior).build is NormalPrior.build

    @property
    def sigma0(self) -> float:
        return float(getattr(self.prior, "sigma0", 1.0))

    def check(self) -> None:
        require_positive("psi", self.psi, auto=True)
        self.prior.check()
        self.guide.check()
        if isinstance(self.prior, DirichletPrior):
            self.prior._check_psi(self.psi)
        if self.on_weights and not isinstance(self.guide, WeightSpace | Point):
            raise ValueError(f"A guide of your own must be over 'logits' or 'probs'. {_VALID_PAIRS}")
        if not (self.normal_prior if self.on_weights else self.prior.latent == self.guide.latent):
            prior, guide = type(self.prior).__name__, type(self.guide).__name__
            raise ValueError(f"The {prior} prior does not go with the {guide} guide. {_VALID_PAIRS}")
        if self.on_weights and not is_auto(self.prior.weight_scale):
            raise ValueError(
                "With the WeightSpace guide, sigma0 is the scale of the weights and there is no separate "
                "penalty. Leave weight_scale as it is, or pass guide=guides.Structured()."
            )

    def ladders(self, context: Context) -> dict[str, Ladder]:
        """The options that are left to validation: the prior's, ``"psi"`` and ``"rounds"``."""
        ladders = self.prior.ladders(context)
        if self.on_weights:
            weight_scales = ladders.pop("weight_scale")
            ladders["sigma0"] = MODE_SCALES if self.guide.intervals_cover else weight_scales
        ladders = {name: ladder for name, ladder in ladders.items() if is_auto(getattr(self.prior, name))}
        if self.prior.weight_scale is None:
            ladders = {"rounds": Ladder((1, 2, 4, 8, 16), 2), **ladders}
        psi = self.guide.auto_psi(1.0)
        return {"psi": psi, **ladders} if is_auto(self.psi) and isinstance(psi, Ladder) else ladders

    def resolved(self, choices: Mapping[str, Any]) -> ModelSpec:
        own = {name: value for name, value in choices.items() if name in ("psi", "rounds")}
        prior = clone(self.prior).set_params(**{k: v for k, v in choices.items() if k not in own})
        recipe = replace(self, prior=prior, guide=clone(self.guide), **own)
        return replace(recipe, psi=self.guide.auto_psi(recipe.sigma0)) if is_auto(recipe.psi) else recipe  # type: ignore[arg-type]


class ModelGuidePair(nn.Module):
    """The model and guide of a resolved recipe, with the feature map that both read through."""

    model: Model
    guide: AmortisedGuide | WeightGuide
    prior_tril: Tensor

    def __init__(self, recipe: ModelSpec, context: Context, feature_map: FeatureMap) -> None:
        super().__init__()
        self.recipe, self.context, self.feature_map = recipe, context, feature_map
        self.psi = float(recipe.psi)
        self.novelty = Novelty(context.n_classes, context.n_features)
        prior, latent = recipe.prior, recipe.guide.latent
        self.register_buffer("prior_tril", prior.correlation_tril(context))
        mean_weights = prior.mean_weights(context)
        scale = recipe.sigma0 if recipe.on_weights else prior.weight_scale
        weight_prior = None if scale is None else WeightPrior(mean_weights, float(scale), self.prior_tril)

        model_class = {"logits": LogitModel, "probs": ProbabilityModel, "weights": WeightModel}[latent]
        self.model = model_class(prior.build(context), weight_prior, context.counts)
        width = recipe.sigma0 * self.psi**0.5
        family = recipe.guide.build(
            GuideContext(**vars(context), correlation_tril=self.prior_tril, width=width)
        )
        if recipe.on_weights:
            self.guide = WeightGuide(Head(mean_weights), family)
        else:
            self.guide = AmortisedGuide(Head(mean_weights), family, latent, penalised=scale is not None)

    def fit_novelty(self, vectors: Tensor, labels: Tensor) -> None:
        self.novelty.fit(self.feature_map(vectors), labels, self.guide.head.weights)

    def novelty_of(self, vectors: Tensor) -> Tensor:
        features = self.feature_map(vectors.mean(0) if vectors.dim() == 3 else vectors)
        return self.novelty(features, self.guide.head.weights)

    def location(self, vectors: Tensor) -> Tensor:
        return self.feature_map(vectors) @ self.guide.head.weights

    @torch.no_grad()
    def beliefs(self, vectors: Tensor, widening: float = 1.0) -> LogitPosterior:
        """The distribution of each text's logits; ``[pass, text, dimension]`` gives one draw a pass."""
        if vectors.dim() == 3:
            logits = self.location(vectors).transpose(0, 1)
            return StoredBeliefs(logits.mean(1), logits - logits.mean(1, keepdim=True))
        features = self.feature_map(vectors)
        if isinstance(self.guide, WeightGuide):
            weights = self.guide.distribution()
            if not isinstance(weights, MatrixNormal):
                return LogitPosterior(features @ weights.mean)
            q = weights.marginal(features)
            loadings = nn.functional.normalize(features * weights.row_scale, dim=1)
            return SharedWeightBeliefs(q.loc, widening * q.scale, q.correlation_tril, loadings)

        family, location = self.guide.family, features @ self.guide.head.weights
        assert family is not None
        q = family(features, location)
        if isinstance(q, ScaledCorrelatedNormal):
            return NormalLogits(q.loc, widening * q.scale, q.correlation_tril.detach())
        if isinstance(q, LogDirichlet):
            return DirichletBeliefs(q.log_concentration)
        return CustomBeliefs(location, family, features, location, over_probs=self.guide.latent == "probs")

    @torch.no_grad()
    def prior_draws(self, vectors: Tensor, count: int) -> Tensor:
        """Logits from the prior, ``[draw, text, class]``."""
        features = self.feature_map(vectors)
        if self.recipe.on_weights and self.model.weight_prior is not None:
            return torch.stack([features @ self.model.weight_prior().sample() for _ in range(count)])
        prior = self.model.prior(features).expand((len(features),))
        if isinstance(prior, torch.distributions.Dirichlet):  # its own draws underflow at small β
            return DirichletBeliefs(prior.concentration.log())._draw(count)
        draws = prior.sample((count,))
        return draws.log() if self.recipe.prior.latent == "probs" else draws
