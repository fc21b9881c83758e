"""Keeping the processes of a launcher in step. Without a launcher there is one, and nothing to agree on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast, broadcast_object_list, gather_object
from torch import nn

from ..._utils.matrices import load_state

Value = TypeVar("Value")


def join(device: torch.device) -> Accelerator:
    """Meet the other processes. The rest of this module needs that done first."""
    # A BERT's pooler plays no part in its sentence embedding.
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)
    # Only a launcher needs telling; Accelerate refuses cpu=True once this process has used a GPU.
    cpu = device.type == "cpu" and "LOCAL_RANK" in os.environ
    return Accelerator(cpu=cpu, device_placement=False, kwargs_handlers=[sharing])


def from_first(value: Value) -> Value:
    """The first process's value."""
    return broadcast_object_list([value])[0]


def copy_from_first(module: nn.Module) -> None:
    """Give ``module`` the first process's parameters and buffers."""
    load_state(module, broadcast({name: t.contiguous() for name, t in module.state_dict().items()}))


def require_same(value: str | int, message: str) -> None:
    """Fail in every process unless all have this value, so that none is left waiting."""
    if len(set(gather_object([value]))) > 1:
        raise ValueError(message)


@contextmanager
def failing_together() -> Iterator[None]:
    """If the block fails in one process, as it may over a machine's own files, fail in all."""
    try:
        yield
    except (OSError, ValueError) as error:
        gather_object([str(error)])
        raise
    if problem := next(filter(None, gather_object([""])), None):
        raise ValueError(f"In another process: {problem}")
