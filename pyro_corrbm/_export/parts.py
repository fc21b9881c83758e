"""An export's files, each with the settings by which the predictor reads it."""

import copy
from collections.abc import Collection
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.logits import SampledLogits, SampledWeights
from .._features.blocks import Inputs
from .._features.encoder import LoadedEncoder
from .._features.feature_map import FeatureMap
from .._features.graphs import ConversionError, graph_of, traced
from .._features.kept import plain_tokenizer
from .._features.projection import sparse_arrays
from .._posterior import thresholds
from .._training.result import FittedModel

Settings = dict[str, Any]


def write_blocks(feature_map: FeatureMap, folder: Path) -> dict[str, Settings]:
    """The arrays of the blocks that read texts, and by name the settings of their readers."""
    arrays: dict[str, Any] = {}
    readers = {name: block for name, block in feature_map.blocks.items() if block.reads_texts}
    for name, block in readers.items():
        own = {field: tensor.numpy() for field, tensor in vars(block).items()}
        if block.is_wide and feature_map.projection is not None:
            own |= sparse_arrays(feature_map.projection.factor(name)) | {"size": len(feature_map.projection)}
        arrays |= {f"{name}.{field}": array for field, array in own.items()}
    if arrays:
        np.savez(folder / "blocks.npz", **arrays)
    return {name: block.reader_settings() for name, block in readers.items()}


def head_graph(fitted: FittedModel, read_outside: Collection[str]) -> bytes:
    """From one text's vector to its probabilities and novelty, traced from the code that predicts.

    The parts of the blocks ``read_outside`` are further inputs. The spread never moves the mean, so it is
    left out.
    """
    pair = copy.deepcopy(fitted.pair)
    feature_map, blocks = pair.feature_map, pair.feature_map.blocks
    inputs = {"vector": torch.ones(1, fitted.encoder.width if fitted.encoder else feature_map.dimension)}
    inputs |= {
        name: torch.ones(1, feature_map.sizes[-1] if blocks[name].is_wide else len(blocks[name]))
        for name in read_outside
    }

    example = pair.logit_posterior(torch.ones(1, pair.context.n_features))
    if isinstance(example, SampledLogits | SampledWeights):
        guide = type(pair.spec.guide).__name__
        raise ConversionError(f"the guide {guide} gets its probabilities from PyTorch's random draws")
    # What all texts share, such as P's factor and the fixed draws, enters the graph as constants.
    shared = {
        part.name: getattr(example, part.name)
        for part in fields(example)
        if part.name not in example.per_text
    }
    example.mean()

    def scores(vector: Tensor, *parts: Tensor) -> tuple[Tensor, Tensor]:
        inside = feature_map.parts(Inputs.of(vector, feature_map.dimension, None))
        features = feature_map.project(inside | dict(zip(read_outside, parts, strict=True)))
        logits = replace(pair.logit_posterior(features), **shared)
        return fitted.calibration.tempered(logits).mean(), pair.novelty_of(features)

    return traced(scores, pair, inputs, ["probabilities", "novelty"], {})


def write_encoder(encoder: LoadedEncoder, folder: Path) -> Settings:
    """In float32, unless the classifier runs in int8. ONNX Runtime has no bfloat16 for the CPU."""
    network, tokenizer = encoder.network, encoder.network.model.tokenizer
    if not tokenizer.is_fast:
        raise ConversionError(f"the tokenizers package cannot run {type(tokenizer).__name__}")
    if network.template_tokens:
        raise ConversionError("its encoder puts each text in a chat template")
    if network.is_rounded or network.device.type != "cpu":
        network = network.twin(share_weights=False).cpu().frozen("float32")
    (folder / "encoder.onnx").write_bytes(graph_of(network, int8=encoder.runtime.precision == "int8"))
    backend, settings = plain_tokenizer(network)
    backend.save(str(folder / "tokenizer.json"), pretty=False)
    return settings | {"layers": encoder.layers, "chunk": encoder.long_texts == "chunk"}


def threshold_tables(fitted: FittedModel) -> Settings:
    def table(steps: thresholds.Steps) -> Settings:
        return {name: values.tolist() for name, values in steps._asdict().items()}

    held_out, never = fitted.held_out, thresholds.Steps(np.empty(0), np.empty(0))
    abstains = fitted.pair.spec.likelihood.supports("abstention_threshold")
    return {
        "conformal": list(map(table, thresholds.conformal_steps(held_out, per_class=False))),
        "per_class": list(map(table, thresholds.conformal_steps(held_out, per_class=True))),
        "novelty": table(thresholds.novelty_steps(held_out)),
        "abstention": table(thresholds.abstention_steps(held_out) if abstains else never),
        "errors": thresholds.error_curve(held_out).tolist() if abstains else [],
    }
