"""A specification built into a Pyro model and guide that can be trained."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .._core.logits import LogitPosterior, StoredLogits
from .._core.parts import Context, GuideContext
from .._features.feature_map import FeatureMap
from ..priors._base import NormalWeights
from .novelty import Novelty
from .program import Head
from .pyro_guide import GuideProgram
from .pyro_models import Model, TextModel, WeightModel
from .spec import ModelSpec


class ModelGuidePair(nn.Module):
    """The programs of a resolved spec, with the feature map that both read through.

    Saved tensors and checkpoints are keyed by the paths of these attributes.
    """

    model: Model
    prior_tril: Tensor

    def __init__(self, spec: ModelSpec, context: Context, feature_map: FeatureMap) -> None:
        super().__init__()
        self.spec, self.context, self.feature_map = spec, context, feature_map
        self.psi = float(spec.psi)
        measured = feature_map.dimension if feature_map.words else context.n_features
        self.novelty = Novelty(context.n_classes, context.n_features, measured)
        prior, guide = spec.prior, spec.guide
        self.register_buffer("prior_tril", prior.correlation_tril(context))
        mean_weights = prior.mean_weights(context)
        head = Head(mean_weights)

        weight_prior = None
        if prior.latent == "weights":
            weight_prior = prior.build(context)
        elif spec.weight_scale is not None:
            weight_prior = NormalWeights(mean_weights, spec.weight_scale, self.prior_tril)
        if spec.on_weights:
            self.model = WeightModel(spec.likelihood, weight_prior, context.counts)
        else:
            self.model = TextModel(
                prior.latent, prior.build(context), spec.likelihood, weight_prior, head, context.counts
            )
        self.guide = GuideProgram(guide.latent, head, guide.build(self._guide_context()))

    def _guide_context(self) -> GuideContext:
        width = self.spec.guide.starting_width(self.spec.sigma0, self.psi)
        return GuideContext(**vars(self.context), correlation_tril=self.prior_tril, width=width)

    def new_disagreement(self) -> nn.Module | None:
        return self.spec.guide.disagreement(self._guide_context())

    def fit_novelty(self, features: Tensor, shares: Tensor) -> None:
        self.novelty.fit(features, shares, self.guide.head.weights, self.feature_map.vector_axes)

    def novelty_of(self, features: Tensor, stretch: float = 1.0) -> Tensor:
        return self.novelty(features, self.guide.head.weights, stretch)

    @torch.no_grad()
    def logit_posterior(self, features: Tensor) -> LogitPosterior:
        """The distribution of each text's logits. ``[pass, text, feature]`` gives one draw a pass."""
        if features.dim() == 3:
            return StoredLogits.of(self.guide.head(features))
        return self.spec.guide.logit_posterior(self.guide, features)
