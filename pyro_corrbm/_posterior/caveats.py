"""When a posterior's intervals are not known to cover, and the warning that says so."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._data.targets import FEWEST_TEXTS
from .._training.result import FittedModel
from .._utils.messages import warn

_ADVICE = "A BeliefClassifier takes its width from the data by default, and with guides.WeightSpace()."

_FINE_TUNED = "The encoder was fine-tuned on the same labels, and its own uncertainty is left out"
_WITHOUT_INTERVALS = "these intervals would be too narrow. Use conformal_sets, or fit without finetune."
# Below this, the gap between the two accuracies was far too small.
_ROWS_A_CLASS_FOR_PLENTY = 3


@dataclass(frozen=True)
class Caveat:
    """An error, or a warning that is given once, however many posteriors share the set ``given``."""

    message: str | None
    given: set[str] = field(default_factory=set)
    refuses: bool = False

    def give(self) -> None:
        if self.refuses:
            raise ValueError(self.message)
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
    intervals = caveat(None if from_votes else cause, f"these intervals are not known to cover. {_ADVICE}")
    if fitted.is_fine_tuned and not from_votes:
        intervals = Caveat(f"{_FINE_TUNED}, so {_WITHOUT_INTERVALS}", refuses=True)
    given = fitted.n_rows if fitted.threshold is None else fitted.pair.context.counts.sum()
    if cause is None and given < _ROWS_A_CLASS_FOR_PLENTY * len(fitted.classes):
        few = f"There are fewer than {_ROWS_A_CLASS_FOR_PLENTY} labels a class"
        return Caveats(
            intervals, caveat(few, "the accuracy with plenty of labels may be far too low. Go on labelling.")
        )
    return Caveats(
        intervals, caveat(cause, f"the accuracy with plenty of labels is not to be trusted. {_ADVICE}")
    )


def _why_unproven(fitted: FittedModel) -> str | None:
    pair, guide = fitted.pair, fitted.pair.spec.guide
    if not fitted.n_rows:
        return "No text is labelled yet, and the probabilities are uncalibrated"
    if not guide.intervals_cover:
        return "This classifier's spread has not been shown to follow the evidence"
    if fitted.is_fine_tuned:
        return _FINE_TUNED
    if fitted.consensus is not None:
        return "The spread leaves out the doubt about how the raters err"
    if (rule := guide.calibration_rule()).width_from_data:
        if len(fitted.out_of_fold.rows) < FEWEST_TEXTS:
            return "Too few texts could be held out to measure the width"
        if fitted.calibration.width is None:
            return (
                "The width is a setting, as with a given psi, calibrate=False or an earlier release's model"
            )
    elif pair.psi != 1:
        return f"psi={pair.psi:.3g} scales the spread that the evidence gives at psi=1"
    if fitted.calibration.widening == 1 != rule.widening:
        return "calibrate=False leaves the guide's spread too narrow"
    return None
