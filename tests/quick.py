"""Classifiers that leave nothing to validation, for tests whose subject is something else."""

import pyro.distributions as dist
import torch
from sklearn.model_selection import StratifiedShuffleSplit
from torch import nn

from pyro_corrbm import BeliefClassifier, guides, priors

ONE_FOLD = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)


def prior(**options):
    fixed = {"similarity": "centroids", "strength": 0.5, "sigma0": 30.0, "description_weight": 0.0}
    return priors.Correlated(**{"weight_scale": 6.0, **fixed, **options})


def structured(**options):
    return BeliefClassifier(**{"encoder": None, "prior": prior(), "guide": guides.Structured(), **options})


def weight_space(**options):
    fixed = {"prior": prior(sigma0=5.0, weight_scale="auto"), "guide": guides.WeightSpace()}
    return structured(**{**fixed, **options})


def dirichlet(**options):
    """The quickest to fit, as its loss is exact."""
    fixed = {"prior": priors.Dirichlet(weight_scale=6.0), "guide": guides.Dirichlet(), "psi": 0.01}
    return structured(**{**fixed, **options})


class Brief(guides.Structured):
    """The published guide, trained for only a few steps."""

    steps = 5


def brief(**options):
    return structured(**{"guide": Brief(), **options})


class _StudentTLogits(nn.Module):
    def __init__(self, df, n_classes):
        super().__init__()
        self.df, self.n_classes = df, n_classes

    def forward(self, features):
        return dist.StudentT(self.df, torch.zeros(self.n_classes), 30.0).to_event(1)


class StudentT(priors.Prior):
    """A prior of a user's own."""

    def __init__(self, df=3.0, weight_scale=6.0):
        self.df, self.weight_scale = df, weight_scale

    def build(self, context):
        return _StudentTLogits(self.df, context.n_classes)
