"""Climbing ladders of values by their held-out losses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from torch import Tensor

from .._core.parts import Ladder

Trial = TypeVar("Trial")
_SWEEPS = 2


def climb(
    ladders: Mapping[str, Ladder], attempt: Callable[[dict[str, Any], Trial | None], tuple[Tensor, Trial]]
) -> tuple[dict[str, Any], Trial]:
    """Move one option at a time along its ladder, for as long as the held-out loss falls.

    ``attempt(choices, best)`` returns the loss of each held-out row, and a trial that later attempts
    can start from. The best choices are returned, with their trial.
    """
    rungs = {name: ladder.values.index(ladder.start) for name, ladder in ladders.items()}

    def choices(at: Mapping[str, int]) -> dict[str, Any]:
        return {name: ladders[name].values[rung] for name, rung in at.items()}

    losses, best = attempt(choices(rungs), None)
    tried = [rungs]
    for _ in range(_SWEEPS):
        before = rungs
        for name, ladder in ladders.items():
            for direction in (1, -1):
                while 0 <= rungs[name] + direction < len(ladder.values):
                    neighbour = {**rungs, name: rungs[name] + direction}
                    if neighbour in tried:
                        break
                    tried.append(neighbour)
                    new_losses, trial = attempt(choices(neighbour), best)
                    if not beats(new_losses, losses, errors=ladder.errors, margin=ladder.margin):
                        break
                    rungs, losses, best = neighbour, new_losses, trial
        if rungs == before:
            break
    return choices(rungs), best


def beats(losses: Tensor, rival: Tensor, *, errors: float = 1.0, margin: float = 0.0) -> bool:
    """Whether the mean gain exceeds so many standard errors, and the share ``margin`` of the rival's loss."""
    gain = rival - losses
    if len(gain) < 2:
        return False
    return bool(gain.mean() > errors * gain.std() / len(gain) ** 0.5 and gain.mean() > margin * rival.mean())
