"""A fitted model, back from a folder's manifest and tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from scipy.sparse import csr_array
from torch import Tensor

from .. import guides, likelihoods, priors
from .._core.parts import Context, Part
from .._data.inputs import as_labels
from .._data.schema import Schema
from .._features.blocks import kind_of
from .._features.encoder import Encoder, LoadedEncoder
from .._features.feature_map import FeatureMap
from .._features.projection import Projection, Span
from .._model.pair import ModelGuidePair
from .._model.spec import ModelSpec
from .._training.calibration import Calibration
from .._training.consensus import Consensus
from .._training.finetuning.settings import FineTune
from .._training.result import FittedModel, HeldOut, KnownRows
from .._utils.checks import require_positive
from .._utils.matrices import load_state
from .._utils.options_json import SPLITTERS, public_name
from .._utils.randomness import seeded
from ..guides._weights import Point
from .folder import SCALARS, EncoderRecord, data_file

_PARTS = [getattr(module, name) for module in (priors, guides, likelihoods) for name in module.__all__]
#: Only these classes are ever constructed from a file.
_CLASSES = {
    public_name(cls) or cls.__name__: cls
    for cls in (Encoder, FineTune, Point, *SPLITTERS, *(part for part in _PARTS if issubclass(part, Part)))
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


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ValueError(f"The model in {folder} is damaged: {error} is missing or unknown.") from error
    except (AttributeError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"The model in {folder} is damaged, or a part of your own has changed: {error}"
        ) from error


def without_encoder(
    manifest: dict[str, Any], tensors: dict[str, dict[str, Tensor]], spec: ModelSpec
) -> FittedModel:
    classes = as_labels(manifest["classes"], what="classes")
    context = Context(
        classes=tuple(classes.tolist()), is_ordered=False, is_low_rank=False, **tensors["context"]
    )
    feature_map = _feature_map(["embedding", *spec.blocks], tensors)
    feature_map.holds_rows = bool(manifest["holds_rows"])
    with seeded(0):  # a user's module may draw its starting values
        spec = replace(spec, is_low_rank="prior_tril" not in tensors["pair"])
        pair = ModelGuidePair(spec, context, feature_map)
        load_state(pair, tensors["pair"])
        disagreement: Any = pair.new_disagreement() if "disagreement" in tensors else None
    if "disagreement" in tensors:
        load_state(disagreement, tensors["disagreement"])
    return FittedModel(
        classes=classes,
        pair=pair.eval(),
        encoder=None,
        calibration=Calibration(
            _positive(manifest, "temperature"),
            _positive(manifest, "widening"),
            tensors.get("spread", {}).get("width"),
            disagreement,
            tensors.get("spread", {}).get("lines"),
        ),
        parents=tuple(manifest["parents"]),
        feature_names=manifest["feature_names"],
        columns=dict(manifest["columns"]),
        schema=Schema.of(**manifest["schema"]),
        history=pd.DataFrame(manifest["history"]),
        out_of_fold=HeldOut(**_arrays(tensors["out_of_fold"])),
        known_rows=KnownRows(**_arrays(tensors["known_rows"])) if "known_rows" in tensors else None,
        sample=HeldOut(**_arrays(tensors["sample"])) if "sample" in tensors else None,
        consensus=Consensus(**_arrays(tensors["consensus"])) if "consensus" in tensors else None,
        raters=manifest["raters"],
        conformal=HeldOut(**_arrays(tensors["conformal"])) if "conformal" in tensors else None,
        **{name: cast(manifest[name]) for name, cast in SCALARS.items()},
    )


def _feature_map(names: list[str], tensors: dict[str, dict[str, Tensor]]) -> FeatureMap:
    blocks = {name: kind_of(name)(**tensors[name]) for name in names}
    wide = {name: blocks.pop(name) for name in names if blocks[name].is_wide}
    if span := tensors.get("span"):
        arrays = tuple(span[name].numpy() for name in ("values", "columns", "row_starts"))
        anchors = csr_array(arrays, shape=(len(wide["words"]), len(span["whitening"])))
        return FeatureMap(blocks, Span(wide, {"words": anchors}, span["whitening"]))
    factors = {name: tensors["pair"][f"feature_map.projection.{name}"] for name in wide}
    return FeatureMap(blocks, Projection(wide, factors) if wide else None)


def recorded_encoder(folder: Path, record: EncoderRecord, moved_to: Any, settings: Encoder) -> LoadedEncoder:
    settings = replace(
        settings,
        revision=record.revision,
        prompt=record.prompt,
        max_length=record.max_length,
        long_texts=record.long_texts,
    )
    reading = record.bare, record.lenient, record.probes
    if record.folder is not None:
        own = replace(settings, name=data_file(folder, record.folder))._load(
            *reading, is_private=record.name is None
        )
        return own if record.name else replace(own, name=None)
    try:
        return replace(settings, name=moved_to or str(record.name))._load(*reading)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error} If it has moved, pass its new place as encoder=.") from error


def _positive(manifest: dict[str, Any], name: str) -> float:
    require_positive(f"The model is damaged: its {name}", manifest[name])
    return float(manifest[name])


def _arrays(tensors: dict[str, Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy() if tensor.dim() else tensor.item() for name, tensor in tensors.items()}
