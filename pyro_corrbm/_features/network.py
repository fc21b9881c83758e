"""A loaded sentence model: its own pooling, prompt and length limit, one batch at a time."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._data.inputs import whole_characters
from .inner_layers import caught_layers, pooled_layers
from .portable import Locator, Reading

# Small batches stay in a processor's cache; a GPU needs large ones to be busy.
_TOKENS_PER_THREAD, _TOKENS_PER_GPU = 768, 32768
# A batch with a quarter of its budget takes no text shorter than this share of its longest.
_LEAST_FILL = 0.95
# Some models state no limit, by a huge number. Their attention still grows with the square of the length.
_NO_LIMIT, _DEFAULT_LIMIT = 10**9, 4096
#: A tokenizer keeps the length limit and padding of its last call, so its calls must take turns.
TOKENIZER_TURN = threading.Lock()
_MOST_WORKERS = 4  # more would queue for the interpreter's lock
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


class Source(NamedTuple):
    """Where a network comes from and how it reads. The flags keep an older model's vectors as they were."""

    name: str
    revision: str | None
    prompt: str | None
    max_length: int | None
    bare: bool = False  # strips every text and ignores truncate_dim
    lenient: bool = False  # ignores the length in processing_kwargs, and allows missing weights
    is_private: bool = False  # it was fine-tuned, so no shared cache may hold its weights


class Network(nn.Module):
    """It is ready for prediction once it is ``frozen``."""

    probes: np.ndarray  # the vectors of PROBES, in float32
    layer_probes: np.ndarray  # and their pooled layers, of which some models give none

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
        self.max_length: int = model.max_seq_length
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
        """Each clipped text's tokens; one more than ``max_length`` if it will be truncated."""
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
        """Where each token of a text of any length begins."""
        tokenizer = self.model.tokenizer
        with TOKENIZER_TURN:
            tokens = tokenizer(
                text, add_special_tokens=False, return_offsets_mapping=tokenizer.is_fast, verbose=False
            )
        if tokenizer.is_fast:
            return [start for start, _ in tokens["offset_mapping"]]
        # The others do not say, so their tokens are taken to be evenly spaced.
        return np.linspace(0, len(text), len(tokens["input_ids"]), endpoint=False).astype(int).tolist()

    def tokenised(self, text: str) -> tuple[int, Locator]:
        return len(starts := self.token_starts(text)), lambda token, *_: starts[token]

    def read_part(self, text: str) -> str:
        """What truncation leaves of a clipped text."""
        if len(starts := self.token_starts(text)) <= (room := self.reading.room):
            return text
        return text[starts[-room] :] if self.reading.from_left else text[: starts[room]]

    def batches(self, counts: np.ndarray) -> list[np.ndarray]:
        """Groups of rows of like length, each within the token budget once padded."""
        device = self.model.device
        budget = _TOKENS_PER_THREAD * torch.get_num_threads() // worker_count(device)
        budget = budget if device.type == "cpu" else _TOKENS_PER_GPU
        remaining, batches = np.argsort(-counts, kind="stable"), []
        while len(remaining):
            longest = max(1, counts[remaining[0]])
            most = max(1, budget // longest)
            alike, quarter = (counts[remaining[:most]] >= _LEAST_FILL * longest).sum(), max(1, most // 4)
            # Whole quarters only: oneDNN keeps a kernel for each shape, and new ones fragment the heap.
            size = quarter * max(1, alike // quarter)
            batches.append(remaining[:size])
            remaining = remaining[size:]
        return batches

    def embed(
        self,
        texts: Sequence[str],
        counts: np.ndarray,
        tick: Callable[[int], object],
        layers: bool = False,
        forward: Callable[[dict[str, Any]], Sequence[Any]] | None = None,
    ) -> Tensor:
        """The vectors of clipped texts with these token counts; ``tick`` is told of each batch's size.

        With ``layers``, those follow each vector. ``forward`` is another runtime's :meth:`with_layers`, whose
        cores are divided among the workers already.
        """
        own = self.with_layers if layers else lambda inputs: [self(inputs)]
        batches, parts = self.batches(counts), []
        # Dropout draws from one generator, so its batches must take turns to be repeatable.
        workers = worker_count(self.model.device)
        alone = self.training or len(batches) < (2 if forward else 2 * workers)
        with parallel_map(1 if alone else workers) as run:
            inputs = (self.tokenize([texts[row] for row in rows]) for rows in batches)
            for outputs in run(forward or torch.no_grad()(own), inputs):
                parts.append(torch.cat([torch.as_tensor(part).cpu() for part in outputs[: 1 + layers]], 1))
                tick(len(parts[-1]))
        return torch.cat(parts)[np.argsort(np.concatenate(batches))]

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


def worker_count(device: torch.device) -> int:
    """As many workers as can share torch's threads equally."""
    threads = torch.get_num_threads() if device.type == "cpu" else 1
    return max(count for count in range(1, _MOST_WORKERS + 1) if threads % count == 0)


@contextmanager
def parallel_map(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A ``map`` whose calls each have their own cores, and so never wait for one another within a layer."""
    if workers < 2:
        yield map
        return
    threads = torch.get_num_threads()
    pool, ready = ThreadPoolExecutor(workers), threading.Barrier(workers, timeout=60)

    def take_cores(_: int) -> None:
        torch.get_num_threads()  # a thread's first call sets it up with the default
        torch.set_num_threads(threads // workers)
        ready.wait()  # so that each worker takes one of these calls

    try:
        try:
            list(pool.map(take_cores, range(workers)))
        finally:
            torch.set_num_threads(threads)  # the workers also set the default for a server's new threads
        yield pool.map
    finally:
        ready.abort()
        pool.shutdown(cancel_futures=True)
