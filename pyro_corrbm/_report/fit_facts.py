"""What was fitted, in words."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from .._estimators.belief import describe
from .._estimators.text_classifier import TextClassifier
from ..guides._point import Point


def fit_facts(classifier: TextClassifier) -> dict[str, str]:
    fitted = classifier._fitted
    spec, sizes = fitted.pair.spec, np.round(fitted.pair.context.counts.numpy())
    distinct = fitted.n_rows if fitted.known_rows is None else len(fitted.known_rows.rows)
    texts = "" if distinct == fitted.n_rows else f", with {distinct:,} different texts"
    spread = f"{sizes.min():,.0f}" + (f" to {sizes.max():,.0f}" if sizes.max() > sizes.min() else "")
    facts = {
        "Classifier": type(classifier).__name__,
        "Encoder": _encoder(classifier),
        "Training rows": f"{fitted.n_rows:,}{texts}",
        "Classes": f"{len(fitted.classes):,}, with {spread} training texts each",
        "Training texts cut short": f"{fitted.n_truncated:,}",
        "Words": f"read, with a weight of {spec.word_weight:g}" if spec.word_weight else "not read",
    }
    if spec.pool_weight:
        facts["Unlabelled texts"] = f"used, with a weight of {spec.pool_weight:g}"
    if not isinstance(spec.guide, Point):
        facts |= {
            "Prior": describe(spec.prior),
            "Guide": f"{describe(spec.guide)}, with ψ = {fitted.pair.psi:.3g}",
        }
    source = (
        "training texts, each held out in turn" if fitted.conformal is None else "separate labelled texts"
    )
    return facts | {
        "Temperature": f"{fitted.calibration.temperature:.3g}",
        "Conformal threshold": f"from {len(fitted.held_out.rows):,} {source}",
    }


def _encoder(classifier: TextClassifier) -> str:
    if (encoder := classifier._fitted.encoder) is None:
        return "none; it was fitted on vectors"
    name = encoder.name or "a fine-tuned copy"
    name = Path(name).name if Path(name).is_absolute() else name  # a page that is passed on shows no paths
    revision = (
        f" at revision {encoder.network.revision[:7]}" if encoder.name and encoder.network.revision else ""
    )
    return f"{name}{revision}, in {encoder.runtime.precision}, reading up to {encoder.token_limit:,} tokens"
