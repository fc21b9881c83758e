"""Writing an export's folder, which is kept only once its predictor has given the classifier's answers."""

import inspect
import json
import os
import re
import shutil
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from .._core import runs
from .._features import portable
from .._features.encoder import LoadedEncoder
from .._features.graphs import ConversionError
from .._features.network import PROBES, TOLERANCES, agree
from .._posterior import abstention
from .._training.result import FittedModel
from .._utils import records
from .._utils.atomic import is_systems_own, replacing_folder
from .._utils.matrices import row_norms
from .._utils.randomness import generator
from .._version import __version__
from . import parts
from .predictor import FILES, PENDING, Predictor, current

_MANIFEST, _FORMAT = "export.json", "pyro-corrbm export"
# An earlier release wrote words.npz, which must not outlive its export.
_FILES = (*FILES, "words.npz")


def check_destination(path: str | os.PathLike[str]) -> None:
    """Refuse a path that holds anything but an export."""
    folder = Path(path).expanduser()
    if not folder.exists() or (folder.is_dir() and all(map(is_systems_own, folder.iterdir()))):
        return
    with suppress(OSError, ValueError, LookupError, TypeError):
        if json.loads(current(folder, _MANIFEST).read_bytes())["format"] == _FORMAT:
            return
    raise FileExistsError(f"{folder} exists and is not an export, so it is left alone.")


def write_export(path: str | os.PathLike[str], fitted: FittedModel) -> None:
    check_destination(path)
    if fitted.dropout_draws:
        raise ValueError("A DropoutClassifier cannot be exported, since its dropout runs only on PyTorch.")
    fitted.warn_if_it_holds_rows()
    with replacing_folder(path, _FILES.__contains__, _replace_export) as staged:
        try:
            _stage(fitted, staged)
            with warnings.catch_warnings(action="ignore"):  # of truncation
                _require_same_answers(fitted, staged)
        except ConversionError as error:
            raise ValueError(f"This classifier cannot be exported, since {error}.") from error


def _replace_export(staged: Path, folder: Path) -> None:
    """The move of predictor.py commits it, since the predictor reads a file that is still pending there."""
    unused, pending = [name for name in _FILES if not (staged / name).exists()], folder / PENDING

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
    readers = parts.write_blocks(feature_map, folder)
    (folder / "head.onnx").write_bytes(parts.head_graph(fitted, readers))
    manifest = {
        "format": _FORMAT,
        "written_by": __version__,
        "classes": fitted.classes.tolist(),
        "threshold": fitted.threshold,
        "is_ordered": fitted.pair.spec.likelihood.is_ordered,
        "dimension": feature_map.dimension,
        "reading": fitted.encoder and parts.write_encoder(fitted.encoder, folder),
        "schema": vars(fitted.schema),
        "blocks": readers,
        "thresholds": parts.threshold_tables(fitted),
    }
    (folder / _MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
    # The predictor is one file, so each module that it shares with the package replaces its import.
    script = Path(__file__).with_name("predictor.py").read_text(encoding="utf-8")
    for module in (runs, portable, abstention, records):
        shared = inspect.getsource(module).split("import annotations\n")[1]
        statement = re.search(
            rf"from \.{module.__name__.removeprefix('pyro_corrbm')} import (\([^)]*\)|.*)", script
        )
        script = script.replace(statement[0], shared)  # type: ignore[index]
    (folder / "predictor.py").write_text(script, encoding="utf-8")


def _require_same_answers(fitted: FittedModel, folder: Path) -> None:
    """The encoder is tried on the probes, and the head on the predictor's own vectors."""
    feature_map, schema = fitted.pair.feature_map, fitted.schema
    try:
        predictor = Predictor(folder)
        if fitted.encoder is None:
            # Near the training rows, since a unit of each feature is 1 / gain of each dimension.
            size, gain = feature_map.dimension, row_norms(feature_map.axes)[0]
            noise = torch.randn(4, size, generator=generator(0)).float()
            vectors = feature_map.centre[:size] + noise / size**0.5 / gain
            inputs, features = list(vectors.numpy()), feature_map(vectors)
        else:
            inputs = [*PROBES, " Spaces Around\n", "word " * fitted.encoder.network.max_length]
            _require_same_encoder(fitted.encoder, predictor, inputs)
            vectors = torch.from_numpy(np.stack(list(map(predictor._encoder, inputs))))
            if schema.columns:
                inputs = [
                    dict.fromkeys(schema.columns, cell) | dict.fromkeys(schema.text) | {schema.text[0]: text}
                    for cell, text in enumerate(inputs)
                ]
            features = feature_map(vectors, schema.texts_of(inputs))
        found = predictor._scores(inputs)
    except ConversionError:
        raise
    except Exception as error:  # the runtime's errors have no common base
        raise ConversionError(f"its graphs do not run: {error!r:.300}") from error
    expected = fitted.logit_posterior(features).mean(), fitted.pair.novelty_of(features)
    if not all(np.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in zip(found, expected, strict=True)):
        raise ConversionError(
            f"the graph of its guide, {type(fitted.pair.spec.guide).__name__}, gives other answers"
        )


def _require_same_encoder(encoder: LoadedEncoder, predictor: Predictor, texts: list[str]) -> None:
    for text in texts:
        expected = encoder.network.tokenize([text])
        own = predictor._encoder.tokens(text)[0]
        if any(own[name].tolist() != expected[name].tolist() for name in own if name in expected):
            raise ConversionError("its encoder prepares a text in ways that tokenizer.json does not hold")
    found = np.vstack([predictor._encoder.session(predictor._encoder.tokens(text)[0])[0] for text in PROBES])
    tolerance = TOLERANCES["int8"] if encoder.runtime.precision == "int8" else encoder.network.copy_tolerance
    if not agree(found, encoder.network.probes, tolerance):
        raise ConversionError("its encoder's graph gives other vectors than the classifier does")
