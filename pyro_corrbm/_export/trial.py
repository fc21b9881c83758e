"""An export is kept only once its predictor has given the classifier's answers."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
import torch

from .._features.encoder import LoadedEncoder
from .._features.graphs import ConversionError
from .._features.network import PROBES, TOLERANCES, agree
from .._training.result import FittedModel
from .predictor import Predictor


def require_same_answers(fitted: FittedModel, folder: Path) -> None:
    """The encoder is tried on the probes, and the head on the predictor's own vectors."""
    feature_map = fitted.pair.feature_map
    try:
        predictor = Predictor(folder)
        if fitted.encoder is None:
            # Near the training rows: a unit of each feature is this much of each dimension.
            noise = np.random.default_rng(0).normal(size=(4, feature_map.dimension))
            vectors = feature_map.centre + torch.tensor(noise / noise.shape[1] ** 0.5).float() / _gain(fitted)
            inputs, features = list(vectors.numpy()), feature_map(vectors)
        else:
            inputs = [*PROBES, " Spaces Around\n", "word " * fitted.encoder.network.max_length]
            _require_same_encoder(fitted.encoder, predictor, inputs)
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


def _require_same_encoder(encoder: LoadedEncoder, predictor: Predictor, texts: list[str]) -> None:
    for text in texts:
        expected = encoder.network.tokenize([text])
        own = predictor._encoder.tokens(text)[0]
        if any(own[name].tolist() != expected[name][0].tolist() for name in own if name in expected):
            raise ConversionError("its encoder prepares a text in ways that tokenizer.json does not hold")
    found = np.vstack([predictor._encoder.graph(**predictor._encoder.tokens(text)[0])[0] for text in PROBES])
    tolerance = TOLERANCES["int8"] if encoder.runtime.precision == "int8" else encoder.network.copy_tolerance
    if not agree(found, encoder.network.probes, tolerance):
        raise ConversionError("its encoder's graph gives other vectors than the classifier does")
