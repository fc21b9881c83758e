"""Training a pair: L-BFGS finds the head's mode, and from there Adam minimises the entropy-scaled ELBO."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import pyro
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .. import _tuned
from .._core.elbo import EntropyScaledELBO, Terms
from .._core.similarity import correlation_inverse, correlation_spectrum
from .._model.pair import ModelGuidePair
from .._model.programs import GuideProgram, TextModel
from .._model.spec import ModelSpec
from .._utils.matrices import Matrix, keep
from .._utils.randomness import seeded
from ..guides import AdamStage, ModeStage
from .rows import Rows

Record = dict[str, float | str]
# Adds the gradient of the loss to the head's, and returns the loss's terms.
Evaluation = Callable[[], Terms]

_ROUND = 6  # iterations
_PATIENCE, _TOLERANCE = 2, 1e-3  # the mode is found once so many iterations gain less than this a row
_LARGEST_TOLERANCE = 1.0  # in all, since more rows tell finer differences between candidates apart
_PIECE = 2**21  # logits in one piece of the gradient
_BATCH, _SMALLEST_BATCH = 512, 160


class Trained(NamedTuple):
    pair: ModelGuidePair
    history: list[Record]
    rows: Rows  # on the pair's features


def train(spec: ModelSpec, rows: Rows, for_a_fold: bool = False) -> Trained:
    """A new pair, taken through its guide's stages.

    The mode is found on features that hold the rows themselves. All later stages, and so the fitted model,
    have only the reduced ones.
    """
    stages, pair = list(spec.guide.training_stages()) if len(rows) else [], new_pair(spec, rows)
    history = find_mode(pair, rows, spec.mode_stage) if len(rows) else []
    begins_at_mode = bool(stages) and isinstance(stages[0], ModeStage)
    if not rows.is_reduced:
        rows = rows.reduced(pair.guide.head.weights.data)
        pair = new_pair(spec, rows)
        if begins_at_mode:
            pair.guide.head.weights.data.copy_(rows.start)  # type: ignore[arg-type]
    history, finished = history if begins_at_mode else [], False
    # At its automatic ψ a spread starts near its end, and under a penalty so does the head.
    hastily = spec.weight_scale is not None and pair.psi == spec.guide.auto_psi(spec.sigma0)
    for number, stage in enumerate(stages):
        if isinstance(stage, ModeStage):
            history += find_mode(pair, rows, stage) if number else []
            finished = stage.keep_spread and len(list(pair.parameters())) == 1
        elif not finished:
            haste = stage.haste if for_a_fold else stage.haste**0.5
            history += run_adam(pair, rows, stage, haste if hastily else 1)
    if rows.pool is not None and rows.is_a_start:  # the pool shows what is usual, as the rows cannot yet
        features = rows.feature_map.of(rows.pool.inputs)
        pair.fit_novelty(features, pair.mode(features).mean().float())
    else:
        pair.fit_novelty(rows.mean_features[rows.each_text_once], rows.labels[rows.each_text_once].shares)
    return Trained(pair.eval(), history, rows)


def new_pair(spec: ModelSpec, rows: Rows) -> ModelGuidePair:
    """Its head starts where the search left it, unless stopping early is all that regularises."""
    context = rows.context
    if spec.pool_weight and rows.pool_directions is not None:
        context = replace(context, pool_weights=spec.pool_weight * rows.pool_directions)
    pair = ModelGuidePair(spec, context, rows.feature_map)
    if rows.start is not None and spec.weight_scale is not None:
        pair.guide.head.weights.data.copy_(rows.start)
    return pair


def at_mode(spec: ModelSpec, rows: Rows) -> ModelGuidePair:
    """A new pair whose head is at its mode, which without rows is the prior's mean."""
    pair = new_pair(spec, rows)
    if len(rows):
        find_mode(pair, rows, spec.mode_stage)
    return pair


def find_mode(pair: ModelGuidePair, rows: Rows, stage: ModeStage) -> list[Record]:
    """Fit the head, with the guide's spread removed unless the stage keeps it."""
    closed_form = pair.spec.prior.is_normal() and not (stage.keep_spread or rows.is_reduced)
    evaluate = in_closed_form(pair, rows) if closed_form else through_programs(pair, rows, stage.keep_spread)
    history: list[Record] = []
    if unreached := rows.unreached * closed_form:
        pair.guide.head.weights.data[:unreached] = pair.spec.prior.mean_weights(pair.context)[:unreached]
    weights, whitening = pair.guide.head.weights, _Whitened(pair, unreached)
    steps, evaluated_at = torch.zeros_like(whitening.step), torch.empty(0)

    def closure() -> float:
        nonlocal evaluated_at
        if not steps.equal(evaluated_at):  # each iteration begins where the last line search ended
            weights.data, weights.grad = whitening(steps), None
            history.append(record(evaluate(), pair.psi, len(rows), "mode", len(history)))
            steps.grad, evaluated_at = whitening.gradient(weights.grad), steps.clone()  # type: ignore[arg-type]
        return float(history[-1]["loss"]) * len(rows)

    with _quickly(pair):
        optimiser = torch.optim.LBFGS(
            [steps], max_iter=1, max_eval=20, history_size=10, line_search_fn="strong_wolfe"
        )
        losses, settings = [closure()], optimiser.param_groups[0]
        if closed_form:
            # PyTorch divides its first step by the gradient's size, but whitening has sized it for a fitted
            # head. From zero, so long a step would separate the rows, and the loss is then too flat to go on.
            step = 1.0 if rows.start is not None else _tuned.FITTED_CURVATURE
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
    guide = pair.guide if keep_spread else GuideProgram(pair.guide.latent, pair.guide.head, None)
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
    The weights of features that no row reaches are taken to be at their best, which is the prior's mean.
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
    reached = slice(rows.unreached, None)
    precision, centre = precision[reached], pair.spec.prior.mean_weights(context)[reached]
    inverse = correlation_inverse(pair.prior_tril)
    pieces = [(features[:, reached], labels) for features, labels in _pieces(rows)]
    share = len(rows) / len(rows.features)  # of a row, in each of dropout's passes

    def evaluate() -> Terms:
        weights = pair.guide.head.weights
        weights.grad = torch.zeros_like(weights)
        away = weights.data[reached] - centre
        gradient = torch.mul(precision[:, None], away @ inverse, out=weights.grad[reached])
        penalty, likelihood = (gradient * away).sum().item() / 2, 0.0
        for features, labels in pieces:
            logits = torch.addmm(model.absent, features, weights.data[reached])
            log_prob, slope = model.log_likelihood(logits, labels)
            gradient.addmm_(features.T, slope, alpha=-share)
            likelihood += share * log_prob
        return Terms(likelihood, peak - penalty, 0.0)

    return evaluate


