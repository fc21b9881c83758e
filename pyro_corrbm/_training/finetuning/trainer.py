"""Training the encoder and the heads together, through the same model, guide and ELBO."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from ..._core.elbo import EntropyScaledELBO, Terms
from ..._data.targets import Labels
from ..._features.encoder import LoadedEncoder
from ..._features.network import Network
from ..._features.runtimes import Runtime
from ..._features.windows import Windows
from ..._model.pair import ModelGuidePair
from ..._utils.checks import is_auto
from ..._utils.matrices import load_state
from ..._utils.messages import INTERRUPTED, progress_bar, warn
from ..._utils.randomness import seeded
from ..optimisation import Record, record, whitened
from ..validation import Predicted, Scorer
from .checkpoint import Checkpoint, Progress, snapshot
from .processes import copy_from_first, require_same
from .settings import FineTune

_WARM_UP = 0.1  # share of the steps
_HEAD_RATE = 0.005  # in the whitened head's units
_SORTED_BATCHES = 50  # batches whose texts are grouped by length
Labelled = tuple[Sequence[str], Labels]


class Objective(nn.Module):
    """The loss per training row, from a minibatch of tokens. One module, so that processes can share it."""

    def __init__(self, network: Network, pair: ModelGuidePair, total: int, bfloat16: bool) -> None:
        super().__init__()
        self.network, self.pair, self.total, self.in_bfloat16 = network, pair, total, bfloat16
        self.elbo = EntropyScaledELBO(pair.psi, max_plate_nesting=1)

    def forward(self, inputs: dict[str, Any], rest: Tensor, texts: list[str], labels: Tensor) -> Tensor:
        """``inputs`` has one window of each text, and ``rest`` what its other windows add to the vector."""
        device = labels.device.type
        if self.in_bfloat16:
            with torch.autocast(device, torch.bfloat16):
                vectors = self.network(inputs)
        else:  # a launcher's own mixed precision, if any, applies
            vectors = self.network(inputs)
        with torch.autocast(device, enabled=False):
            features = self.pair.feature_map(vectors + rest, texts)
            loss = self.elbo.differentiable_loss(
                self.pair.model, self.pair.guide, features, labels, self.total
            )
        return loss / self.total


class FineTuner:
    """Trains ``pair`` in place, with a float32 copy of the encoder's network."""

    def __init__(
        self,
        accelerator: Accelerator,
        encoder: LoadedEncoder,
        pair: ModelGuidePair,
        training: Labelled,
        settings: FineTune,
        precision: str,
        seed: int,
    ) -> None:
        self.accelerator, self.pair, self.settings, self.seed = accelerator, pair, settings, seed
        processes, network = accelerator.num_processes, encoder.network
        # Under a launcher each process has its own card, whichever the frozen encoder is on.
        self.device = accelerator.device if processes > 1 else network.device
        self.network = network.twin(share_weights=False).to(self.device).requires_grad_(True)
        self.encoder = LoadedEncoder(Runtime("torch", self.network, "float32"), None, encoder.long_texts)
        self.texts, self.labels = training
        self.windows = encoder.windows(self.texts)
        self.lengths = self.windows.counts[self.windows.firsts[:-1]]
        bfloat16 = precision == "bfloat16" and self.accelerator.mixed_precision == "no"
        self.objective = Objective(self.network, pair, len(self.texts), bfloat16)
        self.batch_size = processes * math.ceil(min(settings.batch_size, len(self.texts)) / processes)
        self.steps_per_epoch = math.ceil(len(self.texts) / self.batch_size)

    def run(self, held_out: Labelled, checkpoint: Checkpoint | None, show: bool) -> list[Record]:
        """Train, and leave the network and the pair in the state that predicted ``held_out`` best."""
        with whitened(self.pair):
            self._prepare()
            progress = checkpoint.restore(self.objective, self.optimiser) if checkpoint else None
            require_same(
                progress.epoch if progress else 0,
                "The machines' checkpoints are from different epochs. Copy one of them to all machines.",
            )
            if progress is None:
                progress = Progress(best_loss=self._score(*held_out), best_state=snapshot(self.objective))
            try:
                while self._goes_on(progress):
                    records = self._epoch(progress.epoch, show and self.accelerator.is_main_process)
                    self._close_epoch(progress, records, self._score(*held_out))
                    if checkpoint and self.accelerator.is_local_main_process:
                        checkpoint.write(self.objective, self.optimiser, progress)
            except KeyboardInterrupt:
                warn(f"{INTERRUPTED}; calibrating the best state, from epoch {progress.best_epoch}.")
            else:
                if progress.best_epoch == 0:
                    warn(
                        "No epoch of fine-tuning lowered the held-out log loss, so the encoder is kept as "
                        "it was. Try another learning_rate or more rows, or finetune=False."
                    )
            load_state(self.objective, progress.best_state)
            self.objective.zero_grad()
            self.pair.cpu().eval()
        self.accelerator.free_memory()
        return progress.history

    def _prepare(self) -> None:
        rate = self.settings.learning_rate
        width = self.pair.feature_map.dimension
        self.peak_rates = (2e-4 * min(1, 384 / width) ** 2 if is_auto(rate) else float(rate)), _HEAD_RATE
        # Each process fitted its own head, and rounding alone can turn the axes that it is written in.
        copy_from_first(self.pair.to(self.device))
        # The prior is the head's penalty, so only the encoder's weights decay.
        groups = [
            {"params": self.network.parameters()},
            {"params": self.pair.parameters(), "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)  # type: ignore[arg-type]
        self.shared, self.optimiser = self.accelerator.prepare(self.objective, optimiser)

    def _goes_on(self, progress: Progress) -> bool:
        # The frozen start is no rival here: at the peak rate, a run that will end well is often behind it.
        losses = [step["held_out_nll"] for step in progress.history if "held_out_nll" in step]
        since_best = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
        return progress.epoch < self.settings.epochs and since_best < self.settings.patience

    def _close_epoch(self, progress: Progress, records: list[Record], loss: float) -> None:
        records[-1]["held_out_nll"] = loss
        progress.history += records
        progress.epoch += 1
        if loss < progress.best_loss:
            progress.best_state = snapshot(self.objective)
            progress.best_epoch, progress.best_loss = progress.epoch, loss

    def _epoch(self, epoch: int, show: bool) -> list[Record]:
        records, total = [], self.settings.epochs * self.steps_per_epoch
        self.objective.train()
        # Seeded by epoch, so that a resumed run needs no generator state.
        seed = np.random.SeedSequence([self.seed, epoch, self.accelerator.process_index]).generate_state(1)
        with seeded(int(seed[0])), progress_bar(show, f"Epoch {epoch + 1}", self.steps_per_epoch) as bar:
            for step, batch in enumerate(self._batches(epoch), start=epoch * self.steps_per_epoch):
                share = min((step + 1) / (_WARM_UP * total), (total - step) / ((1 - _WARM_UP) * total), 1)
                for group, peak in zip(self.optimiser.param_groups, self.peak_rates, strict=True):
                    group["lr"] = share * peak
                records.append(
                    record(self._backward(batch), self.pair.psi, len(self.texts), "fine-tune", step)
                )
                self.accelerator.clip_grad_norm_(self.network.parameters(), 1.0)
                self.optimiser.step()
                torch.clear_autocast_cache()  # within an outer autocast block, it would keep the old weights
                bar.update()
        return records

    def _backward(self, batch: np.ndarray) -> Terms:
        # Each process scales its equal share up to all rows, so their mean gradient is the batch's.
        rows = batch[self.accelerator.process_index :: self.accelerator.num_processes]
        inputs, rest = self._one_window_each(self.windows.subset(rows))
        texts, labels = [self.texts[row] for row in rows], self.labels.values[rows].to(self.device)
        self.optimiser.zero_grad()
        self.accelerator.backward(self.shared(inputs, rest, texts, labels))
        # The whole batch's terms, so that all processes keep one history and see a divergence together.
        terms = torch.tensor(self.objective.elbo.terms, device=self.device)
        return Terms(*self.accelerator.reduce(terms, "mean").tolist())

    def _one_window_each(self, windows: Windows) -> tuple[dict[str, Any], Tensor]:
        """The gradient passes through a window drawn by its length, so memory does not grow with a text."""
        drawn = windows.firsts[:-1].copy()
        rest = torch.zeros(len(drawn), self.pair.feature_map.dimension)
        if len(long := np.flatnonzero(np.diff(windows.firsts) > 1)):
            own = windows.subset(long)
            shares = torch.from_numpy(own.shares).split(np.diff(own.firsts).tolist())
            offsets = np.array([int(torch.multinomial(part, 1)) for part in shares])
            vectors = self.network.eval().embed(own.texts, own.counts, lambda _: None)
            self.network.train()
            rest[long] = own.pooled(vectors, vectors.shape[1]) - vectors[own.firsts[:-1] + offsets]
            drawn[long] += offsets
        return self.network.tokenize([windows.texts[i] for i in drawn]), rest.to(self.device)

    def _batches(self, epoch: int) -> np.ndarray:
        """``[step, text]``, the same in every process. The last batch is filled with repeats."""
        rng = np.random.default_rng([self.seed, epoch])
        order = np.resize(rng.permutation(len(self.texts)), self.steps_per_epoch * self.batch_size)
        pool = np.arange(len(order)) // (_SORTED_BATCHES * self.batch_size)
        return rng.permutation(order[np.lexsort((self.lengths[order], pool))].reshape(-1, self.batch_size))

    @torch.no_grad()
    def _score(self, texts: Sequence[str], labels: Labels) -> float:
        """The held-out log loss at the best temperature, agreed between the processes."""
        self.objective.eval()
        features = self.pair.feature_map(self.encoder.encode(texts)[0].to(self.device), texts)
        labels = replace(labels, values=labels.values.to(self.device))
        loss = Scorer([Predicted(self.pair.model, self.pair.mode(features), labels)]).log_losses().mean()
        return float(self.accelerator.reduce(loss.float(), "mean"))
