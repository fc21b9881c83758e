"""The one calibration: what turns a trained guide into the posterior, and how held-out rows set it.

A temperature divides the logits' location. The spread then gets a width from the learning curve, or from
how votes divide, and neither of those moves the mean. docs/method.md has the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from pyro.distributions import TransformedDistribution
from pyro.poutine.runtime import _PYRO_STACK
from torch import Tensor, nn
from torch.distributions import AffineTransform

from .. import _tuned
from .._core.distributions import MatrixNormal, draws_like
from .._core.logits import MEAN_DRAWS, LogitPosterior, MeanPreserving, PointLogits
from .._core.parts import Context
from .._data.set_targets import SetLabels
from .._data.targets import FEWEST_TEXTS, Labels, Targets
from .._features.feature_map import INTERCEPT
from .._model.pair import ModelGuidePair
from .._model.programs import GuideProgram, declare_parameters, texts_plate
from .._model.spec import ModelSpec
from .folds import Fold
from .label_calibration import Line, own_lines, shared_line
from .optimisation import at_mode, train
from .rows import Rows, Split
from .search import Chosen
from .validation import Predicted, Scorer, beats

_WIDEST = 30.0  # at this spread every draw is as good as one-hot, so more would only strain float32
_SUREST = 30.0  # the largest logit whose probability float64 tells from 1
_THINNING = 3  # the learning curve has a second point at this many times fewer rows
_SPLIT_SHARE = 0.05  # a few conflicting copies among single labels are no sample of how people disagree
_STEPS, _LEARNING_RATE, _BATCH, _BATCH_CELLS = 120, 0.1, 128, 2**21  # of learning from votes
_DRAWS = 128


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    widening: float = 1.0  # see CalibrationRule
    #: ``[feature]``: a text's spread is the guide's times √(φ² · width).
    width: Tensor | None = None
    #: The module of :meth:`Guide.disagreement`, fitted to votes. It takes the place of the width.
    disagreement: nn.Module | None = None
    #: ``[2, class]``, with several labels a text or with raters: slopes and shifts, after the temperature.
    lines: Tensor | None = None

    @property
    def is_by_text(self) -> bool:
        """Whether it moves each text in a way that no change of the weights would."""
        return any(own is not None for own in (self.width, self.disagreement, self.lines))

    def tempered(self, logits: LogitPosterior) -> LogitPosterior:
        """The guide's logits with the posterior's mean, and still with their own spread."""
        logits = logits.adjusted(self.temperature) if self.lines is None else logits
        logits = logits if self.widening == 1 else logits.widened(self.widening)
        if self.lines is None:
            return logits
        location = Line(*self.lines)(logits.link.inverse(logits.mean()).float() / self.temperature)
        return MeanPreserving.of(PointLogits(location.clamp(-_SUREST, _SUREST), link=logits.link), logits)

    def of_head(self, weights: Tensor) -> Tensor:
        """The weights, ``[feature, class]``, whose logits are these weights' after calibration."""
        if self.lines is None:
            return weights / self.temperature
        weights = self.lines[0] * weights / self.temperature
        return torch.cat([weights[:-1], weights[-1:] + self.lines[1] / INTERCEPT])

    @torch.no_grad()
    def posterior(self, pair: ModelGuidePair, features: Tensor) -> LogitPosterior:
        """The distribution that all predictions come from."""
        logits = self.tempered(pair.logit_posterior(features))
        if self.disagreement is not None:
            return MeanPreserving.of(logits, self.disagreement(features))
        if self.width is None:
            return logits
        factor = (features.square() @ self.width).sqrt().clamp(max=_WIDEST)
        return MeanPreserving.of(logits, getattr(logits, "spread", logits).widened(factor[:, None]))


class CalibratedGuide(GuideProgram):
    """A classifier's ``guide_``. For texts without labels it samples the very posterior that is reported.

    Given labels, or under SVI, it is the guide as it was trained, or training would undo the calibration.
    """

    def __init__(self, pair: ModelGuidePair, calibration: Calibration) -> None:
        super().__init__(pair.guide.latent, pair.guide.head, pair.guide.family)
        vars(self).update(pair=pair, calibration=calibration)  # not as submodules, which SVI would train

    def forward(self, features: Tensor, labels: Tensor | None = None, total: int | None = None) -> None:
        site, calibration = self.latent, vars(self)["calibration"]
        is_neutral = not calibration.is_by_text and calibration.temperature == calibration.widening == 1
        # SVI shows itself by collecting parameters. It may get its labels from poutine.condition.
        under_svi = any(getattr(handler, "param_only", False) for handler in _PYRO_STACK)
        if labels is not None or under_svi or is_neutral:
            return super().forward(features, labels, total)
        declare_parameters(self, "guide")
        if site == "weights":
            pyro.sample(site, self._weights(self.distribution(features), calibration))
            if not calibration.is_by_text:
                return None
            site = "logits"
        with texts_plate(features, total):
            pyro.sample(site, calibration.posterior(vars(self)["pair"], features).at_site(site))

    def _weights(self, trained: Any, calibration: Calibration) -> Any:
        location, factor = self.head.weights / calibration.temperature, calibration.widening
        if draws_like(trained, MatrixNormal):
            location = trained.mean / calibration.temperature
            return MatrixNormal(
                location, trained.row_scale, factor * trained.class_scale, trained.correlation_tril
            )
        move = AffineTransform(location - factor * self.head.weights, factor, event_dim=2, cache_size=1)
        return TransformedDistribution(trained, move)


