"""The probability that each training row's label is wrong."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._data.class_info import ClassInfo
from .._model.label_noise import LabelNoise
from .._training.cross_fitting import cross_fitted
from .._training.result import FittedModel, KnownRows
from .._utils.randomness import seeded

_ENOUGH_TEXTS = 5000  # to set the few numbers of the noise


def suspect_labels(fitted: FittedModel) -> pd.DataFrame:
    known = _known_rows(fitted)
    assert known.text_of_row is not None and known.strata is not None
    rows = np.flatnonzero(known.text_of_row >= 0)
    labels = pd.DataFrame({"row": rows, "text": known.text_of_row[rows], "node": known.strata[rows]})
    info = ClassInfo.of_fitted(fitted.classes, fitted.taxonomy, np.array(fitted.parents, dtype=object))
    members = torch.tensor(np.vstack([np.eye(len(fitted.classes), dtype=bool), info.members]))
    tally = labels.value_counts(["text", "node"], sort=False).reset_index()
    with seeded(fitted.seed):
        wrong, suggested = _judged(fitted, known, tally, members)
    found = labels.merge(tally.assign(wrong=wrong.numpy(), suggested=suggested.numpy()), how="left")
    table = pd.DataFrame(
        {
            "row": found["row"],
            "label": pd.Series(info.nodes).to_numpy()[found["node"]],
            "suggested": fitted.classes[found["suggested"]],
            "probability_wrong": found["wrong"],
        }
    )
    return table.sort_values("probability_wrong", ascending=False, kind="stable", ignore_index=True)


def _known_rows(fitted: FittedModel) -> KnownRows:
    if not fitted.n_rows:
        raise ValueError("No text is labelled yet, so there are no labels to check.")
    if fitted.encoder is not None and fitted.encoder.name is None:
        raise ValueError(
            "A fine-tuned encoder has learned its training labels, the wrong ones too, so it cannot check "
            "them. Call suspect_labels on a classifier fitted to the same rows without finetune."
        )
    if fitted.known_rows is None or fitted.known_rows.text_of_row is None:
        raise ValueError("An earlier release saved this model without each row's label. Fit it again.")
    return fitted.known_rows


def _judged(
    fitted: FittedModel, known: KnownRows, tally: pd.DataFrame, members: Tensor
) -> tuple[Tensor, Tensor]:
    """For each label of each text: the probability that it is wrong, and the likeliest class without it."""
    logits, source = _held_out_logits(fitted, known)
    texts, nodes = (torch.tensor(tally[name].to_numpy()) for name in ("text", "node"))
    noise = LabelNoise(fitted.pair.context, members, sources=2)
    order = torch.randperm(len(tally))
    some = order[logits.any(1)[texts[order]]][:_ENOUGH_TEXTS]
    noise.fit(logits[texts[some]], source[texts[some]], nodes[some])
    noise.requires_grad_(False)

    # Copies of a row are one opinion, so only the ratios of a text's counts are evidence.
    opinions = tally["count"] / tally.groupby("text")["count"].transform("min")
    evidence = noise.log_labels()[nodes]
    weighted = torch.tensor(opinions.to_numpy(np.float32))[:, None] * evidence
    joint = noise.log_classes(logits, source).index_add(0, texts, weighted)[texts]
    wrong = (joint.softmax(1) * ~members[nodes]).sum(1).clamp(max=1)
    return wrong.double(), (joint - evidence + 1e-3 * members[nodes]).argmax(1)  # the label wins a tie


def _held_out_logits(fitted: FittedModel, known: KnownRows) -> tuple[Tensor, Tensor]:
    """``[text, class]``, and whether each text's come from further folds than the fit's own."""
    assert known.text_of_row is not None
    scored, further = known.text_of_row[fitted.out_of_fold.rows], np.ones(len(known.rows), dtype=bool)
    further[scored] = False
    logits = cross_fitted(fitted, known, further)
    logits[scored] = torch.tensor(fitted.out_of_fold.proba).float().clamp(min=1e-30).log()
    return logits, torch.tensor(further).long()
