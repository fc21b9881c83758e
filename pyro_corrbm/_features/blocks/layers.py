"""The block of the encoder's inner layers, which keep the style and tone that the embedding drops."""

from dataclasses import dataclass
from typing import ClassVar, Self

from torch import Tensor

from ... import _tuned
from .base import Block, Inputs

# Texts of unknown characters all get the same layers, but for rounding, which must not be magnified.
_LEAST_SPREAD = 0.01


@dataclass(frozen=True)
class Layers(Block):
    """Each dimension is standardised, since a few have most of the variance."""

    kind: ClassVar[str] = "layers"
    is_wide: ClassVar[bool] = True

    centre: Tensor
    scale: Tensor

    @staticmethod
    def read(inputs: Inputs, name: str) -> Tensor | None:
        return inputs.layers

    @classmethod
    def fitted(cls, table: Tensor) -> Self:
        centre = table.mean(0)
        variance = (table - centre).square_().mean(0)
        varies = variance.median() > _LEAST_SPREAD**2 * centre.square().median()
        return cls(centre, (variance + _tuned.LAYER_FLOOR * variance.median()).rsqrt().where(varies, 0))

    def __len__(self) -> int:
        return len(self.centre)

    def values(self, table: Tensor) -> Tensor:
        return (table - self.centre) * self.scale
