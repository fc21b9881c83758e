"""From checked inputs to their posterior. No Pyro statement runs here, so threads can share a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.logits import LogitPosterior
from .._data.inputs import digests, refuse_rows, take
from .._data.labels import by_label
from .._features.feature_map import mean_of_passes
from .._training.result import FittedModel
from .._utils.messages import listing
from .._utils.randomness import seeded
from .caveats import Caveats, caveats_of
from .class_shares import ClassShares
from .posterior import Origin, Posterior


class Encoded(NamedTuple):
    texts: np.ndarray | None
    features: Tensor  # [text, feature], or [pass, text, feature] with dropout
    truncated: np.ndarray  # the rows that were
    digests: np.ndarray


def encode(fitted: FittedModel, inputs: list[str] | Tensor, progress: bool, first_row: int = 0) -> Encoded:
    if isinstance(inputs, Tensor):
        features = fitted.pair.feature_map(inputs)
        overflowing = ~features.norm(dim=1).isfinite().numpy()
        refuse_rows("Vectors too far from the training rows for float32", overflowing, "", first_row)
        return Encoded(None, features, np.empty(0, int), digests(inputs))
    assert fitted.encoder is not None
    if fitted.dropout_draws:
        with seeded(fitted.seed):
            vectors, truncated = fitted.encoder.encode_with_dropout(inputs, fitted.dropout_draws, progress)
        features = fitted.pair.feature_map(vectors, inputs)
        return Encoded(np.array(inputs, dtype=object), features, truncated, digests(inputs))
    # A batch of answers or queries may be mostly copies, and each is read once.
    keys: dict[Any, int] = {}
    copy_of = np.array([keys.setdefault((text, getattr(text, "cells", ())), len(keys)) for text in inputs])
    texts = [text for text, _ in keys]
    vectors, truncated = fitted.encoder.encode(texts, progress)
    return Encoded(
        np.array(inputs, dtype=object),
        fitted.pair.feature_map(vectors, texts)[copy_of],
        np.flatnonzero(np.isin(copy_of, truncated)),
        digests(texts)[copy_of],
    )


def posterior_of(fitted: FittedModel, encoded: Encoded, shift: Tensor | None = None) -> Posterior:
    logits, learnable = fitted.logit_posterior(encoded.features), None
    if fitted.calibration.disagreement is not None:
        learnable = partial(replace(fitted.calibration, disagreement=None).posterior, fitted.pair)
    return assembled(fitted, encoded, logits, caveats_of(fitted), shift, learnable)


def assembled(
    fitted: FittedModel,
    encoded: Encoded,
    logits: LogitPosterior,
    caveats: Caveats,
    shift: Tensor | None = None,
    learnable: Callable[[Tensor], LogitPosterior] | None = None,
) -> Posterior:
    origin = Origin(
        fitted.pair.model,
        fitted.held_out,
        caveats,
        fitted.taxonomy,
        fitted.pair.feature_map,
        fitted.known_rows,
        learnable,
        fitted.consensus,
    )
    return Posterior(
        fitted.classes,
        encoded.texts,
        fitted.pair.novelty_of,
        len(encoded.truncated),
        logits,
        mean_of_passes(encoded.features),
        origin,
        shift,
        encoded.digests,
    )


def with_unrated_texts(fitted: FittedModel, given: list[str] | Tensor) -> FittedModel:
    """The fit has not read a text whose labels are all blank, so its consensus is the model's prediction."""
    if (own := fitted.consensus) is None or not len(
        texts := np.setdiff1d(range(len(own.rows)), own.votes[1])
    ):
        return fitted
    proba, blind = own.proba.copy(), own.blind.copy()
    proba[texts] = blind[texts] = posterior_of(
        fitted, encode(fitted, take(given, own.rows[texts]), False)
    ).mean
    return replace(fitted, consensus=replace(own, proba=proba, blind=blind))


def share_shift(fitted: FittedModel, class_shares: Any) -> Tensor | None:
    """What moves the logits from the training rows' class shares to the given ones."""
    if class_shares is None:
        return None
    fitted.pair.spec.likelihood.require("class_shares")
    if isinstance(class_shares, ClassShares):
        if class_shares.groups is not None:
            raise ValueError("These shares have groups. Pass one group's, as in class_shares=shares[group].")
        class_shares = class_shares.to_frame().set_index("label")["share"]
    given, classes = by_label("class_shares", class_shares, "its share"), fitted.classes.tolist()
    if odd := sorted(set(given) ^ set(classes), key=str):
        raise ValueError(f"class_shares must name exactly the classes; it differs in {listing(odd)}.")
    shares = torch.tensor(pd.to_numeric([given[label] for label in classes], errors="coerce")).float()
    if fitted.threshold is not None:
        if not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError("With several labels a text, class_shares must be shares of texts, from 0 to 1.")
        return shares.logit(1e-6) - torch.from_numpy(fitted.training_shares).logit(1e-6)
    if not (shares.isfinite().all() and shares.min() >= 0 and shares.max() > 0):
        raise ValueError("class_shares must be finite numbers of at least 0, and not all 0.")
    return (shares / shares.sum() / torch.from_numpy(fitted.training_shares)).log().clamp(min=-1e4)
