"""When a posterior's intervals are not known to cover, and the warning that says so."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._data.targets import FEWEST_TEXTS
from .._training.result import FittedModel
from .._utils.messages import warn

_ADVICE = "A BeliefClassifier takes its width from the data by default, and with guides.WeightSpace()."

_TOO_FEW = "Too few texts could be held out"
# Below this, the gap between the two accuracies was far too small; see docs/labelling.md.
_ROWS_A_CLASS_FOR_PLENTY = 3


@dataclass(frozen=True)
class Caveat:
    """A warning that is given once, however many posteriors share the set ``given``."""

    message: str | None
    given: set[str] = field(default_factory=set)

    def warn(self) -> None:
        if self.message and self.message not in self.given:
            self.given.add(self.message)
            warn(self.message)


class Caveats(NamedTuple):
    intervals: Caveat
    outlook: Caveat
    sets: Caveat = Caveat(None)


def caveats_of(fitted: FittedModel) -> Caveats:
    def caveat(cause: str | None, effect: str) -> Caveat:
        return Caveat(cause and f"{cause}, so {effect}", fitted.caveats_given)

    cause, from_votes = _why_unproven(fitted), fitted.calibration.disagreement is not None
    return Caveats(
        intervals=caveat(None if from_votes else cause, f"these intervals are not known to cover. {_ADVICE}"),
        outlook=caveat(*_doubt_of_outlook(fitted, cause)),
    )


def _doubt_of_outlook(fitted: FittedModel, cause: str | None) -> tuple[str | None, str]:
    if len(fitted.held_out.rows) < FEWEST_TEXTS:
        return cause or _TOO_FEW, "the accuracy, now or with plenty of labels, is not to be trusted."
    if cause is None and fitted.n_rows < _ROWS_A_CLASS_FOR_PLENTY * len(fitted.classes):
        return (
            f"There are fewer than {_ROWS_A_CLASS_FOR_PLENTY} labels a class",
            "the accuracy now may be far too high, and that with plenty of labels too low. Go on labelling.",
        )
    return cause, f"the accuracy with plenty of labels is not to be trusted. {_ADVICE}"


def _why_unproven(fitted: FittedModel) -> str | None:
    pair, guide = fitted.pair, fitted.pair.spec.guide
    if not fitted.n_rows:
        return "No text is labelled yet, and the probabilities are uncalibrated"
    if not guide.intervals_cover:
        return "This classifier's spread has not been shown to follow the evidence"
    if fitted.encoder is not None and fitted.encoder.name is None:
        return "The encoder was fine-tuned on the same labels, and its own uncertainty is left out"
    if (rule := guide.calibration_rule()).width_from_data:
        if len(fitted.out_of_fold.rows) < FEWEST_TEXTS:
            return "Too few texts could be held out to measure the width"
        if fitted.calibration.width is None:
            return (
                "The width is a setting, as with a given psi, calibrate=False or an earlier release's model"
            )
    elif pair.psi != 1:
        return f"psi={pair.psi:.3g} scales the spread that the evidence gives at psi=1"
    if fitted.calibration.widening != rule.widening:
        return "calibrate=False leaves the guide's spread too narrow"
    return None
