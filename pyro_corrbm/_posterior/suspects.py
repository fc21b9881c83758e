"""The probability that each training row's label is wrong."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from .. import _tuned, guides, priors
from .._core.minimising import minimise
from .._core.neighbours import likeness
from .._core.parts import Context
from .._data.class_info import ClassInfo
from .._data.set_targets import SetLabels
from .._data.targets import Labels
from .._features.blocks import Inputs
from .._model.spec import ModelSpec
from .._training.folds import ENOUGH_HELD_OUT, FOLDS, Fold, stratified_parts
from .._training.optimisation import at_mode
from .._training.result import WITHOUT_ROWS, FittedModel, KnownRows
from .._training.rows import Rows, Split
from .._training.search import Search
from .._utils.checks import require_few_classes
from .._utils.randomness import seeded
from ..likelihoods import Categorical, MultiLabel
from .suspect_sets import suspect_cells

_ENOUGH_TEXTS = 5000  # to set the few numbers of the noise
# Before any row is seen, labels are taken to be as if 1 in 20 had been wrong.
_RIGHT_ROWS, _WRONG_ROWS = 19.0, 1.0


def suspect_labels(fitted: FittedModel) -> pd.DataFrame:
    fitted.pair.spec.likelihood.require("suspect_labels")
    require_few_classes(len(fitted.classes), "suspect_labels")
    known = _known_rows(fitted)
    with seeded(fitted.seed):
        if fitted.consensus is not None:
            row, text, rater, label = fitted.consensus.votes
            proba, raters = fitted.consensus.proba[text].astype(float), np.array(fitted.raters, object)[rater]
            columns = {"row": row, "rater": raters, "label": fitted.classes[label]}
            wrong = 1 - proba[np.arange(len(row)), label]
            table = pd.DataFrame(columns).assign(
                suggested=fitted.classes[proba.argmax(1)], probability_wrong=wrong
            )
        elif known.sets is None:
            table = _suspect_rows(fitted, known)
        else:
            table = suspect_cells(fitted, known, *_held_out_logits(fitted, known), (_RIGHT_ROWS, _WRONG_ROWS))
    return table.sort_values("probability_wrong", ascending=False, kind="stable", ignore_index=True)


def _suspect_rows(fitted: FittedModel, known: KnownRows) -> pd.DataFrame:
    assert known.text_of_row is not None and known.strata is not None
    rows = np.flatnonzero(known.text_of_row >= 0)
    labels = pd.DataFrame({"row": rows, "text": known.text_of_row[rows], "node": known.strata[rows]})
    info = ClassInfo.of_fitted(fitted.classes, fitted.taxonomy, np.array(fitted.parents, dtype=object))
    members = torch.tensor(np.vstack([np.eye(len(fitted.classes), dtype=bool), info.members]))
    tally = labels.value_counts(["text", "node"], sort=False).reset_index()
    wrong, suggested = _judged(fitted, known, tally, members)
    found = labels.merge(tally.assign(wrong=wrong.numpy(), suggested=suggested.numpy()), how="left")
    return pd.DataFrame(
        {
            "row": found["row"],
            "label": pd.Series(info.nodes).to_numpy()[found["node"]],
            "suggested": fitted.classes[found["suggested"]],
            "probability_wrong": found["wrong"],
        }
    )


def _known_rows(fitted: FittedModel) -> KnownRows:
    if not fitted.n_rows:
        raise ValueError("No text is labelled yet, so there are no labels to check.")
    if fitted.is_fine_tuned:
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
    logits = _cross_fitted(fitted, known, further)
    proba = torch.tensor(fitted.out_of_fold.proba)
    logits[scored] = (
        proba.float().clamp(min=1e-30).log() if known.sets is None else proba.logit(1e-15)
    ).float()
    return logits, torch.tensor(further).long()


def _cross_fitted(fitted: FittedModel, known: KnownRows, wanted: np.ndarray) -> Tensor:
    """``[text, class]``, for the texts in the mask ``wanted``, by a normal prior's modes.

    The logits are 0 for other texts, and for a text that is the only one of its class. The heads read the
    embedding alone, since the words' basis was built with the labels.
    """
    logits, classed = torch.zeros(len(known.labels), len(fitted.classes)), np.flatnonzero(known.labels >= 0)
    if known.sets is None:
        wanted = wanted & ((known.labels < 0) | (np.bincount(known.labels + 1)[known.labels + 1] > 1))
    parts = stratified_parts(known.labels + 1, FOLDS, fitted.seed, only_ones=True)
    folds = [Fold(np.setdiff1d(classed, part), part[wanted[part]]) for part in parts]
    folds = [fold for fold in folds if len(fold.held_out) and len(np.unique(known.labels[fold.training])) > 1]
    if not folds:
        return logits
    if known.directions is None:
        raise ValueError(
            f"The fit did not hold out every row, and the others cannot be checked. {WITHOUT_ROWS}"
        )
    vectors = fitted.pair.feature_map.embedding_directions(torch.tensor(known.directions).float())
    labels, likelihood = Labels(torch.tensor(known.labels).clamp(min=0), len(fitted.classes)), Categorical()
    if known.sets is not None:
        labels, likelihood = SetLabels.of(known.sets[known.labels]), MultiLabel()  # type: ignore[assignment]
    rows = Rows(Inputs(vectors), labels, tuple(fitted.classes.tolist()))
    scored = [Fold(fold.training, np.setdiff1d(classed, fold.training)) for fold in folds]
    scored = [fold for fold in scored if len(fold.held_out)]
    enough = np.searchsorted(np.cumsum([len(fold.held_out) for fold in scored]), ENOUGH_HELD_OUT) + 1
    spec = (
        Search(rows, scored[:enough])
        .choose(ModelSpec(priors.Independent(), guides.Structured(), "auto", likelihood=likelihood))
        .spec
    )
    for fold in folds:
        split = Split.by(fold, rows, {})
        logits[fold.held_out] = at_mode(spec, split.training).mode(split.features).location
    return logits


class LabelNoise(nn.Module):
    """A text's class follows its held-out logits, and its label follows the class through a mixture.

    The mixture's parts are the class itself, any other class, a class with a close centroid, and one close
    in the taxonomy. Each source of logits has its own temperature.
    """

    parts: Tensor

    def __init__(self, context: Context, members: Tensor, sources: int) -> None:
        """``members``, bool ``[node, class]``, says which classes each label stands for."""
        super().__init__()
        same = torch.eye(context.n_classes)
        related = [torch.ones_like(same), context.centroids @ context.centroids.T, context.taxonomy]
        slips = [(likeness(part.clone()) + 1e-6) * (1 - same) for part in related if part is not None]
        parts = torch.stack([same, *(slip / slip.sum(1, keepdim=True) for slip in slips)])
        self.register_buffer("parts", parts @ members.T.float())
        self.prior_rows = torch.tensor([_RIGHT_ROWS, *[_WRONG_ROWS / len(slips)] * len(slips)])
        self.log_shares = nn.Parameter(self.prior_rows.log())
        self.log_temperatures = nn.Parameter(torch.zeros(sources))

    def log_classes(self, logits: Tensor, source: Tensor) -> Tensor:
        return (logits / self.log_temperatures.exp()[source, None]).log_softmax(1)

    def log_labels(self) -> Tensor:
        """``[node, class]``: the log-probability that a text of the class is given the label."""
        return torch.tensordot(self.log_shares.softmax(0), self.parts, 1).T.log()

    def fit(self, logits: Tensor, source: Tensor, nodes: Tensor) -> None:
        """To the mode, given one label for each row of logits."""

        def loss() -> Tensor:
            joint = self.log_classes(logits, source) + self.log_labels()[nodes]
            prior = self.prior_rows @ self.log_shares.log_softmax(0)
            prior = prior - (self.log_temperatures / _tuned.LOG_SCALE_SD).square().sum() / 2
            return -(joint.logsumexp(1).sum() + prior) / (1 + len(nodes))

        minimise(loss, self.parameters(), 50)
