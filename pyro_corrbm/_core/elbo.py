"""The loss: −E_q log p(y | z) − E_q log p(z) − ψ H(q)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.infer import Trace_ELBO
from pyro.infer.util import is_validation_enabled
from pyro.poutine import Trace
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import kl_divergence

from .._utils.checks import require_positive

Program = Callable[..., Any]
Site = dict[str, Any]


class Terms(NamedTuple):
    """The parts of the objective; the loss is ``-(likelihood + prior + psi * entropy)``."""

    likelihood: float
    prior: float
    entropy: float


class EntropyScaledELBO(Trace_ELBO):
    """The ELBO with its entropy term scaled by ``psi``, for any model and guide.

    It has the expectation of ``Trace_ELBO`` with ``poutine.scale(guide, scale=psi)``, and is that
    estimator when the guide is not fully reparameterised. Otherwise it uses closed forms where they
    exist: a site's entropy, and a registered KL if model and guide sample in the same order.

    An observed site can offer a better estimate of its own term through
    ``infer={"expected_log_prob": fn}``. ``fn`` takes the guide's distributions by site name and
    returns E_q log p(y | ·) in the site's batch shape, or None to leave it to sampling.

    After each evaluation, ``terms`` holds the likelihood, prior and unscaled entropy terms. A factor
    counts in the likelihood, or in the prior if it has ``infer={"is_penalty": True}``.

    Parameters
    ----------
    psi : float, default=1
        The entropy's weight; 1 gives the ordinary ELBO.
    **kwargs
        Passed to :class:`~pyro.infer.elbo.ELBO`.
    """

    def __init__(self, psi: float = 1.0, **kwargs: Any) -> None:
        require_positive("psi", psi)
        super().__init__(**kwargs)
        self.psi = psi
        self.terms = Terms(*[float("nan")] * 3)

    def differentiable_loss(self, model: Program, guide: Program, *args: Any, **kwargs: Any) -> Tensor:
        losses, terms = [], []
        for model_trace, guide_trace in self._get_traces(
            model, poutine.scale(guide, scale=self.psi), args, kwargs
        ):
            reparameterised = all(site["fn"].has_rsample for site in _sites(guide_trace).values())
            likelihood, prior, scaled_entropy = _terms(model_trace, guide_trace, reparameterised)
            loss = -(likelihood + prior + scaled_entropy)
            if not reparameterised:
                model_trace.compute_log_prob()
                guide_trace.compute_score_parts()
                _, surrogate = self._differentiable_loss_particle(model_trace, guide_trace)
                loss = loss.detach() + (surrogate - surrogate.detach())
            losses.append(loss)
            terms.append([likelihood.item(), prior.item(), scaled_entropy.item() / self.psi])
        self.terms = Terms(*(sum(term) / self.num_particles for term in zip(*terms, strict=True)))
        return torch.stack(losses).sum() / self.num_particles

    @torch.no_grad()
    def loss(self, model: Program, guide: Program, *args: Any, **kwargs: Any) -> float:
        return self.differentiable_loss(model, guide, *args, **kwargs).item()

    def loss_and_grads(self, model: Program, guide: Program, *args: Any, **kwargs: Any) -> float:
        loss = self.differentiable_loss(model, guide, *args, **kwargs)
        if loss.requires_grad:
            loss.backward(retain_graph=self.retain_graph)
        return loss.item()

    def _get_trace(self, model: Program, guide: Program, args: Any, kwargs: Any) -> tuple[Trace, Trace]:
        if is_validation_enabled():
            return super()._get_trace(model, guide, args, kwargs)
        # The stock method also evaluates every density, which closed forms make needless.
        guide_trace = poutine.trace(guide).get_trace(*args, **kwargs)
        model_trace = poutine.trace(poutine.replay(model, trace=guide_trace)).get_trace(*args, **kwargs)
        return prune_subsample_sites(model_trace), prune_subsample_sites(guide_trace)


def _terms(model_trace: Trace, guide_trace: Trace, closed_forms: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Likelihood, prior and entropy, the last carrying the guide's scale ψ."""
    model, guide = _sites(model_trace), _sites(guide_trace)
    exact = {name: site["fn"] for name, site in guide.items() if closed_forms and not site["is_observed"]}
    entropies = {}
    for name, q in exact.items():
        with suppress(NotImplementedError):
            entropies[name] = q.entropy()
    # In another order, a prior could depend on a draw that the guide made from this very site.
    same_order = [name for name in model if name in guide] == [name for name in guide if name in model]

    likelihood = prior = entropy = torch.zeros(())
    for name, site in guide.items():
        entropy = entropy + _total(site, entropies[name] if name in entropies else -_log_prob(site))
    for name, site in model.items():
        expected = None
        if site["is_observed"]:
            if "expected_log_prob" in site["infer"] and closed_forms:
                expected = site["infer"]["expected_log_prob"](exact)
        elif name in entropies and same_order:
            with suppress(NotImplementedError):
                expected = -kl_divergence(exact[name], site["fn"]) - entropies[name]
        term = _total(site, _log_prob(site) if expected is None else expected)
        if site["is_observed"] and not site["infer"].get("is_penalty"):
            likelihood = likelihood + term
        else:
            prior = prior + term
    return likelihood, prior, entropy


def _sites(trace: Trace) -> dict[str, Any]:
    return {name: site for name, site in trace.nodes.items() if site["type"] == "sample"}


def _log_prob(site: Site) -> Tensor:
    return site["fn"].log_prob(site["value"], *site["args"], **site["kwargs"])


def _total(site: Site, values: Tensor) -> Tensor:
    values = torch.broadcast_tensors(values, values.new_empty(site["fn"].batch_shape))[0]
    return scale_and_mask(values, site["scale"], site["mask"]).sum()
