"""The state of a fine-tuning run, kept in one safetensors file that is replaced after each epoch."""

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ..._migration import FORMAT_VERSION, Tensors, migrate_checkpoint
from ..._utils.atomic import replacing
from ..._utils.matrices import load_state
from ..optimisation import Record


@dataclass
class Progress:
    epoch: int = 0  # finished epochs
    best_epoch: int = 0
    best_loss: float = math.inf
    history: list[Record] = field(default_factory=list)
    best_state: dict[str, Tensor] = field(default_factory=dict)


def snapshot(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in module.state_dict().items()}


class Checkpoint:
    """Refuses, when made, a folder that holds the state of another run.

    ``runs`` are the fingerprints that this run may have had, this release's first. ``reading`` says which
    blocks it may use and what it does with long texts.
    """

    def __init__(
        self, folder: str | os.PathLike[str], runs: list[str], reading: str, on_weights: bool
    ) -> None:
        self._path, self._tensors = Path(folder).expanduser() / "checkpoint.safetensors", Tensors()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._metadata = {"run": runs[0], "reading": reading}
        if self._path.exists():
            self._read()
            migrate_checkpoint(self._metadata, self._tensors, on_weights)
        self.run, state = self._metadata["run"], self._tensors.get("module", {})
        #: The further blocks that it was trained on; None if it has not begun, or is of format 7 or earlier.
        self.blocks: list[str] | None = json.loads(self._metadata.get("blocks", "null"))
        #: For such an earlier one: the coordinates of its embedding and its words' anchors together.
        self.coordinates = len(state["pair.feature_map.centre"]) if state and self.blocks is None else None
        #: Whether it began with the embedding of a text's start alone, and must go on so.
        self.reads_plainly = self._metadata["reading"] == "null"
        if self.run not in runs or not (self.reads_plainly or self._metadata["reading"] == reading):
            raise ValueError(
                f"The checkpoint in {folder} is from a fit with other rows, options or random_state. "
                "Name another folder, or delete it to start again."
            )

    def _read(self) -> None:
        try:
            with safe_open(self._path, "pt") as file:
                self._metadata, keys = file.metadata() or {}, file.keys()
                for key in keys:
                    group, name = key.split("/", 1)
                    self._tensors.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise ValueError(f"The checkpoint {self._path} is damaged; delete it to start again.") from error

    def write(self, module: Any, optimiser: torch.optim.Optimizer, progress: Progress) -> None:
        groups = {"module": snapshot(module), "best": progress.best_state}
        groups |= {str(index): state for index, state in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": t.contiguous() for group, state in groups.items() for name, t in state.items()
        }
        metadata = self._metadata | {
            "format_version": str(FORMAT_VERSION),
            "progress": json.dumps({**vars(progress), "best_state": {}}),
        }
        if not (feature_map := module.pair.feature_map).holds_rows:
            metadata["blocks"] = json.dumps(list(feature_map.blocks)[1:])
        with replacing(self._path) as temporary:
            save_file(tensors, temporary, metadata)

    def restore(self, module: nn.Module, optimiser: torch.optim.Optimizer) -> Progress | None:
        groups, self._tensors = self._tensors, {}
        if not groups:
            return None
        load_state(module, groups.pop("module"))
        progress = Progress(**{**json.loads(self._metadata["progress"]), "best_state": groups.pop("best")})
        moments = {int(index): state for index, state in groups.items()}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        # A fused optimiser pairs a parameter with its moments by memory order, which the file has lost.
        for parameter, state in optimiser.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = torch.empty_like(parameter).copy_(state[name])
        return progress
