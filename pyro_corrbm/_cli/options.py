"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._utils.paths import table_path


class PrecisionName(StrEnum):
    auto = "auto"
    float32 = "float32"
    bfloat16 = "bfloat16"
    int8 = "int8"


class LongTexts(StrEnum):
    chunk = "chunk"
    truncate = "truncate"


class SeparatorName(StrEnum):
    comma = ","
    semicolon = ";"
    tab = "tab"
    same = "same"


_FORMATS = "CSV, TSV, JSON, Parquet or xlsx, a folder, or - for standard input"

Model = Annotated[Path, Argument(metavar="MODEL", help="The folder of a saved model.")]
TextFile = Annotated[Path, Argument(metavar="FILE", parser=table_path, help=f"The texts: {_FORMATS}.")]
LabelledFile = Annotated[
    Path, Argument(metavar="FILE", parser=table_path, help=f"Texts and their labels: {_FORMATS}.")
]
TableOut = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A .csv, .tsv, .jsonl, .parquet or .xlsx; by default CSV on standard output."
    ),
]
Separator = Annotated[
    SeparatorName | None, Option(help="Between the fields of a CSV that is written; same is the input's.")
]
ForExcel = Annotated[
    bool, Option("--excel", help="Write a CSV that Excel opens correctly, with the input's separator.")
]
ProjectFiles = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        parser=table_path,
        help=f"Texts and their labels, in one file or several: {_FORMATS}.",
    ),
]

TextColumn = Annotated[str, Option(metavar="NAME", help="The column of texts, in any letter case.")]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of labels, in any letter case; by default label.")
]
FittedTextColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of texts; by default the model's own, or text.")
]
FittedLabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of labels; by default the model's own, or label.")
]
WeightColumn = Annotated[
    str | None, Option(metavar="NAME", help="A column of weights: 2 counts a row twice, and 0 leaves it out.")
]
VoteColumns = Annotated[
    str | None,
    Option(metavar="A,B,…", help="In place of labels: a column of counts or shares for each class."),
]
Sheet = Annotated[
    str | None,
    Option(metavar="NAME", help="The first FILE's sheet; by default the first that has the columns."),
]

ClassNames = Annotated[
    str | None, Option(metavar="A,B,…", help="All the classes, or a file that has them in a column label.")
]
Descriptions = Annotated[
    Path | None, Option(metavar="FILE", help="Columns label and description. A class here needs no rows.")
]
Taxonomy = Annotated[
    Path | None, Option(metavar="FILE", help="Columns label and parent. A parent may then be a row's label.")
]
Seed = Annotated[int, Option(min=0, help="Seeds the folds and the training.")]

EncoderName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A Hugging Face name or a folder. The default is for English; for other languages, try "
        "paraphrase-multilingual-MiniLM-L12-v2.",
    ),
]
Prompt = Annotated[str | None, Option(metavar="TEXT", help="Put before each text, if the encoder asks.")]
MovedEncoder = Annotated[
    str | None, Option(metavar="FOLDER", help="Where the model's encoder is now, if it has moved.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="Such as cpu or cuda; by default CUDA if present.")
]
Precision = Annotated[
    PrecisionName | None,
    Option(help="The encoder's; auto is bfloat16 where the hardware has it, and int8 is quickest."),
]
Cache = Annotated[Path | None, Option(metavar="FOLDER", help="Keep embeddings here between runs.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a file even if corrbm did not write it, or it has changed.")
]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress bars.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave, as plain values. The library's defaults apply to the rest."""
    return {
        name: value.value if isinstance(value, StrEnum) else value
        for name, value in options.items()
        if value is not None
    }
