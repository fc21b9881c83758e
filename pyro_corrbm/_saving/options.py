"""A classifier's options, back from JSON. Only the classes listed here are ever constructed."""

from __future__ import annotations

from typing import Any, NamedTuple

import pandas as pd

from .. import guides, priors
from .._features.encoder import Encoder
from .._training.finetuning.settings import FineTune
from .._utils.options_json import SPLITTERS, public_name
from ..guides._point import Point

_PRIORS = (priors.Correlated, priors.Independent, priors.Dirichlet)
_GUIDES = (guides.Structured, guides.Diagonal, guides.LowRank, guides.Dirichlet, guides.WeightSpace, Point)
_CLASSES = {
    public_name(cls) or cls.__name__: cls for cls in (Encoder, FineTune, *_PRIORS, *_GUIDES, *SPLITTERS)
}


class UsersOwn(NamedTuple):
    """An object of a user's own class, with those options that JSON can hold."""

    name: str
    options: dict[str, Any]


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
