"""Cumulative links: as a likelihood on our own features, and as ordinal logistic regression on embeddings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyro.distributions as dist
import torch
from scipy.optimize import minimize
from sklearn.model_selection import KFold
from torch import Tensor, nn

from pyro_corrbm import Encoder, likelihoods, priors

_INTERCEPT = 0.25  # the constant among our features


class CumulativeLink(likelihoods.Link):
    """The k-th logit is that of a class above the k-th. The last is unused."""

    exclusive: ClassVar[bool] = True

    def __call__(self, logits: Tensor) -> Tensor:
        above = logits[..., :-1].sigmoid().sort(-1, descending=True).values
        return -nn.functional.pad(nn.functional.pad(above, (1, 0), value=1), (0, 1)).diff().clamp(max=-1e-6)

    def inverse(self, probabilities: Tensor) -> Tensor:
        return (1 - probabilities.cumsum(-1)).logit(1e-6)


class _Label(nn.Module):
    def forward(self, logits: Tensor) -> dist.Categorical:
        return dist.Categorical(CumulativeLink()(logits))


class Cumulative(likelihoods.Ordinal):
    link: ClassVar[likelihoods.Link] = CumulativeLink()

    def build(self, context: priors.Context) -> nn.Module:
        return _Label()


@dataclass(kw_only=True, repr=False, eq=False)
class OneScore(priors.Independent):
    """The logits all but share one score, which the names give its mean, and start at the labels' cuts."""

    def correlation(self, context: priors.Context) -> Tensor:
        return torch.full((context.n_classes,) * 2, 0.99).fill_diagonal_(1)

    def mean_weights(self, context: priors.Context) -> Tensor:
        score = super().mean_weights(context) @ torch.linspace(-0.5, 0.5, context.n_classes)
        cuts = CumulativeLink().inverse((context.counts + 0.5) / (context.counts + 0.5).sum())
        return torch.cat([score[:-1, None].expand(-1, context.n_classes), cuts[None] / _INTERCEPT])


def _proba(parameters: Tensor, X: Tensor) -> Tensor:
    weights, first, gaps = parameters.split([X.shape[1], 1, len(parameters) - X.shape[1] - 1])
    below = (torch.cat([first, gaps.exp()]).cumsum(0) - (X @ weights)[:, None]).sigmoid()
    return nn.functional.pad(nn.functional.pad(below, (1, 0)), (0, 1), value=1).diff().clamp(min=1e-12)


class OrdinalLogistic:
    """Proportional odds, with an L2 penalty that is chosen by cross-validated ranked probability score."""

    def __init__(self, encoder: Encoder, seed: int) -> None:
        self.encoder, self.seed = encoder, seed

    def _features(self, texts: Any) -> Tensor:
        return torch.from_numpy(self.encoder.encode(texts, progress=False)).double()

    def _fitted(self, X: Tensor, y: Tensor, C: float) -> Tensor:
        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = torch.tensor(values, requires_grad=True)
            # The faint penalty on the cuts keeps a class without rows finite.
            penalty = (
                parameters[: X.shape[1]].square().sum() / C + parameters[X.shape[1] :].square().sum() / 25
            )
            (total := penalty / 2 - _proba(parameters, X).gather(1, y[:, None]).log().sum()).backward()
            return total.item(), np.array(parameters.grad)

        start = np.zeros(X.shape[1] + len(self.classes_) - 1)
        return torch.from_numpy(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x)

    def fit(self, texts: Any, labels: Any) -> Self:
        self.classes_, X, y = labels.categories, self._features(texts), torch.tensor(labels.codes).long()

        def score(C: float) -> float:
            total = 0.0
            for own, held_out in KFold(5, shuffle=True, random_state=self.seed).split(X):
                below = _proba(self._fitted(X[own], y[own], C), X[held_out]).cumsum(1)
                total += (
                    (below - 1.0 * (y[held_out, None] <= torch.arange(below.shape[1]))).square().sum().item()
                )
            return total

        self.parameters_ = self._fitted(X, y, min(3.0 ** np.arange(-1, 5), key=score))
        return self

    def predict_proba(self, texts: Any) -> np.ndarray:
        return _proba(self.parameters_, self._features(texts)).numpy()
