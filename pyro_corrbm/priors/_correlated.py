"""The normal prior with P0 from what is known about the classes."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypeAlias

import pandas as pd
import torch
from torch import Tensor

from .. import _tuned
from .._core.parts import Context, Ladder
from .._core.similarity import as_correlation, cosines, match_by_label
from .._utils.checks import is_auto
from .._utils.messages import warn
from ._base import Prior
from ._normal import NormalPrior

_NAMED_SOURCES = ("taxonomy", "descriptions", "centroids", "cooccurrence", "order")
Source: TypeAlias = str | pd.DataFrame | Sequence["Source"]


def _sources(similarity: Source) -> list[Source]:
    if isinstance(similarity, list | tuple) and similarity:
        return [source for part in similarity for source in _sources(part)]
    return [similarity]


def _factor_of(source: Source, context: Context) -> Tensor:
    if not isinstance(source, str):
        return torch.cat([_factor_of(part, context) for part in source], 1) / len(source) ** 0.5
    if source == "taxonomy":
        return context.ancestors  # type: ignore[return-value]
    return torch.nn.functional.normalize(getattr(context, source), dim=1)


def has_low_rank(prior: Prior) -> bool:
    """Whether its P0 comes from a few numbers for each class."""
    sources = _sources(prior.similarity) if isinstance(prior, Correlated) else []
    return all(isinstance(source, str) and source != "order" for source in sources)


@dataclass(kw_only=True, repr=False, eq=False)
class Correlated(NormalPrior):
    """z(x) ~ N(m(x), σ0² P0): related classes have correlated logits.

    Parameters
    ----------
    similarity : str, DataFrame or list, default="auto"
        Where P0 comes from: ``"taxonomy"``, ``"descriptions"``, ``"centroids"``, a DataFrame with the
        labels on both axes, or a list of these to average; a list within it counts as one source.
        ``"auto"`` takes the centroids, adds the descriptions if validation favours them, and gives a
        taxonomy half of the weight. With several labels a text there is also ``"cooccurrence"``, which
        ``"auto"`` takes in place of the centroids. For ordered classes it takes ``"order"``, which falls
        with the distance between them, and validates strengths from 0.98 down.
    strength : float or "auto", default="auto"
        A named source S enters as ``(1 − strength) I + strength S``. ``"auto"`` validates 0.75 against
        0.5, and against 0 if ``similarity`` is ``"auto"`` too. A DataFrame enters as it is, repaired if
        it is no correlation matrix.
    sigma0, description_weight, weight_scale
        As for :class:`Independent`.
    """

    similarity: Source = "auto"
    strength: float | Literal["auto"] = "auto"

    def correlation(self, context: Context) -> Tensor:
        return self._correlation(self.similarity, context)

    def _correlation(self, source: Source, context: Context) -> Tensor:
        if isinstance(source, pd.DataFrame):
            return as_correlation(match_by_label(source, context.classes))[0]
        if not isinstance(source, str):
            return torch.stack([self._correlation(part, context) for part in source]).mean(0)
        known = getattr(context, source).double()
        similarity = known if source in ("taxonomy", "cooccurrence", "order") else cosines(known)
        return (float(self.strength) * similarity).fill_diagonal_(1)

    def _factor(self, context: Context) -> Tensor:
        return float(self.strength) ** 0.5 * _factor_of(self.similarity, context)

    def ladders(self, context: Context) -> dict[str, Ladder]:
        of_rows = "centroids" if context.cooccurrence is None else "cooccurrence"
        blends: list[Source] = [of_rows]
        if context.descriptions is not None:
            blends.append([of_rows, "descriptions"])
        strengths = Ladder((0.0, 0.5, 0.75) if is_auto(self.similarity) else (0.5, 0.75), 0.75)
        if context.is_ordered:
            blends = ["order", ["order", "centroids"]]
            strengths = Ladder((0.5, 0.9, _tuned.ORDER_STRENGTH), _tuned.ORDER_STRENGTH)
        if context.taxonomy is not None or context.ancestors is not None:
            blends = [["taxonomy", blend] for blend in blends]
        return {
            **super().ladders(context),
            "similarity": Ladder(tuple(blends), blends[0]),
            "strength": strengths,
        }

    def check(self) -> None:
        super().check()
        strength = self.strength
        if not is_auto(strength) and not (isinstance(strength, Real) and 0 <= float(strength) <= 0.999):
            raise ValueError(f"strength must be 'auto' or lie between 0 and 0.999; got {strength!r}.")
        valid = all(
            isinstance(source, pd.DataFrame) or (isinstance(source, str) and source in _NAMED_SOURCES)
            for source in _sources(self.similarity)
        )
        if not is_auto(self.similarity) and not valid:
            raise ValueError(
                "similarity must be 'auto', 'taxonomy', 'descriptions', 'centroids', 'cooccurrence', "
                f"'order', a DataFrame with the labels on both axes, or a list of sources; "
                f"got {self.similarity!r:.80}."
            )

    def check_classes(self, classes: Sequence[Hashable], known: Collection[str]) -> None:
        super().check_classes(classes, known)
        for source in _sources(self.similarity):
            if isinstance(source, pd.DataFrame):
                if repairs := as_correlation(match_by_label(source, classes))[1]:
                    message = f"The similarity matrix was repaired: {'; '.join(repairs)}."
                    warn(message)
            elif source == "cooccurrence" and source not in known:
                raise ValueError("similarity='cooccurrence' needs several labels a text.")
            elif source not in ("auto", "order", *known):
                raise ValueError(f"similarity={source!r} needs the classifier's {source}= argument.")
