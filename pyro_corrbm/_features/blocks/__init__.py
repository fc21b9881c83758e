"""Feature blocks: the kinds of evidence that a head reads, each with a weight that validation can choose."""

from .base import Block, Embedding, Inputs
from .words import Words

#: By name, which is also that of the classifier's option for its weight.
BLOCKS: dict[str, type[Block]] = {block.name: block for block in (Embedding, Words)}

__all__ = ["BLOCKS", "Block", "Embedding", "Inputs"]
