"""Everything that a fit leaves behind."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .._core.logits import LogitPosterior
from .._features.encoder import LoadedEncoder
from .._model.pair import ModelGuidePair


@dataclass(frozen=True)
class HeldOut:
    """Calibrated predictions for labelled rows that the model had not trained on."""

    rows: np.ndarray  # [text] positions in the data that they came from
    labels: np.ndarray  # [text] class indices
    proba: np.ndarray  # [text, class]
    novelty: np.ndarray  # [text]


@dataclass(frozen=True)
class Calibration:
    """What turns the guide's logits into the posterior's."""

    temperature: float = 1.0
    widening: float = 1.0

    def applied(self, logits: LogitPosterior) -> LogitPosterior:
        logits = logits.adjusted(self.temperature)
        return logits if self.widening == 1 else logits.widened(self.widening)


@dataclass(frozen=True)
class FittedModel:
    """Replaced as a whole, so that a failed fit leaves the earlier one intact."""

    classes: np.ndarray
    pair: ModelGuidePair
    encoder: LoadedEncoder | None
    calibration: Calibration
    dropout_draws: int  # 0 for one pass without dropout
    seed: int
    n_truncated: int
    history: pd.DataFrame
    out_of_fold: HeldOut
    conformal: HeldOut | None = None
    feature_names: list[str] | None = None
    caveats_given: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        # Rounding depends on the layout in memory, and a loaded model must predict exactly the same.
        for tensor in (*self.pair.parameters(), *self.pair.buffers()):
            tensor.data = tensor.data.contiguous()

    @property
    def held_out(self) -> HeldOut:
        return self.conformal or self.out_of_fold
