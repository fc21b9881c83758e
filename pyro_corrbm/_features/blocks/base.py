"""What every block can do, and the block that is always there."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from ..terms import word_spans


@dataclass(frozen=True)
class Block:
    """A block as it has learned from some rows, without their labels.

    Its fields are tensors or numbers. They are saved, so each must be shared by ``FEWEST_SHARING`` rows.
    """

    kind: ClassVar[str]
    #: Then the export's predictor needs a reader of this kind. Other blocks are traced into its graph.
    reads_texts: ClassVar[bool] = False
    #: Whether it has so many values that a head reads only a projection of them.
    is_wide: ClassVar[bool] = False

    @staticmethod
    def read(inputs: Inputs, name: str) -> Any:
        """Its *table*, with a row for each text. This learns nothing, so all folds share it."""
        return inputs.vectors

    @classmethod
    def fitted(cls, table: Any) -> Self:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def values(self, table: Any) -> Any:
        """``[text, len(self)]``, in any unit: a tensor, or for a wide block perhaps a sparse array."""
        raise NotImplementedError

    def words_read(self, text: str, windows: Sequence[str]) -> Collection[str]:
        """The folded words for an explanation to try. ``windows`` is what the encoder reads of the text."""
        return {word for window in windows for word in word_spans(window)}

    def reader_settings(self) -> dict[str, Any]:
        """What the predictor's reader needs beside the fields."""
        return {}


@dataclass(frozen=True)
class Embedding(Block):
    """The encoder's vectors, or the user's. Its weight is 1."""

    kind: ClassVar[str] = "embedding"

    dimension: int

    @classmethod
    def fitted(cls, table: Tensor) -> Self:
        return cls(table.shape[1])

    def __len__(self) -> int:
        return int(self.dimension)

    def values(self, table: Tensor) -> Tensor:
        return table


@dataclass(frozen=True)
class Inputs:
    """Some texts as the blocks take them. A table is read when it is first needed, and subsets keep it."""

    vectors: Tensor  # [text, dimension], or with dropout [pass, text, dimension]
    texts: Sequence[str] | None = None
    layers: Tensor | None = None
    tables: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, encoded: Tensor, dimension: int, texts: Sequence[str] | None) -> Self:
        """From the encoder's output, in which the layers may follow the embedding."""
        if encoded.shape[-1] <= dimension:
            return cls(encoded, texts)
        return cls(encoded[:, :dimension].contiguous(), texts, encoded[:, dimension:])

    def __getitem__(self, rows: np.ndarray) -> Self:
        texts = None if self.texts is None else [self.texts[row] for row in rows]
        tables = {name: table[rows] for name, table in self.tables.items()}
        layers = None if self.layers is None else self.layers[rows]
        return type(self)(self.vectors[..., rows, :], texts, layers, tables)

    def table(self, name: str, block: Block | type[Block]) -> Any:
        """None if these inputs lack what it reads, as a class's description does."""
        if not block.reads_texts:
            return block.read(self, name)
        if self.texts is not None and name not in self.tables:
            self.tables[name] = block.read(self, name)
        return self.tables.get(name)
