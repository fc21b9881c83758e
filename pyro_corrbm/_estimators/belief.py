"""Correlated Belief Matching as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.parts import Spec
from .._data.class_info import ClassInfo, gather
from .._features.encoder import DEFAULT_ENCODER
from .._model.pair import ModelSpec, default_guide
from .._training.finetuning.settings import FineTune
from .._utils.randomness import RandomState
from ..guides import Guide
from ..priors import Correlated, Prior
from .base import EncoderOption, TextClassifier


class BeliefClassifier(TextClassifier):
    """A text classifier with a posterior over each text's class probabilities.

    :param encoder: a hub name, a folder, an :class:`Encoder`, or None when X holds vectors.
    :param taxonomy: label -> parent, or -> tuple of ancestors from the root.
    :param descriptions: label -> a few words on the class; by default the label's own words. With
        ``encoder=None``, label -> vector.
    :param classes: all labels, if some have no rows. Those need a description.
    :param prior: by default ``priors.Correlated()``.
    :param guide: by default ``guides.Structured()``, or ``guides.Dirichlet()`` for a Dirichlet prior.
        ``guides.WeightSpace()`` gives intervals whose width follows the evidence.
    :param psi: the weight of the entropy term, or ``"auto"`` for the guide's own rule.
    :param calibrate: fit a temperature to out-of-fold predictions.
    :param finetune: True or a :class:`FineTune` to train the encoder too.
    :param random_state: seeds the folds and the training.
    :param progress: show progress bars on long work.
    """

    def __init__(
        self,
        *,
        encoder: EncoderOption = DEFAULT_ENCODER,
        taxonomy: Mapping[Any, Any] | pd.Series | None = None,
        descriptions: Mapping[Any, Any] | pd.Series | None = None,
        classes: Collection[Hashable] | None = None,
        prior: Prior | None = None,
        guide: Guide | None = None,
        psi: float | Literal["auto"] = "auto",
        calibrate: bool = True,
        finetune: bool | FineTune = False,
        random_state: RandomState = 0,
        progress: bool = True,
    ) -> None:
        self.encoder = encoder
        self.taxonomy = taxonomy
        self.descriptions = descriptions
        self.classes = classes
        self.prior = prior
        self.guide = guide
        self.psi = psi
        self.calibrate = calibrate
        self.finetune = finetune
        self.random_state = random_state
        self.progress = progress

    @classmethod
    def published(cls, *, sigma0: float = 30.0, psi: float = 0.001, **options: Any) -> Self:
        """The published loss and nothing added: no weight penalty, prior mean or calibration.

        ``options`` go to the constructor. A ``prior`` among them gives P0, and ``calibrate=True`` adds
        a temperature afterwards.
        """
        return cls(**{"calibrate": False, **options}, psi=psi).set_params(
            prior__sigma0=sigma0, prior__weight_scale=None, prior__description_weight=0.0
        )

    def _part(self, name: str) -> Any:
        if name == "prior" and self.prior is None:
            return Correlated()
        if name == "guide" and self.guide is None:
            return default_guide(self._part("prior"))
        return super()._part(name)

    def _recipe(self) -> ModelSpec:
        for name, base in (("prior", Prior), ("guide", Guide)):
            if not isinstance(part := self._part(name), base):
                raise TypeError(
                    f"{name} must be an instance of a subclass of {name}s.{base.__name__}; got {part!r}."
                )
        return ModelSpec(self._part("prior"), self._part("guide"), self.psi)

    def _knowledge(self, labels: np.ndarray, dimension: int | None) -> ClassInfo:
        knowledge = gather(labels, self.classes, self.taxonomy, self.descriptions, dimension)
        has_rowless = len(knowledge.classes) > len(set(labels))
        if has_rowless and not getattr(self._part("prior"), "description_weight", 0):
            raise ValueError(
                "Classes with no rows need a prior with a description_weight, such as the default."
            )
        return knowledge

    @property
    def prior_(self) -> Prior:
        """The prior, with the values that validation chose in place of ``"auto"``."""
        return self._fitted.pair.recipe.prior

    @property
    def psi_(self) -> float:
        return self._fitted.pair.psi

    @property
    def prior_correlation_(self) -> pd.DataFrame:
        """P0, with the labels on both axes."""
        return self._labelled(self._fitted.pair.prior_tril)

    @property
    def correlation_(self) -> pd.DataFrame | None:
        """The guide's P, or None for a guide without one."""
        pair = self._fitted.pair
        tril = getattr(pair.beliefs(pair.feature_map.centre[None]), "correlation_tril", None)
        return None if tril is None else self._labelled(tril)

    def _labelled(self, tril: Tensor) -> pd.DataFrame:
        unit_rows = torch.nn.functional.normalize(tril.double(), dim=1)
        return pd.DataFrame((unit_rows @ unit_rows.T).numpy(), index=self.classes_, columns=self.classes_)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        shown = {
            "encoder": self.encoder,
            "prior": self._part("prior"),
            "guide": self._part("guide"),
            "psi": self.psi,
        }
        shown |= {"finetune": self.finetune} if self.finetune else {}
        lines = [f"    {name}={_describe(value)}," for name, value in shown.items()]
        text = "\n".join([f"{type(self).__name__}(", *lines, ")"])
        if not self.__sklearn_is_fitted__():
            return text
        rows = int(self._fitted.pair.context.counts.sum())
        return (
            f"{text}\nfitted on {rows} rows of {len(self.classes_)} classes:\n"
            f"    prior_={_describe(self.prior_)}\n"
            f"    psi_={self.psi_:.3g}, temperature_={self.temperature_:.3g}"
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        """Plain text in Jupyter too; scikit-learn's diagram would hide the chosen values."""
        return {"text/plain": repr(self)}

    _repr_html_ = None


def _describe(value: Any) -> str:
    """On one line, with a specification's defaults spelled out and a matrix left out."""
    if isinstance(value, Spec):
        options = ", ".join(
            f"{name}={_describe(option)}" for name, option in value.get_params(deep=False).items()
        )
        return f"{type(value).__name__}({options})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    return f"<{len(value)}×{len(value)} matrix>" if isinstance(value, pd.DataFrame) else repr(value)
