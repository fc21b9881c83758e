"""What a guide can say about how it is trained and calibrated."""

from __future__ import annotations

from typing import NamedTuple


class ModeStage(NamedTuple):
    """A stage of training that fits the head alone, by L-BFGS on all rows.

    Attributes
    ----------
    keep_spread : bool, default=False
        By default the guide is collapsed to a point, so the stage finds the posterior mode. True keeps
        the guide's own distribution, which suits a loss that needs no sampling.
    """

    keep_spread: bool = False


class AdamStage(NamedTuple):
    """A stage of training that fits all parameters of the prior and the guide, by Adam on minibatches.

    It is skipped if the stage before it kept the spread and the head is all there is to learn.

    Attributes
    ----------
    steps : int
        The fewest steps. On many rows there are enough to see each row once for every 20 of these.
    learning_rate : float
        The size of the first step. It falls linearly to 0.
    haste : int, default=1
        At the automatic ψ, and with few rows, validation's folds take this many times fewer steps, each as
        many times longer for all but the head. The last fit does so by the square root of this. It suits a
        spread with few parameters, which calibration rescales anyway.
    """

    steps: int
    learning_rate: float
    haste: int = 1


class CalibrationRule(NamedTuple):
    """What ``calibrate=True`` does to a guide's logits.

    Attributes
    ----------
    widening : float, default=1
        A factor on the spread, for a family that is known to understate it.
    cautious : bool, default=False
        Search without a temperature, and keep it at 1 unless the held-out rows reject that. This is for a
        guide whose width comes from σ0, where a temperature would cover for a wrong σ0.
    width_from_data : bool, default=False
        With ``psi="auto"``, rescale each text's spread to what further labels could still change, and
        keep its mean.
    """

    widening: float = 1.0
    cautious: bool = False
    width_from_data: bool = False
