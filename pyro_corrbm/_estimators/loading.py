"""Rebuilding a classifier from a saved folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from sklearn.base import clone
from torch import Tensor

from .._core.parts import Context
from .._data.inputs import as_labels
from .._features.encoder import Encoder, LoadedEncoder
from .._features.feature_map import FeatureMap
from .._model.pair import ModelGuidePair, ModelSpec
from .._posterior.prediction import FittedModel
from .._posterior.thresholds import HeldOut
from .._saving.folder import SCALARS, EncoderRecord, data_file, read_model
from .._saving.options import UsersOwn, from_json
from .._utils.randomness import seeded
from ..guides import Guide
from ..priors import Prior
from .base import TextClassifier
from .baselines import DropoutClassifier, SoftmaxClassifier
from .belief import BeliefClassifier

_CLASSIFIERS = {cls.__name__: cls for cls in (BeliefClassifier, DropoutClassifier, SoftmaxClassifier)}


def load(
    path: str | os.PathLike[str],
    *,
    prior: Prior | None = None,
    guide: Guide | None = None,
    encoder: str | os.PathLike[str] | None = None,
    device: str | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Any:
    """The classifier that ``save`` wrote. Nothing is unpickled, and no name in the files is imported.

    :param prior, guide: an instance of your own class, if the model was fitted with one.
    :param encoder: where the encoder's folder is now, if it has moved.
    :param device, precision, cache: as for :class:`Encoder`; ``precision`` defaults to the fit's option.
    """
    folder = Path(path).expanduser()
    manifest, tensors = read_model(folder)
    with _reporting_damage(folder):
        options, recipe = (
            {name: from_json(value) for name, value in manifest[part].items()}
            for part in ("options", "recipe")
        )
        for name, given in (("prior", prior), ("guide", guide)):
            recipe[name] = _own_part(name, recipe[name], given)
            if isinstance(options.get(name), UsersOwn):
                options[name] = _own_part(name, options[name], given)
        classifier: TextClassifier = _CLASSIFIERS[manifest["classifier"]](**options)
        fitted = _without_encoder(manifest, tensors, ModelSpec(**recipe))
        record = None if manifest["encoder"] is None else EncoderRecord(**manifest["encoder"])

    if record is not None:
        if options["encoder"] is not None:  # so that a refit finds and runs the encoder in the same way
            changes = {"name": encoder, "device": device, "precision": precision, "cache": cache}
            classifier.set_params(**{f"encoder__{k}": v for k, v in changes.items() if v is not None})
            precision = classifier._part("encoder").precision
        settings = Encoder(device=device, precision=precision or "auto", cache=cache)
        fitted = replace(fitted, encoder=_encoder(folder, record, encoder, settings))
    classifier._fitted_state = fitted
    return classifier


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ValueError(f"The model in {folder} is damaged: {error} is missing or unknown.") from error
    except (AttributeError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"The model in {folder} is damaged, or a prior or guide of your own has changed: {error}"
        ) from error


def _without_encoder(
    manifest: dict[str, Any], tensors: dict[str, dict[str, Tensor]], recipe: ModelSpec
) -> FittedModel:
    classes = as_labels(manifest["classes"], what="classes")
    context = Context(classes=tuple(classes.tolist()), **tensors["context"])
    with seeded(0):  # a user's module may draw its starting values
        pair = ModelGuidePair(recipe, context, FeatureMap(context.n_features - 1))
    pair.load_state_dict(tensors["pair"])
    return FittedModel(
        classes=classes,
        pair=pair.eval(),
        encoder=None,
        history=pd.DataFrame(manifest["history"]),
        out_of_fold=_held_out(tensors["out_of_fold"]),
        conformal=_held_out(tensors["conformal"]) if "conformal" in tensors else None,
        **{name: cast(manifest[name]) for name, cast in SCALARS.items()},
    )


def _own_part(name: str, saved: Any, given: Any) -> Any:
    if not isinstance(saved, UsersOwn):
        if given is not None and type(given) is not type(saved):
            raise ValueError(f"The model's {name} is {type(saved).__name__}, which {name}= cannot replace.")
        return saved
    if type(given).__name__ != saved.name:
        raise ValueError(
            f"The model was fitted with a {name} of your own. Pass {name}={saved.name}() to load."
        )
    return clone(given).set_params(**saved.options)


def _encoder(folder: Path, record: EncoderRecord, moved_to: Any, settings: Encoder) -> LoadedEncoder:
    settings = replace(settings, revision=record.revision, prompt=record.prompt, max_length=record.max_length)
    if record.folder is not None:
        return replace(replace(settings, name=data_file(folder, record.folder))._load(), name=None)
    try:
        return replace(settings, name=moved_to or str(record.name))._load()
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error} If it has moved, pass its new place as encoder=.") from error


def _held_out(tensors: dict[str, Tensor]) -> HeldOut:
    return HeldOut(**{name: tensor.numpy() for name, tensor in tensors.items()})
