"""Links, which turn logits into probabilities."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

_STEPS, _NEWTON_STEPS, SMALLEST = 24, 6, 1e-15  # saved models' intervals depend on these


class Link:
    """The base class of links. A subclass defines ``__call__(logits)`` and ``inverse(probabilities)``.

    Both act on the last axis, which has one number for each class.

    Attributes
    ----------
    exclusive : bool
        Whether the classes exclude each other, so that a text's probabilities sum to 1.
    """

    exclusive: ClassVar[bool] = False

    def __call__(self, logits: Tensor) -> Tensor:
        raise NotImplementedError

    def inverse(self, probabilities: Tensor) -> Tensor:
        """Logits that give these probabilities. They must be finite at 0 and 1 too."""
        raise NotImplementedError

    def log(self, logits: Tensor) -> Tensor:
        """The logs of the probabilities."""
        return self(logits).log()

    def location_for(self, mean: Tensor, deviations: Tensor) -> Tensor:
        """The f at which the link of f + ``deviations``, ``[text, draw, class]``, averages to ``mean``."""
        location = self._rough_location(mean, deviations)
        for _ in range(_STEPS):
            found = self(location[:, None] + deviations).mean(1)
            location = location + self.inverse(mean) - self.inverse(found)
        return location

    def _rough_location(self, mean: Tensor, deviations: Tensor) -> Tensor:
        # Averaging over wide logits flattens the probabilities, and this undoes most of that.
        flattening = (1 + deviations.detach()[:, :32].square().mean((1, 2)) / 4).sqrt()
        return flattening[:, None] * self.inverse(mean)


@dataclass(frozen=True)
class Softmax(Link):
    """The link of classes that exclude each other."""

    exclusive: ClassVar[bool] = True

    def __call__(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def inverse(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp(min=SMALLEST).log()

    def log(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(-1)

    def location_for(self, mean: Tensor, deviations: Tensor) -> Tensor:
        """The same steps as Sinkhorn's scaling, so that the draws are exponentiated only once."""
        mean, start = mean.clamp(min=SMALLEST), self._rough_location(mean, deviations)
        logits = (start[:, None] + deviations).mT.contiguous()
        # Each class is near 1 in its best draw, which keeps the scaling within float32.
        logits = logits - logits.detach().amax(1, keepdim=True)
        best = logits.detach().amax(2)
        kernel = (logits - best[..., None]).clamp(min=-40).exp()
        scaling = best.clamp(min=-30).exp()
        for step in range(_STEPS):
            # The last steps carry nearly all of the fixed point's gradient.
            values = kernel if step >= _STEPS - 8 else kernel.detach()
            scaling = mean / ((scaling[:, None] @ values).reciprocal() @ values.mT)[:, 0]
            scaling = (scaling / scaling.amax(1, keepdim=True)).clamp(min=1e-20)
        return start - best + scaling.log()


@dataclass(frozen=True)
class Sigmoid(Link):
    """The link of labels that are each present or absent."""

    def __call__(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def inverse(self, probabilities: Tensor) -> Tensor:
        rest = (1 - probabilities).clamp(min=torch.finfo(torch.float32).eps)
        return probabilities.clamp(min=SMALLEST).log() - rest.log()

    def log(self, logits: Tensor) -> Tensor:
        return torch.nn.functional.logsigmoid(logits)

    def location_for(self, mean: Tensor, deviations: Tensor) -> Tensor:
        """Each label is a problem of its own, so Newton's steps apply."""
        flattening = (1 + deviations.square().mean(1) * torch.pi / 8).sqrt()
        location = flattening * (target := self.inverse(mean))
        bounds = target - deviations.amax(1), target - deviations.amin(1)
        for _ in range(_NEWTON_STEPS):
            location = location.clamp(*bounds)
            found = (draws := self(location[:, None] + deviations)).mean(1)
            slope = (draws * (1 - draws)).mean(1) / (found * (1 - found)).clamp(min=1e-30)
            location = location + (target - self.inverse(found)) / slope.maximum(1 / flattening)
        return location


SOFTMAX = Softmax()
