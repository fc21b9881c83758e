"""How labels go wrong: at random, or to a related class."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .._core.neighbours import likeness
from .._core.parts import Context

# Before any row is seen, labels are taken to be as if 1 in 20 had been wrong.
_RIGHT_ROWS, _WRONG_ROWS = 19.0, 1.0
_LOG_TEMPERATURE_SD = 0.5


class LabelNoise(nn.Module):
    """A text's class follows its held-out logits, and its label follows the class through a mixture.

    The mixture's parts are the class itself, any other class, a class with a close centroid, and one close
    in the taxonomy. Each source of logits has its own temperature.
    """

    parts: Tensor

    def __init__(self, context: Context, members: Tensor, sources: int) -> None:
        """``members``, bool ``[node, class]``, says which classes each label stands for."""
        super().__init__()
        same = torch.eye(context.n_classes)
        related = [torch.ones_like(same), context.centroids @ context.centroids.T, context.taxonomy]
        slips = [(likeness(part.clone()) + 1e-6) * (1 - same) for part in related if part is not None]
        parts = torch.stack([same, *(slip / slip.sum(1, keepdim=True) for slip in slips)])
        self.register_buffer("parts", parts @ members.T.float())
        self.prior_rows = torch.tensor([_RIGHT_ROWS, *[_WRONG_ROWS / len(slips)] * len(slips)])
        self.log_shares = nn.Parameter(self.prior_rows.log())
        self.log_temperatures = nn.Parameter(torch.zeros(sources))

    def log_classes(self, logits: Tensor, source: Tensor) -> Tensor:
        return (logits / self.log_temperatures.exp()[source, None]).log_softmax(1)

    def log_labels(self) -> Tensor:
        """``[node, class]``: the log-probability that a text of the class is given the label."""
        return torch.tensordot(self.log_shares.softmax(0), self.parts, 1).T.log()

    def fit(self, logits: Tensor, source: Tensor, nodes: Tensor) -> None:
        """To the mode, given one label for each row of logits."""
        optimiser = torch.optim.LBFGS(self.parameters(), max_iter=50, line_search_fn="strong_wolfe")

        def closure() -> Tensor:
            optimiser.zero_grad()
            joint = self.log_classes(logits, source) + self.log_labels()[nodes]
            prior = self.prior_rows @ self.log_shares.log_softmax(0)
            prior = prior - (self.log_temperatures / _LOG_TEMPERATURE_SD).square().sum() / 2
            loss = -(joint.logsumexp(1).sum() + prior) / (1 + len(nodes))
            loss.backward()
            return loss

        optimiser.step(closure)
