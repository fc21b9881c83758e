"""The file of ``corrbm shares``. It is read twice, so as to check it first and never hold its texts."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._tables import (
    amounts,
    find_column,
    name_rows,
    names,
    read_chunks,
    require_filled,
    warn_of_look_alikes,
)
from .._utils.messages import listing, progress_bar
from .reading import class_finder, describe_labels
from .truncation import collecting_truncated, warn_of_truncated

if TYPE_CHECKING:
    from .._data.batch import Batch
    from .._estimators.text_classifier import TextClassifier
    from .._posterior.posterior import Posterior


@dataclass(frozen=True)
class Survey:
    path: Path
    text_column: str
    sheet: str | None
    cells: pd.DataFrame  # of the rows with a text, by their numbers: any of "group", "weight" and "audit"

    @classmethod
    def read(cls, path: Path, text_column: str, sheet: str | None, columns: dict[str, str]) -> Survey:
        parts = []
        for frame, texts in read_chunks(path, text=text_column, sheet=sheet):
            own = {
                role: find_column(path, frame.columns.tolist(), name, f" Name another with --{role}-column.")
                for role, name in columns.items()
            }
            if len({*own.values(), find_column(path, frame.columns.tolist(), text_column)}) <= len(own):
                raise ValueError(f"A column cannot serve twice; got {[text_column, *columns.values()]}.")
            part = {role: names(path, frame[name]) for role, name in own.items()}
            parts.append(
                pd.DataFrame(part, frame.index).assign(has_text=np.array(list(map(bool, texts)), bool))
            )
        cells = pd.concat(parts)
        has_text = cells.pop("has_text")
        if not has_text.any():
            raise ValueError(f"{path} has a header but no texts.")
        if len(textless := cells.index[~has_text & (cells != "").any(axis=1)]):
            warnings.warn(f"The shares leave out {name_rows(textless)}, with no text.", stacklevel=2)
        cells = cells[has_text]
        require_filled(path, **{role: cells[role] for role in ("group", "weight") if role in cells})
        if "group" in cells:
            warn_of_look_alikes(path, "groups", cells["group"].drop_duplicates())
        if "weight" in cells:
            cells = cells.assign(weight=amounts(path, cells["weight"].rename(columns["weight"])))
        return cls(path, text_column, sheet, cells)

    def require_groups(self, wanted: Iterable[str]) -> None:
        for name in wanted:
            if name not in (groups := self.cells["group"].unique().tolist()):
                raise ValueError(f"{self.path} has no group {name!r}. Its groups are {listing(groups)}.")

    def batch(self, classes: np.ndarray) -> Batch:
        from .._data.batch import Batch

        audit = self.cells.get("audit")
        if audit is not None:
            written = audit[audit != ""].astype(object)
            audit = written.map(class_finder(classes.tolist()))
            if len(unknown := written[~audit.isin(classes)]):
                raise ValueError(
                    f"{self.path} has audit labels that are no class: {describe_labels(unknown)}. "
                    f"The model's classes are {listing(classes)}. Leave the cell empty in other rows."
                )
        return Batch.of(self.cells.index, classes, self.cells.get("group"), audit, self.cells.get("weight"))

    def posteriors(self, classifier: TextClassifier) -> Iterator[Posterior]:
        truncated = list[int]()
        with progress_bar(classifier.progress, "Predicting", len(self.cells)) as bar:
            for frame, texts in read_chunks(self.path, text=self.text_column, sheet=self.sheet):
                if filled := [at for at, text in enumerate(texts) if text]:
                    with collecting_truncated(frame.index[filled], truncated):
                        posterior = classifier.posterior([texts[at] for at in filled])
                    yield posterior
                    bar.update(len(filled))
        warn_of_truncated(truncated, len(self.cells))
