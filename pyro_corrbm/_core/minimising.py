"""The mode of a few parameters, for the small models beside the head."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


def minimise(loss: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int, **options: Any) -> None:
    """In place, by at most so many steps of L-BFGS, which takes the further ``options``."""
    optimiser = torch.optim.LBFGS(parameters, max_iter=steps, line_search_fn="strong_wolfe", **options)

    def closure() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    optimiser.step(closure)
