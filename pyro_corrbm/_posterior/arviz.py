"""A posterior as ArviZ data, and the way back to its arrays."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from .._core.link import Link
from .._core.logits import LogitPosterior
from .._data.annotations import is_vote_table, whole_votes
from .._data.label_sets import as_label_sets
from .._data.labels import label_indices
from .._model.programs import Model
from .._utils.checks import require_count
from .._utils.randomness import RandomState, as_seed, seeded
from ..likelihoods import MultiLabel

MAX_BYTES = 2 * 10**9
_BYTES_PER_CELL = 16  # logits and probabilities, of posterior and prior, in float32
_DIMS = ("chain", "draw", "text", "class")
_LABEL_ATTRS = {"description": "position in the class coordinate"}


def is_arviz_1() -> bool:
    """ArviZ 1.x holds its data in a DataTree and has a new plotting interface."""
    return not version("arviz").startswith("0.")


@dataclass(frozen=True)
class Export:
    classes: np.ndarray
    texts: np.ndarray | None
    logits: LogitPosterior
    model: Model
    features: Tensor
    intervals_cover: bool

    def to_arviz(self, mean: np.ndarray, labels: Any, draws: int, random_state: RandomState) -> Any:
        """An ``InferenceData`` on ArviZ 0.23, and a ``DataTree`` on 1.x."""
        require_count("draws", draws)
        _refuse_if_too_large(int(draws) * (getattr(self.logits, "chains", None) or 1), *mean.shape)
        are_sets, votes, truth = isinstance(self.model.likelihood, MultiLabel), None, None
        if are_sets and labels is not None:
            truth = as_label_sets(labels, None, self.classes).on(self.classes)
        elif is_vote_table(labels):
            votes = whole_votes(labels, self.classes, len(mean))
        elif labels is not None:
            truth = label_indices(labels, self.classes)
        if truth is not None and len(truth) != len(mean):
            raise ValueError(f"There are {len(truth)} labels, but the posterior has {len(mean)} texts.")

        by_text: dict[str, Any] = {"text": np.arange(len(mean))}  # by position, as texts may repeat
        if self.texts is not None:
            by_text["content"] = ("text", np.array([storable(text) for text in self.texts], dtype=object))
        coords = by_text | {"class": self.classes}

        logits, link = self.logits.chained_draws(draws, as_seed(random_state)), self.logits.link
        drawn = _draws_group(logits, link, coords)
        drawn.attrs["intervals_cover"] = int(self.intervals_cover)  # netCDF has no booleans
        drawn.attrs["is_ordered"] = int(self.model.likelihood.is_ordered)
        rng = np.random.default_rng([as_seed(random_state), 1])  # a stream apart from the posterior's
        dims: list[str]
        attrs: dict[str, str]
        replicate: Callable[[np.ndarray], np.ndarray]
        if are_sets:
            name, dims, attrs, places, observed = "labels", list(_DIMS), {}, coords, truth
            replicate = partial(_draw_sets, rng=rng)
        elif votes is None:
            name, dims, attrs, places, observed = "label", list(_DIMS[:-1]), _LABEL_ATTRS, by_text, truth
            replicate = partial(draw_labels, rng=rng)
        else:
            name, dims, attrs, places, observed = "votes", list(_DIMS), {}, coords, votes
            replicate = partial(_draw_votes, voters=votes.sum(1), rng=rng)
        with seeded(as_seed(rng)), torch.no_grad():
            again = np.array(
                [
                    [replicate(self.model.observed(draw, None).probs.numpy()) for draw in chain]
                    for chain in logits
                ]
            )
            prior = self.model.prior_logits(self.features, drawn.sizes["draw"])[None]
        groups = {
            "posterior": drawn,
            "posterior_predictive": xr.Dataset({name: (dims, again, attrs)}, _by_draw(again) | places),
            "prior": _draws_group(prior, link, coords),
            "constant_data": xr.Dataset({"mean_probs": (("text", "class"), mean.copy())}, coords),
        }
        if labels is not None:
            groups["observed_data"] = xr.Dataset({name: (dims[2:], observed, attrs)}, places)
        return _as_installed(groups)


def draw_labels(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One class index for each vector along the last axis."""
    cumulative = probabilities.cumsum(-1)
    points = rng.random((*cumulative.shape[:-1], 1)) * cumulative[..., -1:]
    return (cumulative <= points).sum(-1)


