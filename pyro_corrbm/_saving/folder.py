"""The saved folder: model.json, which names a safetensors file and perhaps an encoder.

Data files are named by their content and never changed, so replacing model.json commits a save.
"""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from safetensors.torch import load as load_tensors
from safetensors.torch import save as dump_tensors
from sklearn.base import BaseEstimator
from torch import Tensor

from .._features.encoder import LoadedEncoder
from .._features.pretrained import load_network, read_back, save_network
from .._features.projection import Projection, Span, sparse_arrays
from .._features.revisions import folder_revision
from .._migration import FORMAT_VERSION
from .._training.result import FittedModel
from .._utils.atomic import is_systems_own, replacing_folder
from .._utils.options_json import to_json
from .._version import __version__
from .manifest import FORMAT, MANIFEST, read_manifest

SCALARS: dict[str, Any] = {"dropout_draws": int, "seed": int, "n_truncated": int, "n_rows": int}
_RECIPE = ("prior", "guide", "likelihood", "psi", "rounds", "block_weights", "pool_weight")
_DATA_FILE = re.compile(r"tensors-[0-9a-f]{16}\.safetensors|encoder-[0-9a-f]{16}")


class EncoderRecord(NamedTuple):
    """What decides the embeddings. A copy in the model has a ``folder``, and if fine-tuned no ``name``."""

    revision: str | None
    prompt: str
    max_length: int
    name: str | None = None
    folder: str | None = None
    long_texts: Literal["chunk", "truncate"] = "chunk"
    bare: bool = False  # this and the next are as in Source
    lenient: bool = False
    runtime: Literal["torch"] | None = None  # if it must be another than the classifier's option says
    probes: list[list[float]] | None = None  # the vectors of some fixed texts, which loading must give again


def check_destination(path: str | os.PathLike[str]) -> None:
    """Refuse a path that holds anything but a saved model."""
    folder = Path(path).expanduser()
    if not folder.exists() or (folder.is_dir() and not any(map(_is_users_own, folder.iterdir()))):
        return
    try:
        read_manifest(folder)
    except (OSError, ValueError) as error:
        raise FileExistsError(f"{folder} exists and is not a saved model, so it is left alone.") from error


def _is_models_own(name: str) -> bool:
    return name == MANIFEST or bool(_DATA_FILE.fullmatch(name))


def _is_users_own(file: Path) -> bool:
    return not (is_systems_own(file) or _DATA_FILE.fullmatch(file.name))


