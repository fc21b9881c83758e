"""What a command's options say about the classes."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._data.taxonomy import parent_labels
from .._tables import read_class_names, read_descriptions, read_taxonomy
from .._utils.messages import listing
from .reading import Labelled, comma_separated


@dataclass(frozen=True)
class Classes:
    listed: list[str]
    descriptions: dict[str, str]
    ancestors: dict[str, tuple[str, ...]] | None

    @classmethod
    def read(cls, listed: str | None, descriptions: Path | None, taxonomy: Path | None) -> Classes:
        """``listed`` holds names with commas between them, or else names a file."""
        names = []
        if listed is not None:
            is_list = "," in listed and not listed.endswith((".csv", ".xlsx"))
            names = list(filter(None, comma_separated(listed))) if is_list else read_class_names(listed)
        ancestors = None if taxonomy is None else read_taxonomy(taxonomy)
        described = {} if descriptions is None else read_descriptions(descriptions)
        known = cls(names, described, ancestors)
        if names and (odd := sorted(set(described) - set(names) - known.parents)):
            raise ValueError(f"{descriptions} describes labels that are not in --classes: {listing(odd)}.")
        return known

    @property
    def parents(self) -> set[str]:
        return {node for path in (self.ancestors or {}).values() for node in path}

    @property
    def names(self) -> set[str]:
        """All that is known to be a label before any row is read."""
        return {*self.listed, *self.descriptions, *self.parents}

    def with_rows(self, table: Labelled) -> dict[str, Any]:
        """The classifier's ``classes``, ``descriptions`` and ``taxonomy``."""
        names = sorted({*table.names, *self.descriptions, *self.listed})
        if not names:
            raise ValueError(
                "No row has a label, so name the classes with --classes or --descriptions. If there are "
                "labels, name their column with --label-column."
            )
        classes = sorted(set(names) - set(parent_labels(names, self.ancestors, None)))
        voted = table.names & set(classes) if table.y.ndim == 2 else set()
        if self.ancestors is not None and (odd := sorted(voted - set(self.ancestors))):
            raise ValueError(
                f"These columns of votes are no class, as the taxonomy lacks them: {listing(odd)}."
            )
        if len(table.texts) and (rowless := sorted(set(classes) - table.names)):
            source = "descriptions" if set(rowless) <= set(self.descriptions) else "names or descriptions"
            message = f"These classes have no rows, so their {source} alone define them: {listing(rowless)}."
            warnings.warn(message, stacklevel=2)
        return {"classes": classes, "descriptions": self.descriptions or None, "taxonomy": self.ancestors}
