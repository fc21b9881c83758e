"""The options of fine-tuning."""

import os
from dataclasses import dataclass
from typing import Literal

from sklearn.base import BaseEstimator

from ..._utils.checks import require_count, require_positive
from ..._utils.randomness import RandomState


@dataclass(kw_only=True, repr=False, eq=False)
class FineTune(BaseEstimator):
    """How to train the encoder with the heads. ``finetune=True`` means ``FineTune()``.

    Parameters
    ----------
    epochs : int, default=4
        The most passes over the training rows.
    learning_rate : float or "auto", default="auto"
        The encoder's peak rate. ``"auto"`` is 2e-4 up to 384 dimensions, and falls with the square of
        the width: 5e-5 at 768.
    batch_size : int, default=64
        Texts in a step, over all processes. It is rounded up to a multiple of their number.
    patience : int, default=2
        Stop after this many epochs in which the held-out log loss did not fall.
    checkpoint : path, optional
        A folder for the state after each epoch. The same fit resumes from it, and on a CPU ends exactly where
        an uninterrupted one does. The first process on each machine writes it, so it may be shared or local.

    Notes
    -----
    The weights are trained in float32, under autocast if the encoder's precision is bfloat16 or a launcher
    has ``--mixed_precision``. A long text's gradient passes through one of its windows, drawn at each step.
    """

    epochs: int = 4
    learning_rate: float | Literal["auto"] = "auto"
    batch_size: int = 64
    patience: int = 2
    checkpoint: str | os.PathLike[str] | None = None

    @staticmethod
    def _parts(rows: int) -> int:
        """By default one of this many parts is held out: a fifth of few rows, and a tenth of many."""
        return min(max(rows // 500, 5), 10)

    def _check(self, random_state: RandomState) -> None:
        for name in ("epochs", "batch_size", "patience"):
            require_count(name, getattr(self, name))
        require_positive("learning_rate", self.learning_rate, auto=True)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be a folder or None; got {self.checkpoint!r}.")
        if self.checkpoint is not None and random_state is None:
            raise ValueError("A fit with random_state=None could never resume its checkpoint; give a seed.")
