"""A loaded sentence model: its own pooling, prompt and length limit, one batch at a time."""

from __future__ import annotations

import copy
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._data.inputs import whole_characters
from .inner_layers import caught_layers, pooled_layers
from .portable import Reading
from .reader import Reader, Source, worker_count

# Some models state no limit, by a huge number. Their attention still grows with the square of the length.
_NO_LIMIT, _DEFAULT_LIMIT = 10**9, 4096
#: A tokenizer keeps the length limit and padding of its last call, so its calls must take turns.
TOKENIZER_TURN = threading.Lock()
#: Their vectors tell one encoder from another. Saved models hold those, so the texts must never change.
PROBES = (
    "a",
    "THE CELL And Its FUEL",
    "Où est 東京 42?",
    "Привет, κόσμε! مرحبا بالعالم",
    "This last text is the longest, so the others are padded; it has 2 or 3 digits (and brackets) as well.",
)
#: Several times the usual distance from a vector in float32, as a share of its length.
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.05, "int8": 0.4}
#: For probes from another process, whose user may have let PyTorch multiply float32 with fewer digits.
STORED_TOLERANCE = 0.01


def agree(found: Any, expected: Any, tolerance: float) -> bool:
    """Whether each vector is within this share of its length from the expected one."""
    if np.shape(found) != np.shape(expected):
        return False
    distance, length = np.linalg.norm([np.subtract(found, expected), expected], axis=-1)
    return bool((distance <= tolerance * length).all())


class Network(Reader, nn.Module):
    """It is ready for prediction once it is ``frozen``."""

    def __init__(self, model: Any, source: Source) -> None:
        super().__init__()
        self.model, self.source = model, source
        _, self.revision, prompt, max_length, bare, lenient, _ = source
        self.prompt = whole_characters(
            model.prompts.get(model.default_prompt_name, "") if prompt is None else prompt
        )
        if max_length is None and model.max_seq_length > _NO_LIMIT:
            max_length = _DEFAULT_LIMIT
        if max_length is not None:
            if max_length > model.max_seq_length and not lenient:  # which overrated RoBERTa's limit
                raise ValueError(
                    f"max_length={max_length} is past this encoder's limit of {model.max_seq_length}."
                )
            model.max_seq_length = min(max_length, model.max_seq_length)
        self.max_length = model.max_seq_length
        self.dimension: int | None = None if bare else model.truncate_dim
        alone, spaced = model.tokenizer([self.prompt + text for text in ("a", " \na\n ")])["input_ids"]
        # What the model puts around a text beyond the tokenizer's own tokens, such as a chat template.
        self.template_tokens = max(0, int(self.tokenize(["a"])["attention_mask"].sum()) - len(alone))
        self.reading = Reading(
            self.max_length,
            room=max(1, self.max_length - int(self.token_counts([""])[0])),
            strips=bare or alone == spaced,  # then copies that differ in outer spaces are encoded once
            from_left=model.tokenizer.truncation_side == "left",
        )

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def is_rounded(self) -> bool:
        return self.model.dtype != torch.float32

    @property
    def copy_tolerance(self) -> float:
        """How far from ``probes`` a copy of these weights may be, in float32 on any device."""
        return TOLERANCES["bfloat16"] if self.is_rounded else STORED_TOLERANCE

    def frozen(self, precision: str) -> Network:
        """Buffers keep their type if the model runs so, as position tables need the digits."""
        inputs, dtype = self.tokenize(PROBES), getattr(torch, precision)
        outputs = self.float().requires_grad_(False).eval().with_layers(inputs)
        self.probes, self.layer_probes = (output.cpu().numpy() for output in outputs)
        for parameter in self.parameters():
            parameter.data, parameter.grad = parameter.data.to(dtype), None
        try:
            if dtype != torch.float32:
                self(self.tokenize(PROBES[:1]))
        except RuntimeError:
            self.to(dtype)
        return self

    def twin(self, *, share_weights: bool) -> Network:
        """A network that can be put in training mode without affecting those who use this one."""
        shared = [self.model.tokenizer, *(self.parameters() if share_weights else ())]
        twin = copy.deepcopy(self, {id(part): part for part in shared})
        twin.revision = self.revision if share_weights else None  # its own weights may change
        return twin

    def token_counts(self, texts: Sequence[str]) -> np.ndarray:
        with TOKENIZER_TURN:
            tokens = self.model.tokenizer(
                [self.prompt + text for text in texts],
                truncation=True,
                max_length=self.max_length + 1,
                return_attention_mask=False,
                return_token_type_ids=False,
            )
        counts = np.array([len(ids) + self.template_tokens for ids in tokens["input_ids"]])
        return counts.clip(max=self.max_length + 1)

    def token_starts(self, text: str) -> list[int]:
        tokenizer = self.model.tokenizer
        with TOKENIZER_TURN:
            tokens = tokenizer(
                text, add_special_tokens=False, return_offsets_mapping=tokenizer.is_fast, verbose=False
            )
        if tokenizer.is_fast:
            return [start for start, _ in tokens["offset_mapping"]]
        # The others do not say, so their tokens are taken to be evenly spaced.
        return np.linspace(0, len(text), len(tokens["input_ids"]), endpoint=False).astype(int).tolist()

    def embed(
        self, texts: Sequence[str], counts: np.ndarray, tick: Callable[[int], object], layers: bool = False
    ) -> Tensor:
        """As :meth:`embed_by`, in PyTorch, which gives a lone batch all the cores."""
        forward = torch.no_grad()(self.with_layers if layers else lambda inputs: [self(inputs)])
        # Dropout draws from one generator, so its batches must take turns to be repeatable.
        fewest = math.inf if self.training else 2 * worker_count(self.device)
        return self.embed_by(forward, texts, counts, tick, layers, fewest)

    def tokenize(self, texts: Sequence[str]) -> dict[str, Any]:
        with TOKENIZER_TURN:
            inputs = self.model.preprocess(list(texts), prompt=self.prompt or None)
        return {
            key: value.to(self.model.device) if torch.is_tensor(value) else value
            for key, value in inputs.items()
        }

    def forward(self, inputs: dict[str, Any]) -> Tensor:
        # A copy, since the model adds its outputs to the dictionary.
        return self.model(dict(inputs))["sentence_embedding"][:, : self.dimension].float()

    def with_layers(self, inputs: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """The vectors, and from the same pass the mean and the maximum of some layers over the tokens."""
        with caught_layers() as states:
            vectors = self(inputs)
        pooled = pooled_layers(states, inputs["attention_mask"].float()) if "attention_mask" in inputs else []
        return vectors, torch.cat(pooled, 1) if pooled else vectors[:, :0]
