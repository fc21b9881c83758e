"""Feature blocks: the kinds of evidence that a head reads, each with a weight that the labels choose."""

from .base import Block, Embedding, Inputs
from .column import Column
from .layers import Layers
from .words import Words

#: By kind, which but for the embedding and a column is also the classifier's option for its weight.
BLOCKS: dict[str, type[Block]] = {block.kind: block for block in (Embedding, Words, Layers, Column)}


def kind_of(name: str) -> type[Block]:
    """A block's name is its kind, and where there are several of one kind also a number: ``column-0``."""
    return BLOCKS[name.partition("-")[0]]


__all__ = ["BLOCKS", "Block", "Column", "Embedding", "Inputs", "Layers", "Words", "kind_of"]
