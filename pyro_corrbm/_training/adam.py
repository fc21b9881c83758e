"""Minimising the entropy-scaled ELBO of a pair by Adam."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parametrize

from .._core.elbo import EntropyScaledELBO
from .._model.pair import ModelGuidePair
from ..guides import AdamStage
from .history import Record, record
from .rows import Rows
from .whitening import whitened

_BATCH, _SMALLEST_BATCH = 512, 160


def run_adam(pair: ModelGuidePair, rows: Rows, stage: AdamStage, haste: float) -> list[Record]:
    """Train the head and the spread together on minibatches."""
    to_see = len(rows) * stage.steps / 20  # each row once for every 20 steps that the guide asks for
    steps = math.ceil(max(stage.steps / haste, to_see / _BATCH))
    size = _BATCH if haste == 1 else max(_SMALLEST_BATCH, to_see / max(1, steps))
    elbo = EntropyScaledELBO(pair.psi, max_plate_nesting=1)
    history = []
    with whitened(pair):
        (head,) = pair.guide.head.parameters()  # it is near its end already, and longer steps only shake it
        others = [parameter for parameter in pair.parameters() if parameter is not head]
        groups: list[dict[str, Any]] = [
            {"params": [head]},
            {"params": others, "lr": stage.learning_rate * max(1, stage.steps / max(1, steps))},
        ]
        optimiser = torch.optim.Adam(groups, stage.learning_rate, betas=(0.8, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
        for step, batch in zip(range(steps), _batches(len(rows), size), strict=False):
            optimiser.zero_grad()
            with parametrize.cached():  # the model and the guide both read the head
                loss = elbo.differentiable_loss(
                    pair.model, pair.guide, rows.features[batch], rows.labels[batch], len(rows)
                )
            history.append(record(elbo.terms, pair.psi, len(rows), "guide", step))
            loss.backward()
            optimiser.step()
            schedule.step()
    return history


def _batches(count: int, size: float) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count).tensor_split(math.ceil(count / size))
