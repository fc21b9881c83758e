"""A prior, a guide, a likelihood and ψ, before any of them is built."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .. import guides
from .._core.parts import Context, Ladder
from .._features.blocks import Column, kind_of
from .._utils.checks import MOST_PAIRED_CLASSES, is_auto, require_few_classes, require_positive
from .._utils.messages import listing
from ..guides import Guide, ModeStage
from ..likelihoods import Categorical, Likelihood, Softmax
from ..priors import Prior
from ..priors._correlated import has_low_rank

_VALID_PAIRS = (
    "Valid pairs: priors Correlated and Independent with guides WeightSpace, Structured, Diagonal and "
    "LowRank; the Dirichlet prior with the Dirichlet guide; parts of your own with the same latent; and a "
    "normal prior on the logits with any guide on the weights."
)
_LATENTS = ("logits", "probs", "weights")
LARGEST_BLOCK_WEIGHT = 1000
_MANY_CLASSES = 500  # beyond which products of K×K matrices would take most of a fit


def default_guide(prior: Prior) -> Guide:
    by_latent = {"probs": guides.Dirichlet, "weights": guides.WeightSpace}
    return by_latent.get(getattr(prior, "latent", "logits"), guides.Structured)()


@dataclass(frozen=True)
class ModelSpec:
    """Specifications whose options may still be ``"auto"``."""

    prior: Prior
    guide: Guide
    psi: float | str
    #: The most rounds of L-BFGS. Without a weight penalty, stopping early is all that regularises.
    rounds: int = 16
    likelihood: Likelihood = field(default_factory=Categorical)
    #: By name, each further block's variance among the features, as a multiple of the embedding's.
    block_weights: Mapping[str, float] = field(default_factory=dict)
    #: By name, the blocks whose weights are still to be chosen, and whether each must stay above 0.
    free_blocks: Mapping[str, bool] = field(default_factory=dict)
    #: The length of the weights that unlabelled texts add to the prior's mean.
    pool_weight: float = 0.0
    #: Whether validation is to decide if the classes, which are numbers, are ordered.
    may_be_ordered: bool = False
    is_low_rank: bool = False  # see Context

    @property
    def on_weights(self) -> bool:
        return self.guide.latent == "weights"

    @property
    def sigma0(self) -> float:
        return float(getattr(self.prior, "sigma0", 1.0))

    @property
    def weight_scale(self) -> float | None:
        """The scale of the prior or penalty on the head's weights, if there is one."""
        scale = self.sigma0 if self.on_weights else self.prior.weight_scale
        return None if scale is None else float(scale)

    @property
    def mode_stage(self) -> ModeStage:
        """The stage by which the search compares the prior's options."""
        stages = self.guide.training_stages()
        return next((stage for stage in stages if isinstance(stage, ModeStage)), ModeStage())

    def check(self) -> None:
        prior, guide = self.prior, self.guide
        require_positive("psi", self.psi, auto=True)
        for part in (prior, guide):
            part.check()
            if part.latent not in _LATENTS:
                raise ValueError(f"{type(part).__name__}.latent must be one of {listing(_LATENTS)}.")
        prior.check_psi(self.psi)
        self.likelihood.check()
        if prior.latent == "probs" and not isinstance(self.likelihood.link, Softmax):
            raise ValueError(
                f"A prior on the probabilities, such as {type(prior).__name__}, needs classes that exclude "
                "each other, and so a likelihood with the link Softmax. Use a normal prior."
            )
        if prior.latent != guide.latent and not (self.on_weights and prior.is_normal()):
            raise ValueError(
                f"The {type(prior).__name__} prior does not go with the {type(guide).__name__} guide. "
                f"{_VALID_PAIRS}"
            )
        if self.on_weights and not is_auto(prior.weight_scale):
            raise ValueError(
                f"With the {type(guide).__name__} guide, sigma0 is the scale of the weights and there is no "
                "separate penalty. Leave weight_scale as it is, or pass guide=guides.Structured()."
            )

    def with_blocks(self, options: Mapping[str, Any], obstacles: Mapping[str, str]) -> Self:
        """The spec that a classifier's options, such as ``words``, ask for. An obstacle rules a block out."""
        weights, free = {}, {}
        for name, option in options.items():
            title = f"Each weight in {Column.kind}s" if kind_of(name) is Column else name
            if not (
                is_auto(option)
                or (isinstance(option, Real | np.bool_) and 0 <= float(option) <= LARGEST_BLOCK_WEIGHT)
            ):
                raise ValueError(
                    f"{title} must be 'auto', True, False or a weight from 0 to {LARGEST_BLOCK_WEIGHT}; "
                    f"got {option!r:.80}."
                )
            if option and name in obstacles and not is_auto(option):
                raise ValueError(f"{name}={option} {obstacles[name]}.")
            is_free = is_auto(option) or option is True or option is np.True_
            weights[name] = 0.0 if is_free else float(option)
            if is_free and name not in obstacles:
                free[name] = not is_auto(option)
        return replace(self, block_weights=weights, free_blocks=free)

    def for_classes(self, count: int, has_taxonomy: bool) -> Self:
        """With many classes P0 and P are of low rank, unless something needs them whole."""
        parts, wide = (self.prior, self.guide), [name for name in self.blocks if kind_of(name).is_wide]
        for name in wide:  # such a block has a coordinate for each class
            if self.free_blocks.get(name, True):
                require_few_classes(count, name)
        dropped = wide if count > MOST_PAIRED_CLASSES else []
        needs = {
            "a prior or guide of your own": any(
                not type(part).__module__.startswith("pyro_corrbm.") for part in parts
            ),
            "this similarity": not has_low_rank(self.prior),
            "ordered classes": self.likelihood.is_ordered,
            "several labels a text": not self.likelihood.link.exclusive,
        }
        for what in filter(needs.get, needs):
            require_few_classes(count, what)
        # A low rank would blur a taxonomy's groups, so it stays whole for as long as it can.
        is_whole = any(needs.values()) or count <= (MOST_PAIRED_CLASSES if has_taxonomy else _MANY_CLASSES)
        free = {name: needed for name, needed in self.free_blocks.items() if name not in dropped}
        return replace(self, is_low_rank=not is_whole, free_blocks=free)

    def with_only(self, names: Collection[str]) -> Self:
        """With the search left no say in which further blocks are read."""
        weights = {name: weight * (name in names) for name, weight in self.block_weights.items()}
        return replace(
            self,
            block_weights=weights,
            free_blocks={name: True for name in self.free_blocks if name in names},
        )

    @property
    def blocks(self) -> list[str]:
        """The further blocks that the fit may use."""
        return [name for name, weight in self.block_weights.items() if weight or name in self.free_blocks]

    def mode_ladders(self, context: Context) -> dict[str, Ladder]:
        """The ``"auto"`` options that move the head's mode, named as for ``set_params``."""
        ladders = dict(self.prior.ladders(context := replace(context, is_ordered=self.likelihood.is_ordered)))
        if self.on_weights:
            ladders.pop("weight_scale", None)
            if self.prior.latent != "weights":
                ladders["sigma0"] = self.guide.sigma0_ladder()
        rounds = {"rounds": Ladder((1, 2, 4, 8, 16), 2)} if self.prior.weight_scale is None else {}
        return (
            (self._psi_ladder() if self.mode_stage.keep_spread else {})
            | rounds
            | self._auto("prior", ladders)
            | self._auto("likelihood", self.likelihood.ladders(context))
        )

    def spread_ladders(self, context: Context) -> dict[str, Ladder]:
        """The ``"auto"`` options whose effect only a fully trained guide shows."""
        psi = {} if self.mode_stage.keep_spread else self._psi_ladder()
        return psi | self._auto("guide", self.guide.ladders(context))

    def resolved(self, choices: Mapping[str, Any]) -> Self:
        """A copy with a value for each ladder, and with ψ from the guide's rule if none is among them."""

        def under(prefix: str) -> dict[str, Any]:
            return {key.removeprefix(prefix): v for key, v in choices.items() if key.startswith(prefix)}

        changes = {name: value for name, value in choices.items() if "__" not in name}
        for role in ("prior", "guide", "likelihood"):
            changes[role] = clone(getattr(self, role)).set_params(**under(f"{role}__"))
        spec = replace(self, **changes, free_blocks={}, may_be_ordered=False)
        return replace(spec, psi=spec.guide.auto_psi(spec.sigma0)) if is_auto(spec.psi) else spec  # type: ignore[arg-type]

    def _auto(self, role: str, ladders: Mapping[str, Ladder]) -> dict[str, Ladder]:
        part = getattr(self, role)
        return {
            f"{role}__{name}": ladder
            for name, ladder in ladders.items()
            if is_auto(getattr(part, name, None))
        }

    def _psi_ladder(self) -> dict[str, Ladder]:
        rule = self.guide.auto_psi(1.0)
        return {"psi": rule} if is_auto(self.psi) and isinstance(rule, Ladder) else {}
