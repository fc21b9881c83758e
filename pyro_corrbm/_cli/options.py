"""The arguments and options that several commands share, in groups that act on them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .._utils.checks import require_level
from .._utils.paths import table_path

_FORMATS = "CSV, TSV, JSON, Parquet, xlsx or RIS, a project, a folder, or - for standard input"

Model = Annotated[Path, Argument(metavar="MODEL", help="The folder of a saved model.")]
TextFile = Annotated[Path, Argument(metavar="FILE", parser=table_path, help=f"The texts: {_FORMATS}.")]
LabelledFile = Annotated[
    Path, Argument(metavar="FILE", parser=table_path, help=f"Texts and their labels: {_FORMATS}.")
]
ProjectFiles = Annotated[
    list[Path], Argument(metavar="FILE...", parser=table_path, help=f"Texts and their labels: {_FORMATS}.")
]
TableOut = Annotated[
    Path | None,
    Option(metavar="FILE", help="A .csv, .tsv, .jsonl, .parquet or .xlsx; by default CSV is printed."),
]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of labels; by default the model's own, or label.")
]
LabelSeparator = Annotated[
    str | None, Option(metavar="MARK", help="What stands between several labels in one cell, such as ';'.")
]
LabelColumns = Annotated[
    str | None,
    Option(
        metavar="A,B,…", help="For several labels a text: a column of flags for each, or columns of codes."
    ),
]
Seed = Annotated[int, Option(min=0, help="Seeds the folds and the training.")]
EncoderName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A Hugging Face name or a folder; for a saved model, where its encoder is now. The default is "
        "for English, but a fit on foreign texts tries a multilingual one.",
    ),
]
Columns = Annotated[
    str | None, Option(metavar="A,B,…", help="Further columns to learn from, with categories or numbers.")
]
Prompt = Annotated[str | None, Option(metavar="TEXT", help="Put before each text, if the encoder asks.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a file even if corrbm did not write it, or it has changed.")
]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress bars.")]


@dataclass(frozen=True)
class InputOptions:
    text_column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The column of texts; by default the model's own, or text. Repeat it to join several.",
        ),
    ] = None
    sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The first FILE's sheet; by default the first with the columns."),
    ] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="That of the files that are not UTF-8, such as cp1251.")
    ] = None


@dataclass(frozen=True)
class LabelPlace:
    label_column: LabelColumn = None
    label_separator: LabelSeparator = None
    label_columns: LabelColumns = None
    rater_column: Annotated[
        str | None, Option(metavar="NAME", help="A column that says who gave each label.")
    ] = None
    rater_columns: Annotated[
        str | None,
        Option(metavar="A,B,…", help="In place of labels: a column for each rater, which may have blanks."),
    ] = None
    trusted: Annotated[str | None, Option(metavar="A,B,…", help="The raters whose labels are the truth.")] = (
        None
    )

    @property
    def has_raters(self) -> bool:
        return bool(self.rater_column or self.rater_columns or self.trusted)


@dataclass(frozen=True)
class LabelOptions(LabelPlace):
    weight_column: Annotated[
        str | None,
        Option(metavar="NAME", help="A column of weights: 2 counts a row twice, and 0 leaves it out."),
    ] = None
    vote_columns: Annotated[
        str | None,
        Option(metavar="A,B,…", help="In place of labels: a column of counts or shares for each class."),
    ] = None
    votes_are: Annotated[
        Literal["counts", "percentages"] | None,
        Option(help="What those columns hold, where that is unclear."),
    ] = None


@dataclass(frozen=True)
class ClassOptions:
    classes: Annotated[
        str | None,
        Option(metavar="A,B,…", help="All the classes, or a file that has them in a column label."),
    ] = None
    order: Annotated[
        str | None, Option(metavar="A,B,…", help="All the classes, from the lowest to the highest.")
    ] = None
    descriptions: Annotated[
        Path | None, Option(metavar="FILE", help="Columns label and description. A class here needs no rows.")
    ] = None
    taxonomy: Annotated[
        Path | None,
        Option(metavar="FILE", help="Columns label and parent. A parent may then be a row's label."),
    ] = None


@dataclass(frozen=True)
class OutputOptions:
    separator: Annotated[
        Literal[",", ";", "tab", "same"] | None,
        Option(help="For a CSV that is written; same is the input's."),
    ] = None
    excel: Annotated[
        bool, Option("--excel", help="Write a CSV that Excel opens correctly, with the input's separator.")
    ] = False
    overwrite: Overwrite = False


@dataclass(frozen=True)
class RunOptions:
    encoder: EncoderName = None
    device: Annotated[
        str | None, Option(metavar="NAME", help="Such as cpu or cuda; by default CUDA if present.")
    ] = None
    precision: Annotated[
        Literal["auto", "float32", "bfloat16", "int8"] | None,
        Option(help="The encoder's; auto is bfloat16 where the hardware has it, and int8 is quickest."),
    ] = None
    cache: Annotated[Path | None, Option(metavar="FOLDER", help="Keep embeddings here between runs.")] = None
    quiet: Quiet = False

    def load(self, model: Path) -> Any:
        from .. import load

        classifier = load(model, **given(encoder=self.encoder, **self._running))
        if classifier.encoder is None:
            raise ValueError(f"The model in {model} was fitted on vectors, so it cannot read texts.")
        return classifier.set_params(progress=not self.quiet)

    def new_classifier(self, encoder_options: dict[str, Any], **options: Any) -> Any:
        from .. import BeliefClassifier, Encoder

        encoder = Encoder(**given(name=self.encoder, **self._running, **encoder_options))
        return BeliefClassifier(encoder=encoder, progress=not self.quiet, **options)

    @property
    def _running(self) -> dict[str, Any]:
        return {"device": self.device, "precision": self.precision, "cache": self.cache}


def require_levels(**levels: float | None) -> None:
    for name, level in given(**levels).items():
        require_level(f"--{name.replace('_', '-')}", level)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave. The library's defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}


def with_option_groups(command: Callable[..., None]) -> Any:
    """Typer sees the fields of each parameter that is a dataclass, and the command gets them gathered."""
    parameters = inspect.signature(command, eval_str=True).parameters
    kinds: dict[str, Any] = {name: own.annotation for name, own in parameters.items()}
    groups = {name: inspect.signature(kinds[name]).parameters for name in kinds if is_dataclass(kinds[name])}

    @wraps(command)
    def gathering(**values: Any) -> None:
        for name, fields in groups.items():
            values[name] = kinds[name](**{field: values.pop(field) for field in fields})
        command(**values)

    flat = [own for name in parameters for own in groups.get(name, {name: parameters[name]}).values()]
    vars(gathering)["__signature__"] = inspect.Signature([own.replace(kind=own.KEYWORD_ONLY) for own in flat])
    gathering.__annotations__ = {own.name: own.annotation for own in flat}
    return gathering
