"""An encoder's reader as plain data, which is kept with its graph.

Importing sentence-transformers and building a model take most of a short command's time. A saved model whose
graph is kept needs neither, until it is exported, pickled or saved with its encoder.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from .network import PROBES, STORED_TOLERANCE, TOKENIZER_TURN, Network, agree
from .portable import Reading
from .pretrained import load_network
from .reader import Reader, Source

Record = dict[str, Any]


class KeptReader(Reader):
    def __init__(self, source: Source, record: Record) -> None:
        self.source, self.revision, self.prompt = source, source.revision, record["prompt"]
        self.reading = Reading(**record["windows"])
        self.max_length, self._record = self.reading.max_length, record
        self.probes, self.layer_probes = (np.array(own, np.float32) for own in record["probes"])
        self._tokenizer = Tokenizer.from_str(record["tokenizer"])

    def token_counts(self, texts: Sequence[str]) -> np.ndarray:
        special = sum(map(len, self._record["special_ids"]))
        return np.array([len(ids) + special for ids in self._ids(texts)]).clip(max=self.max_length + 1)

    def token_starts(self, text: str) -> list[int]:
        return [start for start, _ in self._tokenizer.encode(text, add_special_tokens=False).offsets]

    def tokenize(self, texts: Sequence[str]) -> dict[str, Any]:
        rows = [self.reading.framed(ids, *self._record["special_ids"]) for ids in self._ids(texts)]
        mask = np.arange(max(map(len, rows))) < np.array([len(row) for row in rows])[:, None]
        ids = np.full(mask.shape, self._record["pad_id"], np.int64)
        ids[mask], mask = np.concatenate(rows), mask.astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": self._record["type_id"] * mask}

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        prompted = [self.prompt + text for text in texts]
        return [own.ids for own in self._tokenizer.encode_batch_fast(prompted, add_special_tokens=False)]

    def whole(self) -> Network:
        return self._network

    @cached_property
    def _network(self) -> Network:
        network = load_network(self.source, "cpu", "float32")
        if not agree(network.probes, self.probes, STORED_TOLERANCE):
            raise ValueError(f"The files of the encoder {self.source.name!r} have changed or are damaged.")
        return network


def plain_tokenizer(network: Network) -> tuple[Tokenizer, Record]:
    """A fast tokenizer without its padding and limit, and the settings by which to use it."""
    with TOKENIZER_TURN:
        backend = copy.deepcopy(network.model.tokenizer.backend_tokenizer)
    backend.no_padding()
    backend.no_truncation()
    sample = backend.encode("a")
    own = [at for at, sequence in enumerate(sample.sequence_ids) if sequence is not None]
    return backend, {
        "special_ids": [sample.ids[: own[0]], sample.ids[own[-1] + 1 :]],
        "type_id": sample.type_ids[own[0]],
        "prompt": network.prompt,
        "windows": network.reading._asdict(),
    }


def record_of(network: Network) -> Record:
    """It has a tokenizer only if a :class:`KeptReader` then gives the network's very tokens."""
    probes = {"name": network.source.name, "probes": [network.probes.tolist(), network.layer_probes.tolist()]}
    with suppress(Exception):  # a tokenizer may lack anything, and then only time is lost
        backend, settings = plain_tokenizer(network)
        tokenizer = network.model.tokenizer
        record = probes | settings | {"tokenizer": backend.to_str(), "pad_id": tokenizer.pad_token_id}
        odd = (
            " Spaces Around\n",
            " ".join(tokenizer.all_special_tokens),
            " ".join(PROBES * network.max_length),
        )
        if _read_alike(KeptReader(network.source, record), network, [*PROBES, *odd]):
            return record
    return probes


def _read_alike(reader: Reader, network: Network, texts: list[str]) -> bool:
    found, expected = reader.tokenize(texts), network.tokenize(texts)
    return (
        all(np.array_equal(found[name], own) for name, own in expected.items() if torch.is_tensor(own))
        and np.array_equal(reader.token_counts(texts), network.token_counts(texts))
        and all(reader.token_starts(text) == network.token_starts(text) for text in texts[:-1])
    )
