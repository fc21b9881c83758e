"""``corrbm export``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from . import options as shared
from .console import note


def export(
    model: shared.Model,
    out: Annotated[Path, Option(metavar="FOLDER", help="A folder that is new, empty or an earlier export.")],
    encoder: shared.MovedEncoder = None,
    int8: Annotated[
        bool, Option("--int8", help="Write a smaller and quicker encoder, which changes a few labels.")
    ] = False,
    quiet: shared.Quiet = False,
) -> None:
    """Write a model as ONNX, with a predictor that needs no PyTorch."""
    from .._estimators.loading import load
    from .._export.folder import check_destination
    from .outputs import require_writable

    check_destination(out)
    require_writable(out)
    classifier = load(model, encoder=encoder, device="cpu", precision="int8" if int8 else None)
    classifier.set_params(progress=not quiet).export(out)
    note(f"Wrote {out}. Its predictor.py needs only onnxruntime, tokenizers and NumPy.")
