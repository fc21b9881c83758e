"""Writing an export's folder."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from .._features.graphs import ConversionError
from .._training.result import FittedModel
from .._utils.atomic import is_systems_own, replacing_folder
from .._version import __version__
from . import parts, predictor
from .head import head_graph
from .trial import require_same_answers

_MANIFEST, _FORMAT = "export.json", "pyro-corrbm export"
_FILES = ("predictor.py", "head.onnx", "encoder.onnx", "tokenizer.json", "words.npz", _MANIFEST)


def check_destination(path: str | os.PathLike[str]) -> None:
    """Refuse a path that holds anything but an export."""
    folder = Path(path).expanduser()
    if not folder.exists() or (folder.is_dir() and all(map(is_systems_own, folder.iterdir()))):
        return
    with suppress(OSError, ValueError, LookupError, TypeError):
        if json.loads(predictor.current(folder, _MANIFEST).read_bytes())["format"] == _FORMAT:
            return
    raise FileExistsError(f"{folder} exists and is not an export, so it is left alone.")


def write_export(path: str | os.PathLike[str], fitted: FittedModel) -> None:
    check_destination(path)
    if fitted.dropout_draws:
        raise ValueError("A DropoutClassifier cannot be exported, since its dropout runs only on PyTorch.")
    with replacing_folder(path, _FILES.__contains__, _replace_export) as staged:
        try:
            _stage(fitted, staged)
            require_same_answers(fitted, staged)
        except ConversionError as error:
            raise ValueError(f"This classifier cannot be exported, since {error}.") from error


def _replace_export(staged: Path, folder: Path) -> None:
    """The move of predictor.py commits it, since the predictor reads a file that is still pending there."""
    unused, pending = [name for name in _FILES if not (staged / name).exists()], folder / predictor.PENDING

    def move_in() -> None:
        for name in _FILES:
            if (pending / name).exists():
                (pending / name).replace(folder / name)
        shutil.rmtree(pending, ignore_errors=True)

    move_in()  # what a stopped run left
    staged.rename(pending)
    move_in()
    for name in unused:
        (folder / name).unlink(missing_ok=True)


def _stage(fitted: FittedModel, folder: Path) -> None:
    feature_map = fitted.pair.feature_map
    (folder / "head.onnx").write_bytes(head_graph(fitted))
    manifest = {
        "format": _FORMAT,
        "written_by": __version__,
        "classes": fitted.classes.tolist(),
        "dimension": feature_map.dimension,
        "reading": fitted.encoder and parts.write_encoder(fitted.encoder, folder),
        "words": feature_map.words and parts.write_words(feature_map.words, folder),
        "thresholds": parts.threshold_tables(fitted),
    }
    (folder / _MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
    shutil.copyfile(predictor.__file__, folder / "predictor.py")
