"""A fitted model, back from a folder's manifest and tensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from .._core.parts import Context
from .._data.inputs import as_labels
from .._features.encoder import Encoder, LoadedEncoder
from .._features.feature_map import FeatureMap
from .._features.words import WordBasis
from .._model.likelihoods import Categorical, ParentLabels, Votes
from .._model.pair import ModelGuidePair
from .._model.spec import ModelSpec
from .._training.result import Calibration, FittedModel, HeldOut, KnownRows, Spread
from .._utils.checks import require_positive
from .._utils.randomness import seeded
from .folder import SCALARS, EncoderRecord, data_file

_LIKELIHOODS = {cls.__name__: cls for cls in (Categorical, Votes, ParentLabels)}


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ValueError(f"The model in {folder} is damaged: {error} is missing or unknown.") from error
    except (AttributeError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"The model in {folder} is damaged, or a prior or guide of your own has changed: {error}"
        ) from error


def without_encoder(
    manifest: dict[str, Any], tensors: dict[str, dict[str, Tensor]], spec: ModelSpec
) -> FittedModel:
    classes = as_labels(manifest["classes"], what="classes")
    context = Context(classes=tuple(classes.tolist()), **tensors["context"])
    # Format 1 has only labels of one class each, and no spread but the guide's own.
    likelihood = _LIKELIHOODS[manifest.get("likelihood", "Categorical")](**tensors.get("likelihood", {}))
    words = WordBasis(**tensors["words"]) if spec.word_weight else None
    feature_map = FeatureMap(context.n_features - 1, words)
    with seeded(0):  # a user's module may draw its starting values
        pair = ModelGuidePair(replace(spec, likelihood=likelihood), context, feature_map)
        pair.load_state_dict(tensors["pair"])
        disagreement: Any = pair.new_disagreement() if "disagreement" in tensors else None
    if "disagreement" in tensors:
        disagreement.load_state_dict(tensors["disagreement"])
    return FittedModel(
        classes=classes,
        pair=pair.eval(),
        encoder=None,
        calibration=Calibration(_positive(manifest, "temperature"), _positive(manifest, "widening")),
        spread=Spread(tensors.get("spread", {}).get("width"), disagreement),
        n_rows=int(manifest.get("n_rows", context.counts.sum())),
        parents=tuple(manifest.get("parents", ())),
        feature_names=manifest.get("feature_names"),
        columns=dict(manifest.get("columns", {})),
        history=pd.DataFrame(manifest["history"]),
        out_of_fold=HeldOut(**_arrays(tensors["out_of_fold"])),
        known_rows=KnownRows(**_arrays(tensors["known_rows"])) if "known_rows" in tensors else None,
        conformal=HeldOut(**_arrays(tensors["conformal"])) if "conformal" in tensors else None,
        **{name: cast(manifest[name]) for name, cast in SCALARS.items()},
    )


def recorded_encoder(folder: Path, record: EncoderRecord, moved_to: Any, settings: Encoder) -> LoadedEncoder:
    settings = replace(
        settings,
        revision=record.revision,
        prompt=record.prompt,
        max_length=record.max_length,
        long_texts=record.long_texts,
    )
    reading = record.format_1, record.format_5, record.probes
    if record.folder is not None:
        own = replace(settings, name=data_file(folder, record.folder))._load(*reading)
        return own if record.name else replace(own, name=None)
    try:
        return replace(settings, name=moved_to or str(record.name))._load(*reading)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error} If it has moved, pass its new place as encoder=.") from error


def _positive(manifest: dict[str, Any], name: str) -> float:
    require_positive(f"The model is damaged: its {name}", manifest[name])
    return float(manifest[name])


def _arrays(tensors: dict[str, Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
