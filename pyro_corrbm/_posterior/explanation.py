"""Why a text got its class: the words that it would miss most, and the training rows most like it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .._data.label_sets import names_in
from .._data.schema import Entry, reworded
from .._features.blocks import Column, Inputs
from .._features.feature_map import unit
from .._features.portable import MOST_CHARACTERS
from .._features.terms import word_spans
from .._training.result import WITHOUT_ROWS, FittedModel
from .._utils.messages import progress_bar, warn
from .highlighting import Explanation
from .posterior import Posterior

# Each word that is tried costs an encoding of its windows, so a long text tries only the likeliest.
_CANDIDATES = 24
_SIMILARITIES_AT_ONCE = 2**24


def explanation(
    fitted: FittedModel,
    posterior: Posterior,
    words: int,
    neighbours: int,
    progress: bool,
    against: np.ndarray | None = None,
) -> Explanation:
    """``against`` holds a rival for each text, or with several labels a text, the one to explain."""
    rows, ranked = np.arange(len(posterior)), np.argsort(-posterior.mean, axis=1, kind="stable")
    if fitted.threshold is None:
        rivals = ranked[:, :2] if against is None else np.column_stack([ranked[:, 0], against])
    else:
        sizes = (posterior.mean >= fitted.threshold).sum(1, keepdims=True).clip(min=1)
        rows, ranks = np.nonzero(np.arange(ranked.shape[1]) < (sizes if against is None else sizes > 0))
        rivals = (ranked[rows, ranks] if against is None else against)[:, None]
    table = posterior._identify(rows).assign(
        label=fitted.classes[rivals[:, 0]], probability=posterior.mean[rows, rivals[:, 0]]
    )
    if fitted.threshold is None:
        table["runner_up"] = fitted.classes[rivals[:, 1]]
    posterior = posterior[rows]
    table["margin"] = _margins(fitted, posterior._features, rivals)
    if posterior.texts is not None and words:
        found = []
        with progress_bar(progress, "Explaining", len(posterior)) as bar:
            for text, own in zip(posterior.texts, rivals, strict=True):
                found.append(_telling_words(fitted, reworded(text, text[:MOST_CHARACTERS]), own, words))
                bar.update()
        table["words"], table["effects"] = [list(own) for own in found], [list(own.values()) for own in found]
    if neighbours:
        table = table.assign(**_nearest(fitted, posterior._features, neighbours))
    return Explanation(table)


@torch.no_grad()
def _margins(fitted: FittedModel, features: Tensor, rivals: np.ndarray) -> np.ndarray:
    """A label without a rival stands against its own absence."""
    if rivals.shape[1] == 1:
        logits = fitted.pair.spec.likelihood.link.inverse(fitted.logit_posterior(features).mean()).numpy()
        return np.take_along_axis(logits, rivals, 1)[:, 0]
    logits = fitted.pair.guide.head(features).numpy() / fitted.calibration.temperature
    return -np.diff(np.take_along_axis(logits, rivals, 1))[:, 0]


def _telling_words(fitted: FittedModel, text: str, rivals: np.ndarray, count: int) -> dict[str, float]:
    """The words and cells whose removal lowers the margin most, and by how much."""
    assert fitted.encoder is not None
    encoder = replace(fitted.encoder, cache=None)  # nobody will ask for these vectors again
    feature_map, windows = fitted.pair.feature_map, encoder.windows([text])
    # The windows keep their ends, or a removal would also move other words into and out of them.
    pieces = [(piece, word_spans(piece)) for piece in map(encoder.reader.read_part, windows.texts)]
    spans = word_spans(text)
    spelled = {word: text[slice(*own[0])] for word, own in spans.items()}

    def margins(vectors: Tensor, texts: list[str]) -> np.ndarray:
        return _margins(fitted, feature_map(vectors, [reworded(text, own) for own in texts]), rivals[None])

    read = [block.words_read(text, [piece for piece, _ in pieces]) for block in feature_map.blocks.values()]
    tried = [word for word in spans if any(word in own for own in read)]
    if len(tried) > (most := max(_CANDIDATES, count)):
        alone = [spelled[word] for word in tried]
        tried = [tried[i] for i in np.argsort(-margins(encoder.encode(alone)[0], alone))[:most]]
    removed = ["", *tried]
    shortened = [_without(piece, own.get(word, [])) for word in removed for piece, own in pieces]
    encoded = encoder.encode(shortened)[0].split(len(pieces))
    vectors = torch.cat([windows.pooled(own, encoder.dimension) for own in encoded])
    after = margins(vectors, [_without(text, spans.get(word, [])) for word in removed])
    effects = dict(zip(map(spelled.__getitem__, tried), (after[0] - after[1:]).tolist(), strict=True))
    effects |= _effects_of_cells(fitted, Inputs.of(vectors[:1], encoder.dimension, [text]), rivals)
    return {
        name: effects[name]
        for name in sorted(effects, key=lambda name: -effects[name])[:count]
        if effects[name] > 0
    }


def _effects_of_cells(fitted: FittedModel, inputs: Inputs, rivals: np.ndarray) -> dict[str, float]:
    """A cell is removed by giving its column the training rows' mean."""
    if not (inputs.texts and isinstance(entry := inputs.texts[0], Entry)):
        return {}
    feature_map = fitted.pair.feature_map
    parts, names = feature_map.parts(inputs), [None, *map(Column.name, range(len(entry.cells)))]
    features = [feature_map.project({name: parts[name] for name in parts if name != own}) for own in names]
    whole, *without = _margins(fitted, torch.cat(features), rivals[None]).tolist()
    cells = (
        f"{name}={cell or '(missing)'}" for name, cell in zip(fitted.schema.columns, entry.cells, strict=True)
    )
    return {
        cell: whole - margin
        for cell, margin in zip(cells, without, strict=True)
        if not np.isclose(whole, margin)
    }


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    rest = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return rest if rest.strip() else "."  # some encoders need a token


def _nearest(fitted: FittedModel, features: Tensor, count: int) -> dict[str, list[list[object]]]:
    if (known := fitted.known_rows) is None or known.directions is None:
        warn(f"The nearest rows are left out. {WITHOUT_ROWS}")
        return {}
    directions = torch.from_numpy(known.directions).float()
    parts = unit(features).split(max(1, _SIMILARITIES_AT_ONCE // max(1, len(directions))))
    tops = [(part @ directions.T).topk(min(count, len(directions))) for part in parts]
    similarities, nearest = (torch.cat(values).numpy() for values in zip(*tops, strict=True))
    names = fitted.classes.tolist() if known.sets is None else names_in(known.sets == 1, fitted.classes)
    labels = np.fromiter([*names, None], dtype=object)
    return {
        "nearest_rows": known.rows[nearest].tolist(),
        "nearest_labels": labels[known.labels[nearest]].tolist(),
        "similarities": similarities.astype(float).round(3).clip(-1, 1).tolist(),
    }
