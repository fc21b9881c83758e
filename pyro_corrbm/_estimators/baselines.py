"""Baselines with the same encoder, trainer, calibration and posterior as BeliefClassifier."""

from dataclasses import replace
from typing import Any

import torch

from .._model.spec import ModelSpec
from .._training.finetuning.settings import FineTune
from .._training.plan import FitPlan
from .._utils.checks import require_count
from .._utils.randomness import RandomState, seeded
from ..guides._weights import Point
from ..priors import Independent
from .base import BlockOption, ColumnsOption, EncoderOption, TextOption
from .text_classifier import TextClassifier


class SoftmaxClassifier(TextClassifier):
    """Cross-entropy with a validated L2 penalty: logistic regression, if the encoder is frozen.

    Its posterior has no spread.

    Parameters
    ----------
    encoder, words, layers, text, columns, calibrate, finetune, cv, random_state, progress
        As for :class:`BeliefClassifier`.
    """

    def __init__(
        self,
        *,
        encoder: EncoderOption = "auto",
        words: BlockOption = "auto",
        layers: BlockOption = "auto",
        text: TextOption = None,
        columns: ColumnsOption = None,
        calibrate: bool = True,
        finetune: bool | FineTune = False,
        cv: Any = None,
        random_state: RandomState = 0,
        progress: bool = True,
    ) -> None:
        self.encoder = encoder
        self.words = words
        self.layers = layers
        self.text = text
        self.columns = columns
        self.calibrate = calibrate
        self.finetune = finetune
        self.cv = cv
        self.random_state = random_state
        self.progress = progress

    def _spec(self) -> ModelSpec:
        return ModelSpec(Independent(description_weight=0.0), Point(), psi=1.0)


class DropoutClassifier(SoftmaxClassifier):
    """MC dropout (Gal and Ghahramani, 2016): the encoder's own dropout, in training and in prediction.

    Parameters
    ----------
    draws : int, default=50
        Full encoder passes for each text; a posterior holds no more distinct draws than this. Repeating a
        call gives the same result, but other texts in it change a text's dropout masks.
    encoder, words, layers, text, columns, calibrate, finetune, cv, random_state, progress
        As for :class:`BeliefClassifier`.
    """

    def __init__(
        self,
        *,
        encoder: EncoderOption = "auto",
        words: BlockOption = "auto",
        layers: BlockOption = "auto",
        text: TextOption = None,
        columns: ColumnsOption = None,
        draws: int = 50,
        calibrate: bool = True,
        finetune: bool | FineTune = False,
        cv: Any = None,
        random_state: RandomState = 0,
        progress: bool = True,
    ) -> None:
        super().__init__(
            encoder=encoder,
            words=words,
            layers=layers,
            text=text,
            columns=columns,
            calibrate=calibrate,
            finetune=finetune,
            cv=cv,
            random_state=random_state,
            progress=progress,
        )
        self.draws = draws

    def _obstacles(self) -> dict[str, str]:
        return super()._obstacles() | {
            "layers": "does not go with MC dropout, whose passes each have their own"
        }

    def _plan(self, X: Any, y: Any, *further: Any, **named: Any) -> FitPlan:
        require_count("draws", self.draws)
        if self.encoder is None:
            raise ValueError("MC dropout happens inside the encoder, so it needs texts and an encoder.")
        plan = super()._plan(X, y, *further, **named)
        encoder = self._part("encoder")._for_dropout()
        # Tried and not read from the configuration, whose names for dropout differ by architecture.
        with seeded(0):
            first, second = encoder._load().encode_with_dropout(plan.inputs[:1], 2)[0]
        if torch.equal(first, second):
            raise ValueError(
                f"The encoder {str(encoder.name)!r} has no dropout, so every draw would be the same. "
                "Choose an encoder that has, or use SoftmaxClassifier."
            )
        return replace(plan, encoder=encoder, dropout_draws=int(self.draws))