def _draw_sets(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(probabilities.shape) < probabilities).astype(np.int8)


def _draw_votes(probabilities: np.ndarray, voters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Counts ``[text, class]``, from each text's number of voters."""
    exact = probabilities.astype(float)
    return rng.multinomial(voters, exact / exact.sum(-1, keepdims=True)).astype(np.int32)


def shares_to_arviz(draws: np.ndarray, classes: np.ndarray, groups: pd.Index | None, assumption: str) -> Any:
    coords = {"class": _coordinate(pd.Index(classes))}
    if groups is not None:
        coords = {"group": _coordinate(groups)} | coords
    values = {"shares": (("chain", "draw", *coords), draws[None].copy())}
    attrs = {"assumption": storable(assumption)}
    return _as_installed({"posterior": xr.Dataset(values, _by_draw(draws[None]) | coords, attrs)})


def _coordinate(names: pd.Index) -> np.ndarray:
    """Numbers and times stay as they are. netCDF can hold the rest, such as pandas' periods, only as text."""
    if (values := names.infer_objects().to_numpy()).dtype.kind in "iufM":
        return values
    return np.array([storable(str(name)) for name in names], dtype=object)


def _as_installed(groups: dict[str, xr.Dataset]) -> Any:
    if is_arviz_1():
        return xr.DataTree.from_dict(groups)
    import arviz

    inference_data: Any = arviz.InferenceData
    return inference_data(**groups)


def storable(text: str) -> str:
    """netCDF strings cannot hold NUL or half of a surrogate pair."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def has_votes(data: Any) -> bool:
    return "votes" in getattr(data, "observed_data", ())


def has_label_sets(data: Any) -> bool:
    return "labels" in getattr(data, "posterior_predictive", ())


def variable(data: Any, group: str, name: str) -> xr.DataArray:
    """One variable of an export, from either version of ArviZ."""
    if not (hasattr(data, "posterior") and hasattr(data, "constant_data")):
        raise TypeError(f"Expected the result of posterior.to_arviz(labels); got {type(data).__name__}.")
    if name == "label" and (has_votes(data) or has_label_sets(data)):
        found = "votes" if has_votes(data) else "several"
        raise ValueError(
            f"This needs one label a text, but the data has {found}. Use diagnostics.predictive_check."
        )
    if group not in data or name not in data[group]:
        raise ValueError(f"The data has no {group}.{name}. Export it with posterior.to_arviz(labels).")
    return data[group][name]


def _draws_group(logits: Tensor, link: Link, coords: dict[str, Any]) -> xr.Dataset:
    values = {"logits": (_DIMS, logits.float().numpy()), "probs": (_DIMS, link(logits.float()).numpy())}
    return xr.Dataset(values, _by_draw(logits) | coords)


def _by_draw(draws: Tensor | np.ndarray) -> dict[str, Any]:
    return {"chain": np.arange(draws.shape[0]), "draw": np.arange(draws.shape[1])}


def _refuse_if_too_large(draws: int, texts: int, classes: int) -> None:
    size = _BYTES_PER_CELL * draws * texts * classes
    if size > MAX_BYTES:
        raise ValueError(
            f"{draws:,} draws of {texts:,} texts and {classes:,} classes would take {size / 1e9:,.1f} GB; "
            f"the limit is {MAX_BYTES / 1e9:g} GB. Export some texts with posterior[rows].to_arviz(...), or "
            f"lower draws=, so that draws × texts is at most {MAX_BYTES // (_BYTES_PER_CELL * classes):,}."
        )
