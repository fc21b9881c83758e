"""Writing an export's folder."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from .._features.runtimes.tracing import ConversionError
from .._training.result import FittedModel
from .._utils.atomic import is_systems_own, naming_failures, scratch_folder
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
        if json.loads((folder / _MANIFEST).read_bytes())["format"] == _FORMAT:
            return
    raise FileExistsError(f"{folder} exists and is not an export, so it is left alone.")


def write_export(path: str | os.PathLike[str], fitted: FittedModel) -> None:
    folder = Path(path).expanduser().resolve()
    check_destination(folder)
    if fitted.dropout_draws:
        raise ValueError("A DropoutClassifier cannot be exported, since its dropout runs only on PyTorch.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    beside = folder if folder.exists() else folder.parent
    with naming_failures(path), scratch_folder(beside, ".corrbm-exporting-") as scratch:
        try:
            _stage(fitted, scratch)
            require_same_answers(fitted, scratch)
        except ConversionError as error:
            raise ValueError(f"This classifier cannot be exported, since {error}.") from error
        folder.mkdir(exist_ok=True)
        # Without a manifest nothing runs, so a kill cannot leave two models' files working together.
        for name in reversed(_FILES):
            (folder / name).unlink(missing_ok=True)
        for name in _FILES:
            if (scratch / name).exists():
                (scratch / name).replace(folder / name)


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
