"""A specification built into a Pyro model and guide that can be trained."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor, nn

from .._core.logits import LogitPosterior, PointLogits, StoredLogits
from .._core.parts import Context, GuideContext
from .._features.feature_map import INTERCEPT, FeatureMap
from .._utils.matrices import Matrix, keep, row_norms
from ..priors._base import NormalWeights
from .novelty import Novelty
from .programs import GuideProgram, Head, Model, TextModel, WeightModel
from .spec import ModelSpec


class ModelGuidePair(nn.Module):
    """The programs of a resolved spec, with the feature map that both read through.

    Saved tensors and checkpoints are keyed by the paths of these attributes.
    """

    model: Model
    prior_tril: Matrix

    def __init__(self, spec: ModelSpec, context: Context, feature_map: FeatureMap) -> None:
        super().__init__()
        context = replace(context, is_ordered=spec.likelihood.is_ordered, is_low_rank=spec.is_low_rank)
        self.spec, self.context, self.feature_map = spec, context, feature_map
        self.psi = float(spec.psi)
        measured = feature_map.dimension if len(feature_map.blocks) > 1 else context.n_features
        self.novelty = Novelty(context.n_classes, context.n_features, measured)
        prior, guide = spec.prior, spec.guide
        keep(self, "prior_tril", prior.correlation_tril(context))
        mean_weights = prior.mean_weights(context)
        head = Head(mean_weights)

        weight_prior = None
        if prior.latent == "weights":
            weight_prior = prior.build(context)
        elif spec.weight_scale is not None:
            weight_prior = NormalWeights(mean_weights, spec.weight_scale, self.prior_tril)
        shared = spec.likelihood, weight_prior, context
        self.model = (
            WeightModel(*shared)
            if spec.on_weights
            else TextModel(prior.latent, prior.build(context), head, *shared)
        )
        self.guide = GuideProgram(guide.latent, head, guide.build(self._guide_context()))

    def _guide_context(self) -> GuideContext:
        width = self.spec.guide.starting_width(self.spec.sigma0, self.psi)
        return GuideContext(**vars(self.context), correlation_tril=self.prior_tril, width=width)

    def new_disagreement(self) -> nn.Module | None:
        return self.spec.guide.disagreement(self._guide_context())

    def fit_novelty(self, features: Tensor, shares: Tensor) -> None:
        self.novelty.fit(features, shares, self.guide.head.weights, self.feature_map.embedding_axes)

    def novelty_of(
        self, features: Tensor, like: ModelGuidePair | None = None, pull: Tensor | float = 0.0
    ) -> Tensor:
        """A fold's distances can be given ``like`` those of the final pair, whose threshold they set.

        That threshold is for new texts, so these texts' ``pull`` on the pool's directions is taken out.
        """
        stretch = 1.0 if like is None else like._novelty_unit() / self._novelty_unit()
        return self.novelty(
            features, features @ self.guide.head.weights - self.spec.pool_weight * pull, stretch
        )

    def _novelty_unit(self) -> float:
        """Fewer rows make the class means noisier.

        That lengthens the unit, which is the distance between them, and it adds 1/m to a squared distance
        from a mean of m rows.
        """
        rows = self.context.energy[-1] / INTERCEPT**2
        return float(row_norms(self.novelty.whitening).norm() * (1 + self.context.n_classes / rows).sqrt())

    @torch.no_grad()
    def logit_posterior(self, features: Tensor) -> LogitPosterior:
        """The distribution of each text's logits. ``[pass, text, feature]`` gives one draw a pass."""
        if features.dim() == 3:
            logits: LogitPosterior = StoredLogits.of(self.guide.head(features))
        else:
            logits = self.spec.guide.logit_posterior(self.guide, features)
        return replace(logits, link=self.spec.likelihood.link)

    @torch.no_grad()
    def mode(self, features: Tensor) -> LogitPosterior:
        """The head's logits, without the guide's spread."""
        return PointLogits(self.guide.head(features), link=self.spec.likelihood.link)
