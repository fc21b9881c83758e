"""With several labels a text, the probability that each was given by mistake, or was missed."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .. import _tuned
from .._core.link import Sigmoid
from .._core.minimising import minimise
from .._training.result import FittedModel, KnownRows

_LISTED = 0.05  # a missing label that is less likely than this is listed only if it is its row's likeliest
_ENOUGH_CELLS = 2**19  # to set the few numbers of the noise


def suspect_cells(
    fitted: FittedModel, known: KnownRows, logits: Tensor, source: Tensor, prior_rows: tuple[float, float]
) -> pd.DataFrame:
    """From each text's held-out ``logits``, of which each ``source`` has a calibration of its own."""
    assert known.sets is not None and known.text_of_row is not None
    rows = np.flatnonzero(known.text_of_row >= 0)
    texts, labels = (
        torch.tensor(known.text_of_row[rows]),
        torch.tensor(known.sets[known.strata][rows]).float(),
    )
    logits, source = logits[texts], source[texts]
    noise = CellNoise(fitted.training_shares.mean().item(), prior_rows)
    some = torch.randperm(len(rows))[: _ENOUGH_CELLS // len(fitted.classes)]
    noise.fit(logits[some], source[some], labels[some])
    with torch.no_grad():
        right, mistaken = noise(logits, source, labels)
    wrong = (mistaken - right).sigmoid().masked_fill(labels.isnan(), -1)
    missing = wrong.masked_fill(labels != 0, -1)
    listed = (labels == 1) | (missing >= missing.amax(1, keepdim=True).clamp(0, _LISTED))
    row, column = np.nonzero(listed.numpy())
    problem = np.where(labels[listed].numpy() == 1, "wrong", "missing")
    cells = {"row": rows[row], "label": fitted.classes[column], "problem": problem}
    return pd.DataFrame(cells | {"probability_wrong": wrong[listed].double().numpy()})


class CellNoise(torch.nn.Module):
    """A text has a label as its held-out logit says. A share of true labels is missed, and some are added."""

    def __init__(self, rate: float, prior_rows: tuple[float, float]) -> None:
        super().__init__()
        self.prior_rows = torch.tensor(prior_rows)
        # Added labels are counted against the true ones too, and so are spread over all the absent cells.
        self.units = torch.tensor([min(1.0, rate / (1 - rate)), 1.0])
        self.slips = torch.nn.Parameter(torch.full((2,), prior_rows[1] / prior_rows[0]).log())
        self.lines = torch.nn.Parameter(torch.zeros(2, 2))  # [log slope or shift, source]

    def forward(self, logits: Tensor, source: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each cell as it was given, together with its being right, or mistaken."""
        logits = self.lines[0, source, None].exp() * logits + self.lines[1, source, None]
        slips, given, log = self.units * self.slips.sigmoid(), (labels == 1).long(), Sigmoid().log
        toward = torch.where(labels == 1, logits, -logits)
        return log(toward) + (-slips).log1p()[given], log(-toward) + slips.log()[1 - given]

    def fit(self, logits: Tensor, source: Tensor, labels: Tensor) -> None:
        def loss() -> Tensor:
            cells = torch.logaddexp(*self(logits, source, labels))[~labels.isnan()]
            prior = (self.prior_rows @ Sigmoid().log(torch.stack([-self.slips, self.slips]))).sum()
            prior = prior - (self.lines / _tuned.LOG_SCALE_SD).square().sum() / 2
            return -(cells.sum() + prior) / (1 + len(labels))

        minimise(loss, self.parameters(), 50)