class FoldFit(NamedTuple):
    """A trained pair, and the texts that it has not trained on."""

    pair: ModelGuidePair
    fold: Fold
    labels: Labels
    features: Tensor  # by the pair's own map
    pull: Tensor | float = 0.0  # as in Rows
    #: The texts' features and the rows' context before both were reduced, which show all that is unlearned.
    unreduced: tuple[Tensor, Context] | None = None

    @classmethod
    def of(cls, spec: ModelSpec, fold: Fold, split: Split) -> "FoldFit":
        training, held_out, whole = split
        pair = train(spec, training, for_a_fold=True).pair
        features, unreduced = held_out.passes_by(pair.feature_map), (whole, training.context)
        return cls(pair, fold, held_out.labels, features, training.held_out_pull, unreduced)

    @property
    def logits(self) -> LogitPosterior:
        return self.pair.logit_posterior(self.features)


def fit_temperature(fits: Sequence[FoldFit], pair: ModelGuidePair) -> Calibration:
    rule = pair.spec.guide.calibration_rule()
    calibration = Calibration(widening=rule.widening)
    if not fits:
        return calibration
    if rule.cautious:
        calibration = Calibration(widening=rule.widening * _spread_left_out(fits))
    scorer = Scorer(Predicted(fit.pair.model, calibration.tempered(fit.logits), fit.labels) for fit in fits)
    if isinstance(fits[0].labels, SetLabels):
        logits, labels = scorer.cells()
        own = own_lines((shared := shared_line(logits, labels))(logits), labels)
        lines = torch.stack([own.slope, own(shared.shift)])
        return replace(calibration, temperature=1 / shared.slope.item(), lines=lines)
    if not rule.cautious:
        return replace(calibration, temperature=scorer.temperature())
    # A temperature fitted to noise would move narrow intervals off the truth. The score is Brier's, since the
    # mean of a wide posterior has thin tails, and log loss would make all texts pay for a few surprises.
    best = scorer.temperature(scorer.brier_losses)
    rejected = beats(scorer.brier_losses(best), scorer.brier_losses(1.0))
    return replace(calibration, temperature=best if rejected else 1.0)


def _spread_left_out(fits: Sequence[FoldFit]) -> float:
    """How much wider a linear model's posterior is on the whole features than on the reduced ones."""

    def variance(fit: FoldFit, features: Tensor, context: Context) -> Tensor:
        return (features.square() / (fit.pair.spec.sigma0**-2 + context.likelihood_precision)).sum()

    reduced = sum(variance(fit, fit.features, fit.pair.context) for fit in fits)
    whole = sum(variance(fit, *(fit.unreduced or (fit.features, fit.pair.context))) for fit in fits)
    return float(whole / reduced) ** 0.5


def fit_width(fits: Sequence[FoldFit], pair: ModelGuidePair, rows: Rows, chosen: Chosen) -> Tensor | None:
    """From how much the logits were still changing as labels were added; None if the guide has no spread.

    Guessed labels steady the logits whether or not they are right, so the change is measured without them.
    """
    spec, few = chosen.teacher or chosen.spec, []
    for fit in fits:
        thinned = Split.by(
            Fold(_a_third(fit.fold.training, rows), fit.fold.held_out), rows, rows.block_weights
        )
        few.append(_at_mode(at_mode(spec, thinned.training), thinned.features, fit.labels))
    if chosen.teacher:
        whole = [
            _at_mode(at_mode(spec, training), features, held_out.labels)
            for training, held_out, features in chosen.searched
        ]
    else:
        whole = [_at_mode(fit.pair, fit.features, fit.labels) for fit in fits]
    before, after = map(_calibrated_modes, (few, whole))
    # An unsure model's logits are flattened, so they change less than the truth that they follow.
    if are_sets := isinstance(rows.labels, SetLabels):
        # Each text's contest is one label, drawn by its probability, against that label's absence.
        drawn = torch.multinomial(((before + after) / 2).sigmoid() + 1e-30, 1)
        rivals = nn.functional.pad(drawn, (0, 1), value=after.shape[1])
        confidence = _gap(after, rivals).abs().sigmoid().mean()
    else:
        rivals, confidence = (before + after).topk(2).indices, spec.likelihood.link(after).amax(1).mean()
    if not (of_guide := _gap_variance(fits, rivals)) > 0:
        return None
    change = _gap(after - before, rivals).var(correction=0)
    # Logits that have learned nothing do not change either. A linear model says how much that leaves out, at
    # unit length, since words that no row has shorten φ without making a text any surer.
    unreduced = [fit.unreduced or (fit.features, fit.pair.context) for fit in fits]
    length, linear, unlearned = (
        torch.cat(
            [features.square() @ _unlearned(context) ** power for features, context in unreduced]
        ).mean()
        for power in (0, 1, 2)
    )
    usual = change / confidence / (_THINNING - 1) + (2 - are_sets) * _tuned.WEIGHT_SD**2 * unlearned / length
    # A truth that is much sharper than that prior is learned slowly, and flattened far more.
    sharp = change / confidence ** (_tuned.DOUBT_POWER * linear / length) / (_THINNING**0.5 - 1)
    variance = usual.maximum(sharp)
    kept = torch.cat([fit.features.square() @ _unlearned(fit.pair.context) for fit in fits]).mean()
    return _unlearned(pair.context) * variance / (of_guide * kept)


