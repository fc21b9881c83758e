"""A classifier's options as JSON and back. Only the classes listed here are ever constructed."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .. import guides, priors
from .._features.encoder import Encoder
from .._training.finetuning.settings import FineTune
from ..guides._point import Point

_CLASSES: dict[str, type] = {
    "Encoder": Encoder,
    "FineTune": FineTune,
    "priors.Correlated": priors.Correlated,
    "priors.Independent": priors.Independent,
    "priors.Dirichlet": priors.Dirichlet,
    "guides.Structured": guides.Structured,
    "guides.Diagonal": guides.Diagonal,
    "guides.LowRank": guides.LowRank,
    "guides.Dirichlet": guides.Dirichlet,
    "guides.WeightSpace": guides.WeightSpace,
    "guides.Point": Point,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}


class UsersOwn(NamedTuple):
    """A prior or guide whose class the user must supply again, with those options that JSON can hold."""

    name: str
    options: dict[str, Any]


def to_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None  # a blank cell of a table; JSON has no NaN
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, pd.DataFrame):
        return {"frame": to_json([value.to_numpy(), value.index, value.columns])}
    if isinstance(value, Mapping | pd.Series):
        return {"pairs": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [to_json(item) for item in value]}
    if isinstance(value, list | range):
        return [to_json(item) for item in value]
    if hasattr(value, "tolist"):
        return to_json(value.tolist())
    if isinstance(value, BaseEstimator):
        options = {name: to_json(option) for name, option in value.get_params(deep=False).items()}
        if type(value) in _NAMES:
            return {"class": _NAMES[type(value)], "options": options}
        plain = {name: option for name, option in options.items() if _is_plain(getattr(value, name))}
        return {"own": type(value).__name__, "options": plain}
    return None  # such as pandas' NA or a random generator, neither of which affects predictions


def _is_plain(value: Any) -> bool:
    """Whether the value comes back from JSON as it went in."""
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, pd.DataFrame) or np.isscalar(value)


def from_json(value: Any) -> Any:
    match value:
        case list():
            return [from_json(item) for item in value]
        case {"frame": parts}:
            return pd.DataFrame(*from_json(parts))
        case {"pairs": pairs}:
            return dict(from_json(pairs))
        case {"tuple": items}:
            return tuple(from_json(items))
        case {"class": name, "options": options}:
            return _CLASSES[name](**{key: from_json(option) for key, option in options.items()})
        case {"own": name, "options": options}:
            return UsersOwn(name, {key: from_json(option) for key, option in options.items()})
    return value
