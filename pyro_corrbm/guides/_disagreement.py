"""How far a text's own probabilities lie from their prediction, in a form that votes can identify."""

import math

import torch
from torch import Tensor, nn

from .._core.logits import DirichletLogits, NormalLogits
from .._core.parts import Context


class TextScale(nn.Module):
    """A linear head for the log of a factor that all of a text's classes share."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(context.n_features, 1))

    def forward(self, features: Tensor) -> Tensor:
        return (features @ self.weights).clamp(-2, 2)


class NormalDisagreement(nn.Module):
    """diag(h) P diag(h), where h is a factor for each class times one for the text."""

    def __init__(self, context: Context, correlation: nn.Module) -> None:
        super().__init__()
        self.log_class_scale = nn.Parameter(torch.zeros(context.n_classes))
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.text_scale, self.correlation = TextScale(context), correlation

    def forward(self, features: Tensor) -> NormalLogits:
        scale = (self.log_scale + self.log_class_scale + self.text_scale(features)).exp()
        return NormalLogits(torch.zeros_like(scale), scale, self.correlation())


class DirichletDisagreement(nn.Module):
    """A total concentration for each text."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.text_scale, self.n_classes = TextScale(context), context.n_classes

    def forward(self, features: Tensor) -> DirichletLogits:
        # The variance of a log gamma draw is about 1/α. The total starts at 5.
        log_total = math.log(5) - 2 * (self.log_scale + self.text_scale(features))
        return DirichletLogits(log_total.expand(-1, self.n_classes) - math.log(self.n_classes))
