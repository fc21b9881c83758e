"""The head's posterior mode, by L-BFGS on all rows. The search compares modes, and Adam starts at one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from .._core.elbo import EntropyScaledELBO, Terms
from .._core.parts import FITTED_CURVATURE, Context
from .._model.pair import ModelGuidePair
from .._model.pyro_models import TextModel
from .._model.spec import ModelSpec
from .._utils.randomness import seeded
from ..guides import ModeStage
from .history import Record, record
from .rows import Rows
from .whitening import whitened

# Adds the gradient of the loss to the head's, and returns the loss's terms.
Evaluation = Callable[[], Terms]

_ROUND = 6  # iterations
_PATIENCE, _TOLERANCE = 2, 1e-3  # the mode is found once so many iterations gain less than this a row
_LARGEST_TOLERANCE = 1.0  # in all, since more rows tell finer differences between candidates apart
_PIECE = 2**21  # logits in one piece of the gradient


def new_pair(spec: ModelSpec, rows: Rows, context: Context | None = None) -> ModelGuidePair:
    """Its head starts where the search left it, unless stopping early is all that regularises."""
    pair = ModelGuidePair(spec, context or rows.context, rows.feature_map)
    if rows.start is not None and spec.weight_scale is not None:
        pair.guide.head.weights.data.copy_(rows.start)
    return pair


def at_mode(spec: ModelSpec, rows: Rows, context: Context | None = None) -> ModelGuidePair:
    """A new pair whose head is at its mode, which without rows is the prior's mean."""
    pair = new_pair(spec, rows, context)
    if len(rows):
        find_mode(pair, rows, spec.mode_stage)
    return pair


def find_mode(pair: ModelGuidePair, rows: Rows, stage: ModeStage) -> list[Record]:
    """Fit the head, with the guide's spread removed unless the stage keeps it."""
    closed_form = pair.spec.prior.is_normal() and not stage.keep_spread
    evaluate = in_closed_form(pair, rows) if closed_form else through_programs(pair, rows, stage.keep_spread)
    history: list[Record] = []
    with whitened(pair):
        (steps,) = pair.guide.head.parameters()
        evaluated_at = torch.empty(0)

        def closure() -> float:
            nonlocal evaluated_at
            if not steps.equal(evaluated_at):  # each iteration begins where the last line search ended
                pair.zero_grad()
                history.append(record(evaluate(), pair.psi, len(rows), "mode", len(history)))
                evaluated_at = steps.detach().clone()
            return float(history[-1]["loss"]) * len(rows)

        optimiser = torch.optim.LBFGS(
            [steps], max_iter=1, max_eval=20, history_size=10, line_search_fn="strong_wolfe"
        )
        losses, settings = [closure()], optimiser.param_groups[0]
        if closed_form:
            # PyTorch divides its first step by the gradient's size, but whitening has sized it for a fitted
            # head. From zero, so long a step would separate the rows, and the loss is then too flat to go on.
            step = 1.0 if rows.start is not None else FITTED_CURVATURE
            settings["lr"] = max(1.0, step * steps.grad.abs().sum().item())  # type: ignore[union-attr]
        tolerance = min(_TOLERANCE * len(rows), _LARGEST_TOLERANCE)
        for _ in range(_ROUND * pair.spec.rounds):
            optimiser.step(closure)
            losses.append(closure())
            settings["lr"] = 1.0
            if len(losses) > _PATIENCE and losses[-1 - _PATIENCE] - losses[-1] < tolerance:
                break
    return history


def through_programs(pair: ModelGuidePair, rows: Rows, keep_spread: bool = False) -> Evaluation:
    """The ELBO of the pair's own model and guide, whatever the prior."""
    guide = pair.guide if keep_spread else pair.guide.collapsed()
    elbo = EntropyScaledELBO(pair.psi, max_plate_nesting=1)

    @seeded(0)  # a line search needs the same draws each time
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
    if isinstance(model, TextModel):
        logit_prior = model.prior(rows.features[:1])
        precision += context.energy / pair.spec.sigma0**2
        peak += len(rows) * logit_prior.log_prob(logit_prior.mean).sum().item()
    centre = pair.spec.prior.mean_weights(context)
    decorrelate = torch.linalg.inv(pair.prior_tril.double()).T.float()

    def evaluate() -> Terms:
        computed = pair.guide.head.weights
        # Detached, so that the pieces share one pass through the whitening.
        weights = computed.detach().requires_grad_()
        penalty = precision @ ((weights - centre) @ decorrelate).square().sum(1) / 2
        penalty.backward()
        likelihood = 0.0
        for features, labels in _pieces(rows):
            logits = torch.addmm(model.absent, features, weights)
            loss = -model.likelihood.log_prob(logits, labels).sum() * len(rows) / len(rows.features)
            loss.backward()
            likelihood -= loss.item()
        computed.backward(weights.grad)
        return Terms(likelihood, peak - penalty.item(), 0.0)

    return evaluate


def _pieces(rows: Rows) -> Iterator[tuple[Tensor, Tensor]]:
    labels = torch.cat([rows.labels] * (len(rows.features) // len(rows)))
    count = math.ceil(len(labels) * len(rows.classes) / _PIECE)
    return zip(rows.features.chunk(count), labels.chunk(count), strict=True)
