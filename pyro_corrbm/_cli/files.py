"""A command's files: where its texts are, and where its table goes. Both are checked before the slow work."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from .. import model_info
from .._tables.cells import folded
from .._tables.classes import read_similarity
from .._tables.delimited import CsvStyle
from .._tables.excel import Question
from .._tables.header import header_with
from .._tables.projects import SUFFIX, opened
from .._tables.reading import has_column, open_table, read_chunks
from .._tables.source import Source
from .._tables.writing import SUFFIXES, write_chunks
from .._utils.layout import Layout
from .._utils.outputs import Output
from .._utils.paths import table_path
from .labelled import comma_separated
from .options import InputOptions, OutputOptions


class Inputs:
    def __init__(
        self, paths: list[Path], options: InputOptions, model: Path | None = None, columns: str | None = None
    ) -> None:
        self.paths, self.encoding = list(dict.fromkeys(paths)), options.encoding
        self.first = Source(paths[0], options.sheet, options.encoding)
        self.files = [self.first, *map(self.other, self.paths[1:])]
        self.fitted: dict[str, Any] = {"classes": [], "columns": {}}
        with suppress(OSError, ValueError):  # loading it will say what is wrong
            self.fitted = model_info(model) if model else self.fitted
        #: A labelling project among the files knows its own columns, classes and kind of labels.
        self.project = next((opened(file) for file in self.files if file.suffix == SUFFIX), None)
        text, fitted = options.text_column, self.fitted.get("schema", {"text": [], "columns": []})
        if self.project is not None and not fitted["text"]:
            own = self.project.layout
            fitted = {"text": own.text, "columns": [] if model or columns else own.columns}
        further = fitted["columns"] or list(filter(None, comma_separated(columns or "")))
        self.layout = Layout(text or fitted["text"] or [self.column("text", None)], further)
        self.text = self.layout.text[0]
        if len(set(map(folded, self.layout.names))) < len(self.layout.names):
            raise ValueError(f"A column cannot serve twice; got {self.layout.names}.")

    @property
    def has_sets(self) -> bool:
        return self.project is not None and self.project.settings["kind"] == "several"

    @property
    def classifier_options(self) -> dict[str, Any]:
        return (
            {} if self.layout.is_plain else {"text": self.layout.text, "columns": self.layout.columns or None}
        )

    def other(self, path: Path | str, sheet: str | None = None) -> Source:
        return Source(table_path(path), sheet, self.encoding)

    def chunks(self) -> Iterator[tuple[pd.DataFrame, list[str]]]:
        return read_chunks(self.first, self.layout)

    def similarity(self, path: Path | None) -> pd.DataFrame | None:
        return read_similarity(self.other(path)) if path else None

    def column(self, role: str, given: str | None) -> str:
        """The option, or the name that the model was fitted with, or failing that ``text`` or ``label``."""
        fitted = self.fitted["columns"].get(role, role)
        if given is not None or fitted == role:
            return given or role
        return next((name for name in (fitted, role) if has_column(self.files, name)), fitted)


class TableOutput:
    """A file, or without a path CSV on standard output. It is none of the inputs, nor of ``also_read``."""

    def __init__(self, path: Path | None, options: OutputOptions, inputs: Inputs, *also_read: Any) -> None:
        read = [*inputs.paths, *(Path(name) for name in also_read if name and os.path.exists(name))]
        self.output = Output(path, SUFFIXES, read, options.overwrite) if path else None
        suffix, separator = path.suffix.lower() if path else ".csv", options.separator
        if (separator and suffix != ".csv") or (options.excel and suffix not in (".csv", ".tsv")):
            raise ValueError(
                f"--{'separator' if separator else 'excel'} is for a CSV file, which {path} is not."
            )
        delimiter: str = "\t" if separator == "tab" else separator or ","
        if separator == "same" or (options.excel and not separator):
            own = open_table(inputs.first, header_with(inputs.text)).delimiter
            delimiter = own if separator or own == ";" else ","  # Excel splits no CSV file at tabs
        self.style = CsvStyle(delimiter, options.excel)

    def write(self, chunks: Iterable[pd.DataFrame], question: Question | None = None) -> None:
        if self.output is None:
            write_chunks(chunks, None, self.style)
        else:
            with self.output.writing(replaceable=question is None) as path:
                write_chunks(chunks, path, self.style, question)
