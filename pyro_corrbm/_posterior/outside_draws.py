"""A posterior from draws that a user made on the fitted model, as with NUTS or an autoguide."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.logits import StoredDraws, StoredLogits, StoredWeights
from .._core.logits.sampled import as_logits
from .._features.feature_map import mean_of_passes
from .._training.result import FittedModel
from .._utils.messages import listing
from .caveats import Caveat, Caveats
from .posterior import Posterior
from .prediction import Encoded, assembled

_INTERVALS = (
    "These draws are uncalibrated and come from a sampler of your own, so their intervals are not known to "
    "cover."
)
_SETS = (
    "The thresholds of conformal sets were set for the classifier's own predictions, so they have no "
    "guarantee for these draws."
)


class SiteDraws(NamedTuple):
    site: str
    values: Tensor  # [draw, text or feature, class]
    chains: int


def checked_draws(fitted: FittedModel, draws: Any, n_texts: int) -> SiteDraws:
    if not isinstance(draws, Mapping):
        raise TypeError(
            "draws must map site names to tensors, as MCMC.get_samples() and Predictive give them; "
            f"got {type(draws).__name__}."
        )
    latent, context = fitted.pair.guide.latent, fitted.pair.context
    # Without labels, the model on the weights also records the logits that they give.
    site = "logits" if latent == "weights" and latent not in draws and "logits" in draws else latent
    if site not in draws:
        raise ValueError(f"draws has no site {site!r}, which is the model's latent; it has {listing(draws)}.")
    values = torch.as_tensor(draws[site]).detach().cpu()
    event = (context.n_features if site == "weights" else n_texts, context.n_classes)
    leading = [size for size in values.shape[:-2] if size != 1]  # Pyro pads shapes for its plates
    if values.shape[-2:] != event or values.dim() < 3 or len(leading) > 2 or not values.numel():
        advice = (
            "" if site == "weights" else " Each text has a latent of its own, so draw for these very texts."
        )
        raise ValueError(
            f"The draws of {site!r} must have shape [draw, {event[0]}, {event[1]}], with or without chains "
            f"first; got {list(values.shape)}.{advice}"
        )
    values = as_logits(values.reshape(-1, *event), site).float()
    if not values.isfinite().all():
        raise ValueError(f"The draws of {site!r} hold NaN or infinite values.")
    return SiteDraws(site, values, leading[0] if len(leading) == 2 else 1)


def posterior_from_draws(fitted: FittedModel, draws: SiteDraws, encoded: Encoded) -> Posterior:
    if draws.site == "weights":
        logits: StoredDraws = StoredWeights.of(draws.values, mean_of_passes(encoded.features), draws.chains)
    else:
        logits = StoredLogits.of(draws.values, draws.chains)
    logits = replace(logits, link=fitted.pair.spec.likelihood.link)
    unproven = Caveat(_INTERVALS)
    return assembled(fitted, encoded, logits, Caveats(unproven, unproven, Caveat(_SETS)))
