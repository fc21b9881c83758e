"""An export's files, each with the settings by which the predictor reads it."""

from __future__ import annotations

import copy
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import regex

from .._features import terms
from .._features.encoder import LoadedEncoder
from .._features.graphs import ConversionError, graph_of
from .._features.network import TOKENIZER_TURN
from .._features.windows import MOST_CHARACTERS, MOST_TOKENS
from .._features.words import WordBasis
from .._posterior import thresholds
from .._training.result import FittedModel

Settings = dict[str, Any]


def write_encoder(encoder: LoadedEncoder, folder: Path) -> Settings:
    """In float32, unless the classifier runs in int8. ONNX Runtime has no bfloat16 for the CPU."""
    network, tokenizer = encoder.network, encoder.network.model.tokenizer
    if not tokenizer.is_fast:
        raise ConversionError(f"the tokenizers package cannot run {type(tokenizer).__name__}")
    if network.template_tokens:
        raise ConversionError("its encoder puts each text in a chat template")
    if network.is_rounded or network.model.device.type != "cpu":
        network = network.twin(share_weights=False).cpu().frozen("float32")
    (folder / "encoder.onnx").write_bytes(graph_of(network, int8=encoder.runtime.precision == "int8"))
    with TOKENIZER_TURN:
        backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.no_padding()
    backend.no_truncation()
    backend.save(str(folder / "tokenizer.json"), pretty=False)
    sample = backend.encode("a")
    own = [at for at, sequence in enumerate(sample.sequence_ids) if sequence is not None]
    return {
        "special_ids": [sample.ids[: own[0]], sample.ids[own[-1] + 1 :]],
        "type_id": sample.type_ids[own[0]],
        "prompt": network.prompt,
        "strips": network.strips,
        "side": tokenizer.truncation_side,
        "max_length": network.max_length,
        "room": network.room,
        "window_characters": network.most_characters,
        "chunk": encoder.long_texts == "chunk",
        "most_tokens": MOST_TOKENS,
        "most_characters": MOST_CHARACTERS,
    }


def write_words(words: WordBasis, folder: Path) -> Settings:
    arrays = {name: tensor.numpy() for name, tensor in vars(words).items() if name != "whitening"}
    np.savez(folder / "words.npz", **arrays)
    return {
        "anchors": len(words),
        "pattern": _for_re(terms.WORD_PATTERN, terms.WORD_CLASSES),
        "piece": terms.PIECE_LENGTH,
        "minor": terms.MINOR_WEIGHT,
        "most_characters": MOST_CHARACTERS,
    }


def _for_re(pattern: str, classes: dict[str, str]) -> str:
    """The standard library's patterns have no Unicode properties, so each class is spelled out as ranges."""
    every = "".join(map(chr, range(sys.maxunicode + 1)))

    def ranges(members: str) -> str:
        runs = regex.findall(f"{members}+", every, regex.VERSION1)
        return f"[{''.join(f'{re.escape(run[0])}-{re.escape(run[-1])}' for run in runs)}]"

    return pattern.format_map({name: ranges(members) for name, members in classes.items()})


def threshold_tables(fitted: FittedModel) -> Settings:
    def table(steps: thresholds.Steps) -> Settings:
        return {name: values.tolist() for name, values in steps._asdict().items()}

    held_out = fitted.held_out
    return {
        "conformal": list(map(table, thresholds.conformal_steps(held_out, per_class=False))),
        "per_class": list(map(table, thresholds.conformal_steps(held_out, per_class=True))),
        "novelty": table(thresholds.novelty_steps(held_out)),
        "abstention": table(thresholds.abstention_steps(held_out)),
    }
