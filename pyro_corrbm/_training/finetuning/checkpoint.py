"""The state of a fine-tuning run, kept in one safetensors file that is replaced after each epoch."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..._utils.atomic import replacing
from ..history import Record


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
    """Refuses, when made, a folder that holds the state of a run without one of these ``fingerprints``.

    The first is this release's. ``former`` are those that releases without words and windows gave the run.
    """

    def __init__(self, folder: str | os.PathLike[str], fingerprints: list[str], former: list[str]) -> None:
        self._path = Path(folder).expanduser() / "checkpoint.safetensors"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._fingerprint = (
            self._metadata().get("fingerprint", "") if self._path.exists() else fingerprints[0]
        )
        self.is_from_before_words = self._fingerprint in former
        if self._fingerprint not in fingerprints + former:
            raise ValueError(
                f"The checkpoint in {folder} is from a fit with other rows, options or random_state. "
                "Name another folder, or delete it to start again."
            )

    def _metadata(self) -> dict[str, str]:
        try:
            with safe_open(self._path, "pt") as file:
                return file.metadata() or {}
        except SafetensorError as error:
            raise ValueError(f"The checkpoint {self._path} is damaged; delete it to start again.") from error

    def write(self, module: nn.Module, optimiser: torch.optim.Optimizer, progress: Progress) -> None:
        groups = {"module": snapshot(module), "best": progress.best_state}
        groups |= {str(index): state for index, state in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": t.contiguous() for group, state in groups.items() for name, t in state.items()
        }
        metadata = {
            "fingerprint": self._fingerprint,
            "progress": json.dumps({**vars(progress), "best_state": {}}),
        }
        with replacing(self._path) as temporary:
            save_file(tensors, temporary, metadata)

    def restore(self, module: nn.Module, optimiser: torch.optim.Optimizer) -> Progress | None:
        if not self._path.exists():
            return None
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load_file(self._path).items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor.clone()
        module.load_state_dict(groups.pop("module"))
        progress = Progress(**{**json.loads(self._metadata()["progress"]), "best_state": groups.pop("best")})
        moments = {int(index): state for index, state in groups.items()}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        # A fused optimiser pairs a parameter with its moments by memory order, which the file has lost.
        for parameter, state in optimiser.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = torch.empty_like(parameter).copy_(state[name])
        return progress
