"""When a posterior's intervals are not known to cover, and the warning that says so."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._training.result import FittedModel
from .._utils.messages import warn


@dataclass(frozen=True)
class Caveat:
    """A warning that is given once, however many posteriors share the set ``given``."""

    message: str | None
    given: set[str] = field(default_factory=set)

    def warn(self) -> None:
        if self.message and self.message not in self.given:
            self.given.add(self.message)
            warn(self.message)


def caveat_of(fitted: FittedModel) -> Caveat:
    pair = fitted.pair
    if not pair.spec.guide.intervals_cover:
        cause = "This classifier's spread has not been shown to follow the evidence"
    elif pair.psi != 1:
        cause = f"psi={pair.psi:.3g} scales the spread that the evidence gives at psi=1"
    elif fitted.calibration.widening != pair.spec.guide.calibration_rule().widening:
        cause = "calibrate=False leaves the guide's spread too narrow"
    elif fitted.encoder is not None and fitted.encoder.name is None:
        cause = "The encoder was fine-tuned on the same labels, and its own uncertainty is left out"
    else:
        return Caveat(None)
    return Caveat(
        f"{cause}, so these intervals are not known to cover. For intervals that do, use "
        "BeliefClassifier(guide=guides.WeightSpace()) with a frozen encoder.",
        fitted.caveats_given,
    )
