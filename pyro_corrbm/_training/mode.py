"""The head's posterior mode, by L-BFGS on all rows. The search compares modes, and Adam starts at one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .._core.elbo import EntropyScaledELBO, Terms
from .._model.pair import ModelGuidePair
from .adam import Record, record, whitened
from .rows import Rows

# Adds the gradient of the loss to the head's, and returns the loss's terms.
Evaluation = Callable[[], Terms]

_TOLERANCE = 2e-3  # gain per row and round at which the mode counts as found
_PIECE = 2**21  # logits in one piece of the gradient


def find_mode(pair: ModelGuidePair, rows: Rows) -> list[Record]:
    """Fit the head with the guide's spread removed, unless its loss is exact."""
    evaluate = (in_closed_form if pair.recipe.normal_prior else through_programs)(pair, rows)
    history: list[Record] = []

    def closure() -> float:
        pair.zero_grad()
        history.append(record(evaluate(), pair.psi, len(rows), "mode", len(history)))
        return float(history[-1]["loss"]) * len(rows)

    with whitened(pair):
        # Its own tolerance also bounds the step, which would stop it early, so check the loss here.
        optimiser = torch.optim.LBFGS(
            pair.guide.head.parameters(),
            max_iter=6,
            max_eval=25,
            history_size=10,
            line_search_fn="strong_wolfe",
        )
        for _ in range(pair.recipe.rounds):
            before = optimiser.step(closure) / len(rows)
            if before - float(history[-1]["loss"]) < _TOLERANCE:
                break
    return history


def through_programs(pair: ModelGuidePair, rows: Rows) -> Evaluation:
    """The ELBO of the pair's own model and guide, whatever the prior."""
    guide = pair.guide if pair.recipe.guide._exact else pair.guide.collapsed()
    elbo = EntropyScaledELBO(pair.psi, max_plate_nesting=1)

    def evaluate() -> Terms:
        terms = torch.zeros(3, dtype=torch.double)
        for features, labels in _pieces(rows):
            share = len(labels) / len(rows.features)
            (share * elbo.differentiable_loss(pair.model, guide, features, labels, len(rows))).backward()
            terms += share * torch.tensor(elbo.terms, dtype=torch.double)
        return Terms(*terms.tolist())

    return evaluate


def in_closed_form(pair: ModelGuidePair, rows: Rows) -> Evaluation:
    """The same terms for a normal prior, with no K×K product for each row.

    On principal axes ΦᵀΦ is diagonal, so the prior on all the rows' logits is a normal penalty on the
    weights, with precision ``energy / σ0²`` for each feature. The weight prior adds 1/τ² to that.
    """
    model, context = pair.model, pair.context
    precision, peak = torch.zeros(context.n_features), 0.0
    if model.weight_prior is not None:
        weight_prior = model.weight_prior()
        precision += weight_prior.class_scale[0] ** -2
        peak += weight_prior.log_prob(weight_prior.mean).item()
    if not pair.recipe.on_weights:
        logit_prior = model.prior(rows.features[0])
        precision += context.energy / pair.recipe.sigma0**2
        peak += len(rows) * logit_prior.log_prob(logit_prior.mean).item()
    centre = pair.recipe.prior.mean_weights(context)
    decorrelate = torch.linalg.inv(pair.prior_tril.double()).T.float()

    def evaluate() -> Terms:
        computed = pair.guide.head.weights
        weights = (
            computed.detach().requires_grad_()
        )  # so that the pieces share one pass through the whitening
        penalty = precision @ ((weights - centre) @ decorrelate).square().sum(1) / 2
        penalty.backward()
        likelihood = 0.0
        for features, labels in _pieces(rows):
            logits = torch.addmm(model.absent, features, weights)
            loss = cross_entropy(logits, labels, reduction="sum") * len(rows) / len(rows.features)
            loss.backward()
            likelihood -= loss.item()
        computed.backward(weights.grad)
        return Terms(likelihood, peak - penalty.item(), 0.0)

    return evaluate


def _pieces(rows: Rows) -> Iterator[tuple[Tensor, Tensor]]:
    labels = rows.labels.repeat(len(rows.features) // len(rows))
    count = math.ceil(len(labels) * len(rows.classes) / _PIECE)
    return zip(rows.features.chunk(count), labels.chunk(count), strict=True)
