"""The outputs of some of a transformer's layers, caught during its usual pass and pooled over the tokens.

The hooks that ``output_hidden_states`` installs cannot be pickled, and keep every layer.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_LAYERS_READ = 3  # evenly spaced, and the last is one of them
_THREAD = threading.local()


def watch_layers(transformer: Any) -> None:
    """A model whose layers are no plain stack is left alone, and then gives none."""
    depth = getattr(transformer.config, "num_hidden_layers", None)
    stacks = (own for own in transformer.modules() if isinstance(own, nn.ModuleList) and len(own) == depth)
    if stack := next(stacks, None):
        for place in {math.ceil(len(stack) * (part + 1) / _LAYERS_READ) for part in range(_LAYERS_READ)}:
            stack[place - 1].register_forward_hook(_catch)


def _catch(module: nn.Module, inputs: Any, output: Any) -> None:
    if (states := getattr(_THREAD, "states", None)) is not None:
        states.append(output[0] if isinstance(output, tuple | list) else output)


@contextmanager
def caught_layers() -> Iterator[list[Tensor]]:
    """A list that this thread's pass fills with ``[text, token, dimension]`` for each watched layer."""
    _THREAD.states = []
    try:
        yield _THREAD.states
    finally:
        _THREAD.states = None


def pooled_layers(states: list[Tensor], mask: Tensor) -> list[Tensor]:
    """Each one's mean and maximum. A few models shorten or reshape the sequence, and those are left out."""
    shares, padding = (mask / mask.sum(1, keepdim=True))[:, None], (1 - mask[..., None]) * -1e9
    whole = (state.float() for state in states if torch.is_tensor(state) and state.shape[:-1] == mask.shape)
    return [own for state in whole for own in ((shares @ state)[:, 0], (state + padding).amax(1))]
