"""Rebuilding a classifier from a saved folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone
from torch import Tensor

from ._baselines import DropoutClassifier, SoftmaxClassifier
from ._classifier import BeliefClassifier
from ._encoder.encoder import Encoder, LoadedEncoder
from ._estimator import TextClassifier
from ._features import FeatureMap
from ._fitted import Fitted
from ._held_out import HeldOut
from ._inputs import as_labels
from ._options import UsersOwn, from_json
from ._pair import Pair, Recipe
from ._random import seeded
from ._spec import Context
from ._storage import SCALARS, data_file, read_model
from .guides import Guide
from .priors import Prior

_CLASSIFIERS = {cls.__name__: cls for cls in (BeliefClassifier, DropoutClassifier, SoftmaxClassifier)}


def load(
    path: str | os.PathLike[str],
    *,
    prior: Prior | None = None,
    guide: Guide | None = None,
    encoder: str | os.PathLike[str] | None = None,
    device: str | None = None,
    precision: str | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Any:
    """The classifier that ``save`` wrote. Nothing is unpickled, and no name in the files is imported.

    :param prior, guide: an instance of your own class, if the model was fitted with one.
    :param encoder: where the encoder's folder is now, if it has moved.
    :param device, precision, cache: as for :class:`Encoder`; ``precision`` defaults to the fit's option.
    """
    folder = Path(path).expanduser()
    try:
        manifest, tensors = read_model(folder)
        options, recipe = (
            {k: from_json(v) for k, v in manifest[part].items()} for part in ("options", "recipe")
        )
        for name, given in (("prior", prior), ("guide", guide)):
            recipe[name] = _own_part(name, recipe[name], given)
            if isinstance(options.get(name), UsersOwn):
                options[name] = _own_part(name, options[name], given)
        classifier: TextClassifier = _CLASSIFIERS[manifest["classifier"]](**options)
        classes = as_labels(manifest["classes"])
        context = Context(classes=tuple(classes.tolist()), **tensors["context"])
        with seeded(0):  # a user's module may draw its starting values
            pair = Pair(Recipe(**recipe), context, FeatureMap(context.n_features - 1))
        pair.load_state_dict(tensors["pair"])
        loaded = None
        if manifest["encoder"] is not None:
            precision = precision or classifier._part("encoder").precision
            loaded = _encoder(
                folder, manifest["encoder"], encoder, device=device, precision=precision, cache=cache
            )
        classifier._fitted_state = Fitted(
            classes=classes,
            pair=pair.eval(),
            encoder=loaded,
            history=pd.DataFrame(manifest["history"]),
            out_of_fold=_held_out(tensors["out_of_fold"]),
            conformal=_held_out(tensors["conformal"]) if "conformal" in tensors else None,
            **{name: manifest[name] for name in SCALARS},
        )
    except KeyError as error:
        raise ValueError(f"The model in {folder} is damaged: {error} is missing or unknown.") from error
    return classifier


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


def _encoder(folder: Path, saved: dict[str, Any], moved_to: Any, **settings: Any) -> LoadedEncoder:
    fine_tuned = "folder" in saved
    name = data_file(folder, saved["folder"]) if fine_tuned else moved_to or saved["name"]
    loaded = Encoder(
        name, saved["revision"], prompt=saved["prompt"], max_length=saved["max_length"], **settings
    )._load()
    return LoadedEncoder(loaded.network, None, loaded.cache) if fine_tuned else loaded


def _held_out(tensors: dict[str, Tensor]) -> HeldOut:
    return HeldOut(**{name: tensor.numpy() for name, tensor in tensors.items()})
