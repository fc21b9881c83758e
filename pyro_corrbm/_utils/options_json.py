"""Options as JSON, for saved models and for the fingerprint of a checkpoint."""

import inspect
import math
import os
from collections.abc import KeysView, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.base import BaseEstimator

SPLITTERS: tuple[type, ...] = (
    model_selection.GroupKFold,
    model_selection.GroupShuffleSplit,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.ShuffleSplit,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
    model_selection.TimeSeriesSplit,
)


def public_name(cls: type) -> str | None:
    """Such as "Encoder" or "priors.Correlated"; None for a user's class."""
    package, folder, *_ = f"{cls.__module__}.".split(".")
    if package != "pyro_corrbm":
        return None
    return cls.__name__ if folder.startswith("_") else f"{folder}.{cls.__name__}"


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
    if isinstance(value, list | range | KeysView):
        return [to_json(item) for item in value]
    if hasattr(value, "tolist"):
        return to_json(value.tolist())
    if isinstance(value, BaseEstimator):
        options = {name: to_json(option) for name, option in value.get_params(deep=False).items()}
        if name := public_name(type(value)):
            return {"class": name, "options": options}
        plain = {name: option for name, option in options.items() if _is_plain(getattr(value, name))}
        return {"own": type(value).__name__, "options": plain}
    if type(value) in SPLITTERS:
        options = {name: to_json(getattr(value, name)) for name in inspect.signature(type(value)).parameters}
        return {"class": type(value).__name__, "options": options}
    return None  # such as pandas' NA, a random generator or another splitter; none affects predictions


def _is_plain(value: Any) -> bool:
    """Whether the value comes back from JSON as it went in."""
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, pd.DataFrame) or np.isscalar(value)