def _pieces(rows: Rows) -> Iterator[tuple[Tensor, Tensor]]:
    passes = len(rows.features) // len(rows)
    labels = rows.labels.values if passes == 1 else torch.cat([rows.labels.values] * passes)
    count = math.ceil(len(labels) * len(rows.classes) / _PIECE)
    return zip(rows.features.chunk(count), labels.chunk(count), strict=True)


def run_adam(pair: ModelGuidePair, rows: Rows, stage: AdamStage, haste: float) -> list[Record]:
    """Train the head and the spread together on minibatches."""
    to_see = len(rows) * stage.steps / 20  # each row once for every 20 steps that the guide asks for
    steps = math.ceil(max(stage.steps / haste, to_see / _BATCH))
    size = _BATCH if haste == 1 else max(_SMALLEST_BATCH, to_see / max(1, steps))
    elbo = EntropyScaledELBO(pair.psi, max_plate_nesting=1)
    history = []
    with whitened(pair):
        (head,) = pair.guide.head.parameters()  # it is near its end already, and longer steps only shake it
        others = [parameter for parameter in pair.parameters() if parameter is not head]
        groups: list[dict[str, Any]] = [
            {"params": [head]},
            {"params": others, "lr": stage.learning_rate * max(1, stage.steps / max(1, steps))},
        ]
        optimiser = torch.optim.Adam(groups, stage.learning_rate, betas=(0.8, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
        for step, batch in zip(range(steps), _batches(len(rows), size), strict=False):
            optimiser.zero_grad()
            features, labels = rows.features.index_select(0, batch), rows.labels.values[batch]
            with parametrize.cached():  # the model and the guide both read the head
                loss = elbo.differentiable_loss(pair.model, pair.guide, features, labels, len(rows))
            history.append(record(elbo.terms, pair.psi, len(rows), "guide", step))
            loss.backward()
            optimiser.step()
            schedule.step()
    return history


def _batches(count: int, size: float) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count).tensor_split(math.ceil(count / size))


class _Whitened(nn.Module):
    """Weights as a step from their start, in rough posterior standard deviations. The first rows stay."""

    start: Tensor
    class_axes: Matrix
    step: Tensor

    def __init__(self, pair: ModelGuidePair, staying: int = 0) -> None:
        super().__init__()
        self.staying = staying
        variances, class_axes = correlation_spectrum(pair.prior_tril)
        # Without a penalty, directions that few rows span must be slow to move.
        scale = pair.spec.weight_scale or 0.3
        precision = pair.context.likelihood_precision[:, None] + 1 / (scale**2 * variances.clamp(min=1e-4))
        self.register_buffer("start", pair.guide.head.weights.detach().clone())
        keep(self, "class_axes", class_axes)
        self.register_buffer("step", precision[staying:].rsqrt())

    def forward(self, steps: Tensor) -> Tensor:
        return self.start + nn.functional.pad(
            (self.step * steps) @ self.class_axes.T, (0, 0, self.staying, 0)
        )

    def gradient(self, of_weights: Tensor) -> Tensor:
        return self.step * (of_weights[self.staying :] @ self.class_axes)

    def right_inverse(self, weights: Tensor) -> Tensor:
        return (weights - self.start)[self.staying :] @ self.class_axes / self.step


@contextmanager
def whitened(pair: ModelGuidePair) -> Iterator[None]:
    """Within the block, the head's parameters are whitened steps. The loss is unchanged."""
    head = pair.guide.head
    parametrize.register_parametrization(head, "weights", _Whitened(pair))
    try:
        with _quickly(pair):
            yield
    finally:
        parametrize.remove_parametrizations(head, "weights")


@contextmanager
def _quickly(pair: ModelGuidePair) -> Iterator[None]:
    """A non-finite value is reported with its step, so Pyro's slow checks add nothing."""
    try:
        with pyro.validation_enabled(False):
            yield
    finally:
        pair.zero_grad()  # or a user's first step of SVI would include our last gradient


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
