"""The graph from one text's vector and words to its probabilities and novelty."""

from __future__ import annotations

import copy
from dataclasses import fields, replace

import torch
from torch import Tensor

from .._core.logits import SampledLogits, SampledWeights
from .._features.graphs import ConversionError, traced
from .._training.result import FittedModel


def head_graph(fitted: FittedModel) -> bytes:
    """It is traced from the code that predicts. The spread never moves the mean, so it is left out."""
    pair = copy.deepcopy(fitted.pair)
    words, inputs = pair.feature_map.words, {"vector": torch.ones(1, pair.feature_map.dimension)}
    if words is not None:
        inputs["cosines"] = torch.ones(1, len(words))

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

    def scores(vector: Tensor, cosines: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features = pair.feature_map(vector, None if words is None else cosines @ words.whitening)  # type: ignore[operator]
        logits = replace(pair.logit_posterior(features), **shared)
        return fitted.calibration.applied(logits).mean(), pair.novelty_of(features)

    return traced(scores, pair, inputs, ["probabilities", "novelty"], {})
