"""An export is kept only once its predictor has given the classifier's answers."""

from __future__ import annotations

import warnings
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from .._features.runtimes.tracing import PROBES, ConversionError
from .._training.result import FittedModel
from .predictor import Predictor


def require_same_answers(fitted: FittedModel, folder: Path) -> None:
    """The encoder's graph has had its own trial, so the head is given the predictor's vectors."""
    feature_map = fitted.pair.feature_map
    try:
        predictor = Predictor(folder)
        if fitted.encoder is None:
            # Near the training rows: a unit of each feature is this much of each dimension.
            noise = np.random.default_rng(0).normal(size=(4, feature_map.dimension))
            vectors = feature_map.centre + torch.tensor(noise / noise.shape[1] ** 0.5).float() / _gain(fitted)
            inputs, features = list(vectors.numpy()), feature_map(vectors)
        else:
            inputs = [*chain(*PROBES), " Spaces Around\n", "word " * fitted.encoder.network.max_length]
            _require_same_tokens(fitted, predictor, inputs)
            with warnings.catch_warnings(action="ignore"):
                vectors = torch.from_numpy(np.stack(list(map(predictor._encoder, inputs))))
            features = feature_map.of_texts(vectors, inputs)
        with warnings.catch_warnings(action="ignore"):
            found = predictor._scores(inputs)
    except ConversionError:
        raise
    except Exception as error:  # the runtime's errors have no common base
        raise ConversionError(f"its graphs do not run: {error!r:.300}") from error
    expected = fitted.logit_posterior(features).mean(), fitted.pair.novelty_of(features)
    if not all(np.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in zip(found, expected, strict=True)):
        raise ConversionError(
            f"the graph of its guide, {type(fitted.pair.spec.guide).__name__}, gives other answers"
        )


def _gain(fitted: FittedModel) -> float:
    return float(fitted.pair.feature_map.axes[0].norm())


def _require_same_tokens(fitted: FittedModel, predictor: Predictor, texts: list[str]) -> None:
    assert fitted.encoder is not None
    for text in texts:
        expected = fitted.encoder.network.tokenize([text])
        own = predictor._encoder.tokens(text)[0]
        if any(own[name].tolist() != expected[name][0].tolist() for name in own if name in expected):
            raise ConversionError("its encoder prepares a text in ways that tokenizer.json does not hold")
