"""Priors and guides as a user would write them in a notebook: public names alone, and no closed-form KL."""

from dataclasses import dataclass

import pyro.distributions as dist
import torch
from torch import nn

from pyro_corrbm import guides, priors


class StudentTLogits(nn.Module):
    def __init__(self, df, scale_tril):
        super().__init__()
        self.df = df
        self.register_buffer("scale_tril", scale_tril)

    def forward(self, features):
        return dist.MultivariateStudentT(self.df, features.new_zeros(len(self.scale_tril)), self.scale_tril)


@dataclass(kw_only=True, repr=False, eq=False)
class StudentT(priors.Prior):
    df: float = 4.0
    sigma0: float | str = 10.0

    def build(self, context):
        return StudentTLogits(self.df, self.sigma0 * self.correlation_tril(context))

    def correlation(self, context):
        return (0.5 * context.centroids @ context.centroids.T).fill_diagonal_(1)

    def ladders(self, context):
        return {**super().ladders(context), "sigma0": priors.Ladder((0.1, 10.0), start=0.1)}


class LaplaceLogits(nn.Module):
    def __init__(self, context):
        super().__init__()
        self.log_scale = nn.Parameter(0.1 * torch.randn(context.n_classes))

    def forward(self, features, location):
        return dist.Laplace(location, self.log_scale.exp()).to_event(1)


class Laplace(guides.Guide):
    def build(self, context):
        return LaplaceLogits(context)


class SoftplusConcentration(nn.Module):
    def forward(self, features, location):
        return dist.Dirichlet(1 + 10 * nn.functional.softplus(location))


class Evidential(guides.Guide):
    latent = "probs"

    def build(self, context):
        return SoftplusConcentration()


class MeanFieldWeights(nn.Module):
    def __init__(self, context):
        super().__init__()
        scale = (context.width**-2 + context.likelihood_precision).rsqrt()
        self.log_scale = nn.Parameter(scale.log()[:, None].repeat(1, context.n_classes))

    def forward(self, weights):
        return dist.Normal(weights, self.log_scale.exp()).to_event(2)


class MeanField(guides.Guide):
    latent = "weights"

    def build(self, context):
        return MeanFieldWeights(context)


class LaplaceWeights(nn.Module):
    def __init__(self, context, scale):
        super().__init__()
        self.register_buffer("scale", torch.full((context.n_features, context.n_classes), scale))

    def forward(self):
        return dist.Laplace(0.0, self.scale).to_event(2)


@dataclass(kw_only=True, repr=False, eq=False)
class Lasso(priors.Prior):
    latent = "weights"
    sigma0: float = 2.0

    def build(self, context):
        return LaplaceWeights(context, self.sigma0)
