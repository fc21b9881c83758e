"""What every block can do, and the block that is always there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from ..terms import word_spans


@dataclass(frozen=True)
class Block:
    """A block as it has learned from some rows. Its fields are tensors or numbers, and are saved.

    A block is given a *table* with a row for each text: the encoder's vectors or, if it ``reads_texts``,
    what its :meth:`read` made of them.
    """

    name: ClassVar[str]
    reads_texts: ClassVar[bool] = False
    #: What validation tries after 0, as multiples of the embedding's variance.
    weights: ClassVar[tuple[float, ...]] = (0.5, 2.0, 8.0, 32.0)

    @staticmethod
    def read(texts: Sequence[str]) -> Any:
        """The table of these texts. It learns nothing from them, so all folds share it."""
        raise NotImplementedError

    @classmethod
    def fitted(cls, table: Any, strata: np.ndarray) -> Self:
        """Learn from a fold's rows. ``strata`` has each one's leading class."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def coordinates(self, table: Any) -> Tensor:
        """``[text, len(self)]``, in any unit."""
        raise NotImplementedError

    def words_read(self, text: str, windows: Sequence[str]) -> Collection[str]:
        """The folded words for an explanation to try. ``windows`` is what the encoder reads of the text."""
        return {word for part in ([text] if self.reads_texts else windows) for word in word_spans(part)}

    def export(self, folder: Path) -> dict[str, Any] | None:
        """Write ``<name>.npz`` for the predictor's reader of this name, and return its settings.

        None has :meth:`coordinates` traced into the head's graph, which suits a block that reads vectors.
        """
        return None


@dataclass(frozen=True)
class Embedding(Block):
    """The encoder's vectors, or the user's. Its weight is 1."""

    name: ClassVar[str] = "embedding"

    dimension: int

    @classmethod
    def fitted(cls, table: Tensor, strata: np.ndarray) -> Self:
        return cls(table.shape[1])

    def __len__(self) -> int:
        return int(self.dimension)

    def coordinates(self, table: Tensor) -> Tensor:
        return table


@dataclass(frozen=True)
class Inputs:
    """Some texts as the blocks take them. A table is read when it is first needed, and subsets keep it."""

    vectors: Tensor  # [text, dimension], or with dropout [pass, text, dimension]
    texts: Sequence[str] | None = None
    tables: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> Self:
        texts = None if self.texts is None else [self.texts[row] for row in rows]
        tables = {name: table[rows] for name, table in self.tables.items()}
        return type(self)(self.vectors[..., rows, :], texts, tables)

    def table(self, block: Block | type[Block]) -> Any:
        """None for a block that reads texts, if there are none."""
        if block.reads_texts and self.texts is not None and block.name not in self.tables:
            self.tables[block.name] = block.read(self.texts)
        return self.tables.get(block.name) if block.reads_texts else self.vectors
