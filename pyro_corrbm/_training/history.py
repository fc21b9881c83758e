"""The record of each step of training."""

from __future__ import annotations

import math

from .._core.elbo import Terms

Record = dict[str, float | str]


def record(terms: Terms, psi: float, rows: int, stage: str, step: int) -> Record:
    """A step's terms, per training row; an error if they are not finite."""
    likelihood, prior, entropy = (term / rows for term in terms)
    loss = -(likelihood + prior + psi * entropy)
    if not math.isfinite(loss):
        remedy = (
            "Lower FineTune's learning_rate" if stage == "fine-tune" else "Try sigma0='auto' and psi='auto'"
        )
        raise FloatingPointError(
            f"The fit diverged at step {step} of the {stage} stage (likelihood {likelihood:.3g}, prior "
            f"{prior:.3g}, entropy {entropy:.3g}). {remedy}, and check that a prior or guide of your own "
            "has a finite density."
        )
    return {"stage": stage, "loss": loss, "likelihood": likelihood, "prior": prior, "entropy": entropy}
