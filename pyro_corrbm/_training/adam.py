"""Minimising the entropy-scaled ELBO of a pair by Adam, and what all stages of training share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .._core.elbo import EntropyScaledELBO, Terms
from .._model.pair import ModelGuidePair
from ..guides._weight_space import likelihood_precision
from .rows import Rows

Record = dict[str, float | str]

_BATCH = 512


class _Whitened(nn.Module):
    """Weights as a step from their start, in rough posterior standard deviations."""

    start: Tensor
    class_axes: Tensor
    step: Tensor

    def __init__(self, pair: ModelGuidePair) -> None:
        super().__init__()
        variances, class_axes = torch.linalg.eigh(pair.prior_tril @ pair.prior_tril.T)
        weight_prior = pair.model.weight_prior
        # Without a penalty, directions that few rows span must be slow to move.
        scale = 0.3 if weight_prior is None else weight_prior.scale
        precision = likelihood_precision(pair.context)[:, None] + 1 / (scale**2 * variances.clamp(min=1e-4))  # type: ignore[operator]
        self.register_buffer("start", pair.guide.head.weights.detach().clone())
        self.register_buffer("class_axes", class_axes)
        self.register_buffer("step", precision.rsqrt())

    def forward(self, steps: Tensor) -> Tensor:
        return self.start + (self.step * steps) @ self.class_axes.T

    def right_inverse(self, weights: Tensor) -> Tensor:
        return (weights - self.start) @ self.class_axes / self.step


@contextmanager
def whitened(pair: ModelGuidePair) -> Iterator[None]:
    """Precondition the head, so that one step size suits any data. The loss is unchanged."""
    head = pair.guide.head
    parametrize.register_parametrization(head, "weights", _Whitened(pair))
    try:
        # A non-finite value is reported with its step, so Pyro's slow checks add nothing.
        with pyro.validation_enabled(False), torch.enable_grad():
            yield
    finally:
        parametrize.remove_parametrizations(head, "weights")


def record(terms: Terms, psi: float, rows: int, stage: str, step: int) -> Record:
    """A step's terms, per training row; an error if they are not finite."""
    likelihood, prior, entropy = (term / rows for term in terms)
    loss = -(likelihood + prior + psi * entropy)
    if not math.isfinite(loss):
        remedy = (
            "Lower FineTune's learning_rate" if stage == "fine-tune" else "Try sigma0='auto' and psi='auto'"
        )
        raise FloatingPointError(
            f"The fit diverged at step {step} of the {stage} stage (likelihood {likelihood:.3g}, prior "
            f"{prior:.3g}, entropy {entropy:.3g}). {remedy}, and check that a prior or guide of your own "
            "has a finite density."
        )
    return {"stage": stage, "loss": loss, "likelihood": likelihood, "prior": prior, "entropy": entropy}


def fit_guide(pair: ModelGuidePair, rows: Rows) -> list[Record]:
    """Train the head and the spread together on minibatches."""
    guide = pair.recipe.guide
    # Long enough to see each row once for every 20 steps that the guide asks for.
    steps = max(guide.steps, math.ceil(guide.steps / 20 * len(rows) / _BATCH))
    elbo = EntropyScaledELBO(pair.psi, max_plate_nesting=1)
    history = []
    with whitened(pair):
        optimiser = torch.optim.Adam(pair.parameters(), guide.learning_rate, betas=(0.8, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
        for step, batch in zip(range(steps), _batches(len(rows)), strict=False):
            optimiser.zero_grad()
            loss = elbo.differentiable_loss(
                pair.model, pair.guide, rows.features[batch], rows.labels[batch], len(rows)
            )
            history.append(record(elbo.terms, pair.psi, len(rows), "guide", step))
            loss.backward()
            optimiser.step()
            schedule.step()
    return history


def _batches(count: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count).tensor_split(math.ceil(count / _BATCH))
