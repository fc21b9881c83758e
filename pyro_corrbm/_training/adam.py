"""Minimising the entropy-scaled ELBO of a pair by Adam."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .._core.elbo import EntropyScaledELBO
from .._model.pair import ModelGuidePair
from ..guides import AdamStage
from .history import Record, record
from .rows import Rows
from .whitening import whitened

_BATCH = 512


def run_adam(pair: ModelGuidePair, rows: Rows, stage: AdamStage, haste: int) -> list[Record]:
    """Train the head and the spread together on minibatches."""
    # Long enough to see each row once for every 20 steps that the guide asks for.
    steps = math.ceil(stage.steps / haste * max(1, len(rows) / _BATCH / 20))
    elbo = EntropyScaledELBO(pair.psi, max_plate_nesting=1)
    history = []
    with whitened(pair):
        (head,) = pair.guide.head.parameters()  # it is near its end already, and longer steps only shake it
        others = [parameter for parameter in pair.parameters() if parameter is not head]
        groups: list[dict[str, Any]] = [
            {"params": [head]},
            {"params": others, "lr": haste * stage.learning_rate},
        ]
        optimiser = torch.optim.Adam(groups, stage.learning_rate, betas=(0.8, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
        for step, batch in zip(range(steps), _batches(len(rows)), strict=False):
            optimiser.zero_grad()
            loss = elbo.differentiable_loss(
                pair.model, pair.guide, rows.features[batch], rows.labels[batch], len(rows)
            )
            history.append(record(elbo.terms, pair.psi, len(rows), "guide", step))
            loss.backward()
            optimiser.step()
            schedule.step()
    return history


def _batches(count: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count).tensor_split(math.ceil(count / _BATCH))
