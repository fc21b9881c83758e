"""The base class of guides."""

from __future__ import annotations

from typing import ClassVar

from .._core.parts import Ladder, Spec


class Guide(Spec):
    """Base class. ``build(context)`` returns a module called as ``module(features, location)``.

    ``location`` is f(x), ``[text, class]``, from the linear head that every guide shares. The module
    returns each text's distribution around it.
    """

    #: What the distribution is over: ``"logits"`` or ``"probs"``. ``"weights"`` is for built-in guides.
    latent: ClassVar[str] = "logits"
    #: Whether the loss has no sampling noise and the head is all there is to learn.
    _exact: ClassVar[bool] = False
    #: Whether simulation has shown that its intervals for π(x) hold the truth as often as they claim.
    intervals_cover: ClassVar[bool] = False
    #: What calibration multiplies the spread of normal logits by.
    _widening: ClassVar[float] = 1.0
    #: The fewest Adam steps after the head's mode is found, and their starting size.
    steps: ClassVar[int] = 80
    learning_rate: ClassVar[float] = 0.02

    def auto_psi(self, sigma0: float) -> float | Ladder:
        """What ``psi="auto"`` means. One label a text cannot identify h(x), so fix σ0√ψ at 1."""
        return sigma0**-2
