"""What was fitted, in words."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._core.parts import Part
from .._features.blocks import Column
from .._training.result import FittedModel
from ..guides._weights import Point


def fit_facts(fitted: FittedModel) -> dict[str, str]:
    spec, sizes = fitted.pair.spec, np.round(fitted.pair.context.counts.numpy())
    distinct = fitted.n_rows if fitted.known_rows is None else len(fitted.known_rows.rows)
    texts = "" if distinct == fitted.n_rows else f", with {distinct:,} different texts"
    spread = f"{sizes.min():,.0f}" + (f" to {sizes.max():,.0f}" if sizes.max() > sizes.min() else "")
    facts = {
        "Encoder": _encoder(fitted),
        "Training rows": f"{fitted.n_rows:,}{texts}",
        "Classes": f"{len(fitted.classes):,}, with {spread} training texts each",
        "Training texts cut short": f"{fitted.n_truncated:,}",
    }
    titles = {Column.name(at): f"Column {name!r}" for at, name in enumerate(fitted.schema.columns)}
    for name, weight in spec.block_weights.items():
        facts[titles.get(name, name.capitalize())] = (
            f"read, with a weight of {weight:g}" if weight else "not read"
        )
    if fitted.consensus is not None:
        checked = fitted.consensus.checked.sum()
        facts["Raters"] = f"{len(fitted.raters):,}, with trusted labels for {checked:,} texts"
    if spec.pool_weight:
        facts["Unlabelled texts"] = f"used, with a weight of {spec.pool_weight:g}"
    if not isinstance(spec.guide, Point):
        facts |= {
            "Likelihood": describe(spec.likelihood),
            "Prior": describe(spec.prior),
            "Guide": f"{describe(spec.guide)}, with ψ = {fitted.pair.psi:.3g}",
        }
    source = "random training texts" if fitted.sample else "training texts"
    source = "separate labelled texts" if fitted.conformal else f"{source}, each held out in turn"
    return facts | {
        "Temperature": f"{fitted.calibration.temperature:.3g}",
        **({} if fitted.threshold is None else {"Threshold for a label": f"{fitted.threshold:.3g}"}),
        "Conformal threshold": f"from {len(fitted.held_out.rows):,} {source}",
    }


def _encoder(fitted: FittedModel) -> str:
    if (encoder := fitted.encoder) is None:
        return "none; it was fitted on vectors"
    name = encoder.name or "a fine-tuned copy"
    name = Path(name).name if Path(name).is_absolute() else name  # a page that is passed on shows no paths
    revision = (
        f" at revision {encoder.reader.revision[:7]}" if encoder.name and encoder.reader.revision else ""
    )
    return f"{name}{revision}, in {encoder.runtime.precision}, reading up to {encoder.token_limit:,} tokens"


def describe(value: Any) -> str:
    """On one line, with a specification's defaults spelled out and a matrix left out."""
    if isinstance(value, Part):
        options = ", ".join(
            f"{name}={describe(option)}" for name, option in value.get_params(deep=False).items()
        )
        return f"{type(value).__name__}({options})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, float):
        return repr(float(f"{value:.4g}"))
    return f"<{len(value)}×{len(value)} matrix>" if isinstance(value, pd.DataFrame) else repr(value)
