"""Everything that a fit leaves behind, and how it predicts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._data.inputs import as_texts, as_vectors, refuse_rows
from .._data.labels import by_label
from .._features.encoder import LoadedEncoder
from .._model.pair import ModelGuidePair
from .._utils.messages import listing
from .._utils.randomness import seeded
from .posterior import Caveat, Posterior
from .thresholds import HeldOut


@dataclass(frozen=True)
class FittedModel:
    """Replaced as a whole, so that a failed fit leaves the earlier one intact."""

    classes: np.ndarray
    pair: ModelGuidePair
    encoder: LoadedEncoder | None
    temperature: float
    widening: float
    dropout_draws: int  # 0 for one pass without dropout
    seed: int
    n_truncated: int
    history: pd.DataFrame
    out_of_fold: HeldOut
    conformal: HeldOut | None = None
    caveats_given: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        # Rounding depends on the layout in memory, and a loaded model must predict exactly the same.
        for tensor in (*self.pair.parameters(), *self.pair.buffers()):
            tensor.data = tensor.data.contiguous()

    @property
    def held_out(self) -> HeldOut:
        return self.conformal or self.out_of_fold

    @property
    def caveat(self) -> Caveat:
        if not self.pair.recipe.guide.intervals_cover:
            cause = "This classifier's spread is set by its options and not by the evidence"
        elif self.pair.psi != 1:
            cause = f"psi={self.pair.psi:.3g} scales the spread that the evidence gives at psi=1"
        elif self.widening != self.pair.recipe.guide._widening:
            cause = "calibrate=False leaves the guide's spread too narrow"
        elif self.encoder is not None and self.encoder.name is None:
            cause = "The encoder was fine-tuned on the same labels, and its own uncertainty is left out"
        else:
            return Caveat(None)
        return Caveat(
            f"{cause}, so these intervals are not known to cover. For intervals that do, use "
            "BeliefClassifier(guide=guides.WeightSpace()) with a frozen encoder.",
            self.caveats_given,
        )

    def checked(self, X: Any, first_row: int = 0) -> list[str] | Tensor:
        if self.encoder is None:
            vectors = as_vectors(X, self.pair.context.n_features - 1, first_row)
            overflowing = ~self.pair.feature_map(vectors).norm(dim=1).isfinite().numpy()
            refuse_rows("Vectors too far from the training rows for float32", overflowing, "", first_row)
            return vectors
        return as_texts(X, first_row)

    def encode(self, inputs: list[str] | Tensor, progress: bool) -> tuple[Tensor, int]:
        if isinstance(inputs, Tensor):
            return inputs, 0
        assert self.encoder is not None
        if not self.dropout_draws:
            return self.encoder.encode(inputs, progress)
        with seeded(self.seed):
            return self.encoder.encode_with_dropout(inputs, self.dropout_draws, progress)

    def shift(self, class_shares: Any) -> Tensor | None:
        """What moves the logits from the training rows' class shares to the given ones."""
        if class_shares is None:
            return None
        given, classes = by_label("class_shares", class_shares, "its share"), self.classes.tolist()
        if odd := sorted(set(given) ^ set(classes), key=str):
            raise ValueError(f"class_shares must name exactly the classes; it differs in {listing(odd)}.")
        shares = torch.tensor(pd.to_numeric([given[label] for label in classes], errors="coerce")).float()
        if not (shares.isfinite().all() and shares.min() >= 0 and shares.max() > 0):
            raise ValueError("class_shares must be finite numbers of at least 0, and not all 0.")
        counts = self.pair.context.counts.float()
        counts = torch.where(counts > 0, counts, counts[counts > 0].mean())
        return ((shares / shares.sum()) / (counts / counts.sum())).log().clamp(min=-1e4)

    def posterior(self, inputs: list[str] | Tensor, shift: Tensor | None, progress: bool) -> Posterior:
        encoded, truncated = self.encode(inputs, progress)
        vectors = encoded.mean(0) if encoded.dim() == 3 else encoded
        beliefs = self.pair.beliefs(encoded, self.widening).adjusted(self.temperature)
        return Posterior(
            classes=self.classes,
            texts=None if isinstance(inputs, Tensor) else np.array(inputs, dtype=object),
            novelty=self.pair.novelty_of(vectors).numpy(),
            n_truncated=truncated,
            _beliefs=beliefs if shift is None else beliefs.adjusted(shift=shift),
            _unshifted=None if shift is None else beliefs,
            _vectors=vectors,
            _draw_prior=self.pair.prior_draws,
            _held_out=self.held_out,
            _caveat=self.caveat,
        )
