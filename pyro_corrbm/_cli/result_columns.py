"""The columns that ``corrbm predict`` adds to the user's rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._tables import Chunk, name_rows
from .._utils.messages import progress_bar
from .truncation import collecting_truncated, warn_of_truncated

if TYPE_CHECKING:
    from .._estimators.text_classifier import TextClassifier
    from .._posterior.posterior import Posterior

_DECIMALS, _WORDS = 6, 5
# Predicted in place of an empty text and then blanked, so that every chunk has the same columns.
_STAND_IN = "empty"
# Types that can hold a gap, by NumPy's kind.
_NULLABLE = {"b": "boolean", "i": "Int64"}


@dataclass(frozen=True)
class Results:
    classifier: TextClassifier
    runners_up: int
    level: float
    per_class: bool
    novel_above: float | None
    abstain_below: float | None
    explain: bool

    def added_to(self, chunks: Iterable[Chunk]) -> Iterator[pd.DataFrame]:
        """Each chunk's own columns, then the results. What concerns the whole file is said at the end."""
        rows, truncated, empty_rows = 0, list[int](), []
        with progress_bar(self.classifier.progress, "Predicting") as bar:
            for frame, texts in chunks:
                filled = np.array([bool(text) for text in texts], dtype=bool)
                with collecting_truncated(frame.index, truncated):
                    posterior = self.classifier.posterior(
                        [text or _STAND_IN for text in texts] or [_STAND_IN]
                    )
                results = self._columns(posterior).iloc[np.flatnonzero(filled)]
                results = results.set_axis(frame.index[filled]).reindex(frame.index)
                yield pd.concat([frame, named_apart(results, frame.columns)], axis=1)
                rows += len(frame)
                empty_rows += frame.index[~filled].tolist()
                bar.update(len(frame))
        warn_of_truncated(truncated, rows)
        if empty_rows:
            warnings.warn(f"There is no text, and so no result, in {name_rows(empty_rows)}.", stacklevel=2)

    def _columns(self, posterior: Posterior) -> pd.DataFrame:
        classes = posterior.classes.astype(object)
        ranked = np.argsort(-posterior.mean, axis=1, kind="stable")
        proba = np.take_along_axis(posterior.mean, ranked, axis=1)
        columns = {"predicted_label": classes[ranked[:, 0]], "probability": proba[:, 0]}
        bounds = {}
        if posterior.intervals_cover:
            top = posterior.to_frame(top=1, level=self.level)
            bounds = {f"probability_{name}": top[name].to_numpy() for name in ("lower", "upper")}
        # Other guides' bounds come last, so that scripts which count the columns still find theirs.
        if self.classifier._fitted.pair.spec.on_weights:
            columns |= bounds
        for rank in range(1, min(self.runners_up + 1, len(classes))):
            columns[f"runner_up_{rank}"] = classes[ranked[:, rank]]
            columns[f"runner_up_{rank}_probability"] = proba[:, rank]
        sets = posterior.conformal_sets(self.level, per_class=self.per_class)
        members = (classes[order[held[order]]].tolist() for order, held in zip(ranked, sets, strict=True))
        columns["conformal_set"] = np.fromiter(members, dtype=object)
        columns["conformal_set_size"] = sets.sum(1)
        columns["novelty"] = posterior.novelty.astype(float)
        if self.novel_above is not None:
            columns["novel"] = posterior.novelty > self.novel_above
        if self.abstain_below is not None:
            columns["abstain"] = proba[:, 0] < self.abstain_below
        columns |= bounds
        if self.explain:
            from .._posterior.explanation import explanation

            fitted, progress = self.classifier._fitted, self.classifier.progress
            columns["telling_words"] = explanation(fitted, posterior, _WORDS, 0, progress)["words"].to_numpy()
        return pd.DataFrame(
            {
                name: pd.Series(values, dtype=_NULLABLE.get(values.dtype.kind, values.dtype))
                for name, values in columns.items()
            }
        ).round(_DECIMALS)


def named_apart(results: pd.DataFrame, own_columns: Iterable[str]) -> pd.DataFrame:
    """The user's columns keep their names, so on a clash all the results take a prefix."""
    taken = {name.strip().casefold() for name in own_columns}
    prefixes = chain(["", "corrbm_"], (f"corrbm{number}_" for number in count(2)))
    prefix = next(prefix for prefix in prefixes if taken.isdisjoint(prefix + results.columns))
    if prefix:
        clash = next(name for name in results.columns if name in taken)
        message = f"The file has its own column {clash!r}, so the names of the results start with {prefix!r}."
        warnings.warn(message, stacklevel=2)
    return results.add_prefix(prefix)