def _calibrated_modes(folds: Sequence[Predicted]) -> Tensor:
    scorer, modes = Scorer(folds), torch.cat([fold.logits.location for fold in folds])
    return (
        shared_line(*scorer.cells())(modes)
        if isinstance(folds[0].labels, SetLabels)
        else modes / scorer.temperature()
    )


def _a_third(training: np.ndarray, rows: Rows) -> np.ndarray:
    shuffled, strata = training[torch.randperm(len(training)).numpy()], rows.labels.strata
    class_order = torch.randperm(strata.max() + 1).numpy()
    return shuffled[np.argsort(class_order[strata[shuffled]], kind="stable")][::_THINNING]


def _at_mode(pair: ModelGuidePair, features: Tensor, labels: Labels) -> Predicted:
    return Predicted(pair.model, pair.mode(features), labels)


def _unlearned(context: Context) -> Tensor:
    """Roughly, the share of a normal prior's variance that the rows leave along each principal axis."""
    return 1 / (1 + _tuned.WEIGHT_SD**2 * context.likelihood_precision)


def _gap(logits: Tensor, rivals: Tensor) -> Tensor:
    """A rival after the last class is the logit 0."""
    return nn.functional.pad(logits, (0, 1)).take_along_dim(rivals, -1).diff()[..., 0]


def _gap_variance(fits: Sequence[FoldFit], rivals: Tensor) -> Tensor:
    """The mean variance that the folds' guides give the gap between each text's two rival classes."""
    variances, sizes = torch.empty(len(rivals)), [len(fit.labels) for fit in fits]
    for fit, own, variance in zip(fits, rivals.split(sizes), variances.split(sizes), strict=True):
        for texts, draws in fit.logits.fixed_draws(_DRAWS):
            variance[texts] = _gap(draws, own[texts, None]).var(1, correction=0)
    return variances.mean()


def fit_disagreement(
    fits: Sequence[FoldFit],
    pair: ModelGuidePair,
    targets: Targets,
    calibration: Calibration,
    features: Tensor,
) -> nn.Module | None:
    """Maximise the held-out votes' marginal likelihood, around the folds' calibrated means.

    ``features`` are those of all texts, by ``pair``'s map.
    """
    texts = np.concatenate([fit.fold.held_out for fit in fits])
    votes = torch.from_numpy(targets.votes()[texts])
    split = int((votes.count_nonzero(1) > 1).sum())
    if split < max(FEWEST_TEXTS, _SPLIT_SHARE * len(texts)) or (module := pair.new_disagreement()) is None:
        return None
    if not pair.model.is_plain and pair.guide.latent == "probs":  # whose draws have no gradient
        return None
    label = None if pair.model.is_plain else lambda logits: pair.model.observed(logits, None).logits
    mean = torch.cat([calibration.tempered(fit.logits).mean() for fit in fits])
    features, mean, votes = (values[votes.sum(1) > 1] for values in (features[texts], mean, votes))

    starts = [parameter.detach().clone() for parameter in module.parameters()]
    size = min(_BATCH, max(16, _BATCH_CELLS // (MEAN_DRAWS * votes.shape[1])))
    optimiser = torch.optim.Adam(module.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _STEPS)
    for _ in range(_STEPS):
        batch = torch.randperm(len(votes))[:size]
        logits = replace(module(features[batch]), link=pair.spec.likelihood.link).with_mean(mean[batch])
        # A normal prior on every parameter, so that few texts leave h and P near their start.
        moved = sum(
            (now - start).square().sum() for now, start in zip(module.parameters(), starts, strict=True)
        )
        penalty = moved / (2 * _tuned.LOG_SCALE_SD**2 * len(votes))
        (penalty - logits.vote_log_prob(votes[batch], label).mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return module.eval()