def write_model(
    path: str | os.PathLike[str], classifier: BaseEstimator, fitted: FittedModel, with_encoder: bool
) -> None:
    check_destination(path)
    with replacing_folder(path, _is_models_own, _replace_model) as staged:
        spec, options = fitted.pair.spec, classifier.get_params(deep=False)
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "written_by": __version__,
            "classifier": type(classifier).__name__,
            "classes": fitted.classes.tolist(),
            "parents": list(fitted.parents),
            "encoder": fitted.encoder and _stage_encoder(fitted.encoder, staged, with_encoder),
            "tensors": _stage_tensors(fitted, staged),
            **{name: cast(getattr(fitted, name)) for name, cast in SCALARS.items()},
            "temperature": fitted.calibration.temperature,
            "threshold": fitted.threshold,  # for model_info; loading takes it from the tensors
            "raters": to_json(fitted.raters),
            "widening": fitted.calibration.widening,
            "feature_names": fitted.feature_names,
            "columns": fitted.columns,
            "holds_rows": fitted.pair.feature_map.holds_rows,
            "schema": vars(fitted.schema),
            "recipe": {name: to_json(getattr(spec, name)) for name in _RECIPE},
            "options": {name: to_json(value) for name, value in options.items()},
            "history": fitted.history.astype(object).where(fitted.history.notna(), None).to_dict("list"),
        }
        (staged / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def _stage_tensors(fitted: FittedModel, staged: Path) -> str:
    spread = fitted.calibration
    groups = {
        **{name: vars(block) for name, block in fitted.pair.feature_map.blocks.items()},
        "span": _span_tensors(fitted.pair.feature_map.projection),
        "pair": fitted.pair.state_dict(),
        "context": {
            name: value for name, value in vars(fitted.pair.context).items() if torch.is_tensor(value)
        },
        "known_rows": vars(fitted.known_rows) if fitted.known_rows else {},
        "spread": {"width": spread.width, "lines": spread.lines},
        "disagreement": {} if spread.disagreement is None else spread.disagreement.state_dict(),
        "out_of_fold": vars(fitted.out_of_fold),
        "sample": vars(fitted.sample) if fitted.sample else {},
        "consensus": vars(fitted.consensus) if fitted.consensus else {},
        "conformal": vars(fitted.conformal) if fitted.conformal else {},
    }
    data = dump_tensors(
        {
            f"{group}/{name}": torch.asarray(value, copy=True).contiguous()
            for group, values in groups.items()
            for name, value in values.items()
            if value is not None
        }
    )
    name = f"tensors-{_digest(data)}.safetensors"
    (staged / name).write_bytes(data)
    return name


def _span_tensors(projection: Projection | None) -> dict[str, Any]:
    """The words' anchors of an older model. Any other projection is among the pair's buffers."""
    if not isinstance(projection, Span):
        return {}
    return sparse_arrays(projection.factor("words")) | {"whitening": projection.whitening}


def _stage_encoder(encoder: LoadedEncoder, staged: Path, with_encoder: bool) -> dict[str, Any]:
    reader, copy = encoder.reader, staged / "encoder"
    record = EncoderRecord(
        reader.revision,
        reader.prompt,
        reader.max_length,
        encoder.name,
        bare=reader.source.bare,
        long_texts=encoder.long_texts,
        lenient=reader.source.lenient,
        probes=reader.probes.tolist(),
    )
    in_a_model = _DATA_FILE.fullmatch(Path(record.name or "").name)  # which may move, or be saved over
    if record.name is None or (in_a_model and not Path(record.name).is_dir()):
        save_network(encoder.network, copy)
    elif in_a_model:
        _copy_contents(Path(record.name), copy)
    elif with_encoder:  # loaded again, since the weights in use may be rounded to bfloat16
        save_network(load_network(reader.source._replace(revision=record.revision), "cpu", "float32"), copy)
    else:
        return record._asdict()
    revision, probes = read_back(copy, encoder.network)
    folder = copy.rename(f"{copy}-{revision[:16]}").name
    return record._replace(revision=revision, folder=folder, probes=probes)._asdict()


def _copy_contents(source: Path, target: Path) -> None:
    """Without the source's rights, as it may be read-only."""
    target.mkdir()
    for path in source.iterdir():
        (_copy_contents if path.is_dir() else shutil.copyfile)(path, target / path.name)


def _replace_model(staged: Path, folder: Path) -> None:
    data = {file.name for file in staged.iterdir()} - {MANIFEST}
    for name in data:
        if (folder / name).is_dir():
            if folder_revision(folder / name) == folder_revision(staged / name):
                continue
            shutil.rmtree(folder / name)  # damaged, since its name is its hash
        (staged / name).replace(folder / name)
    (staged / MANIFEST).replace(folder / MANIFEST)
    for file in folder.iterdir():
        if _DATA_FILE.fullmatch(file.name) and file.name not in data:
            file.unlink() if file.is_file() else shutil.rmtree(file, ignore_errors=True)


def read_model(folder: Path) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]]:
    """The manifest, and the tensors by group and name."""
    manifest = read_manifest(folder)
    if not isinstance(manifest.get("format_version"), int):
        raise ValueError(f"{folder / MANIFEST} is damaged: it has no format version.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"The model in {folder} has format version {manifest['format_version']}, which is newer than "
            f"this release reads ({FORMAT_VERSION}). Upgrade pyro-corrbm."
        )
    file = data_file(folder, str(manifest.get("tensors")))
    data = file.read_bytes()
    if _digest(data) not in file.name:
        raise ValueError(f"{file} is truncated or damaged: its checksum is wrong.")
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in load_tensors(data).items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = tensor
    return manifest, groups


def data_file(folder: Path, name: str) -> Path:
    if not _DATA_FILE.fullmatch(name) or not (folder / name).exists():
        raise ValueError(f"The model in {folder} is incomplete: {name!r} is missing.")
    return folder / name


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
