"""``corrbm fit``."""

from __future__ import annotations

import os
import warnings
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from .._utils.paths import table_path
from . import options as shared
from .options import given

if TYPE_CHECKING:
    from ..priors import Prior
    from .reading import Labelled

Ancestors = dict[str, tuple[str, ...]]


class PriorName(StrEnum):
    """Each member is named after its class."""

    Correlated = "correlated"
    Independent = "independent"
    Dirichlet = "dirichlet"


class GuideName(StrEnum):
    """Each member is named after its class."""

    Structured = "structured"
    WeightSpace = "weight-space"
    Diagonal = "diagonal"
    LowRank = "low-rank"
    Dirichlet = "dirichlet"


def fit(
    file: shared.LabelledFile,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    more: Annotated[
        list[Path] | None, Argument(metavar="[MORE]...", parser=table_path, help="Further such files.")
    ] = None,
    text_column: shared.TextColumn = "text",
    label_column: shared.LabelColumn = None,
    weight_column: shared.WeightColumn = None,
    vote_columns: shared.VoteColumns = None,
    sheet: shared.Sheet = None,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Take the rows with a blank label as unlabelled texts.")
    ] = False,
    classes: shared.ClassNames = None,
    taxonomy: shared.Taxonomy = None,
    descriptions: shared.Descriptions = None,
    similarity: Annotated[
        Path | None, Option(metavar="FILE", help="A matrix of class against class: the prior's correlation.")
    ] = None,
    calibration: Annotated[
        Path | None, Option(metavar="FILE", help="Other labelled texts, for conformal sets and thresholds.")
    ] = None,
    calibration_sheet: Annotated[str | None, Option(metavar="NAME", help="That file's sheet.")] = None,
    prior: Annotated[PriorName, Option(help="Dirichlet is belief matching.")] = PriorName.Correlated,
    guide: Annotated[GuideName | None, Option(help="By default the prior's own.")] = None,
    sigma0: Annotated[float | None, Option(help="The prior's scale; by default validated.")] = None,
    psi: Annotated[
        float | None, Option(help="The entropy's weight; by default the data set the width.")
    ] = None,
    seed: shared.Seed = 0,
    words: Annotated[
        bool | None,
        Option("--words/--no-words", help="Read the words beside the embedding; by default if that helps."),
    ] = None,
    long_texts: Annotated[
        shared.LongTexts, Option(help="Read a long text in windows, or only its start.")
    ] = shared.LongTexts.chunk,
    encoder: shared.EncoderName = None,
    revision: Annotated[str | None, Option(metavar="NAME", help="Its branch, tag or commit.")] = None,
    prompt: shared.Prompt = None,
    device: shared.Device = None,
    precision: shared.Precision = None,
    cache: shared.Cache = None,
    with_encoder: Annotated[
        bool, Option("--with-encoder", help="Copy the encoder into the model, which then loads offline.")
    ] = False,
    finetune: Annotated[
        bool, Option("--finetune", help="Train the encoder too. Each of the next four options implies it.")
    ] = False,
    epochs: Annotated[int | None, Option(min=1, help="The most passes over the rows.")] = None,
    learning_rate: Annotated[float | None, Option(help="The encoder's peak rate.")] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Texts in a step, over all processes.")] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep each epoch's state; the same command resumes.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let a model without labels replace one that has learned from some.")
    ] = False,
    quiet: shared.Quiet = False,
) -> None:
    """Fit a model to labelled texts, and print how good it is."""
    from .._tables import read_similarity
    from .classes import Classes
    from .columns import require_label_column
    from .fit_summary import out_of_fold_scores, use_of_pool
    from .project import read_project
    from .reading import read_labelled
    from .truncation import naming_truncated

    files, known = [file, *(more or [])], Classes.read(classes, descriptions, taxonomy)
    if unlabelled:
        require_label_column(label_column, text_column, files, sheet)
    label_column = label_column or "label"
    columns = text_column, label_column, sheet, weight_column, vote_columns
    project = read_project(files, known, *columns, unlabelled=unlabelled)
    table, matrix = project.labelled, None if similarity is None else read_similarity(similarity)
    about_classes = known.with_rows(table)
    held_out = None
    if calibration is not None:
        held_out = read_labelled(
            calibration, text_column, label_column, calibration_sheet, weight_column, vote_columns
        ).without_marks({*about_classes["classes"], *known.parents})
        _check_calibration(calibration, held_out, table, about_classes["classes"], known.ancestors or {})
    elif calibration_sheet is not None:
        raise ValueError("--calibration-sheet needs --calibration.")
    _check_out(out, files, encoder=encoder, cache=cache, checkpoint=checkpoint)
    if table.texts.empty and not overwrite and _has_learned(out):
        raise ValueError(
            f"No row has a label in a column named {label_column!r}, but the model in {out} has learned from "
            "labels. Name their column with --label-column, or pass --overwrite to replace the model."
        )

    from .. import BeliefClassifier, Encoder, FineTune, guides

    # Under a launcher every process runs this, and the first speaks for all.
    speaks = os.environ.get("RANK", "0") == "0"
    tuning = given(epochs=epochs, learning_rate=learning_rate, batch_size=batch_size, checkpoint=checkpoint)
    classifier = BeliefClassifier(
        encoder=Encoder(
            **given(
                name=encoder,
                revision=revision,
                prompt=prompt,
                device=device,
                precision=precision,
                cache=cache,
                long_texts=long_texts,
            )
        ),
        words="auto" if words is None else words,
        **about_classes,
        prior=_prior(prior, **given(sigma0=sigma0, similarity=matrix)),
        guide=None if guide is None else getattr(guides, guide.name)(),
        psi="auto" if psi is None else psi,
        finetune=FineTune(**tuning) if finetune or tuning else False,
        random_state=seed,
        progress=speaks and not quiet,
    )
    with naming_truncated(table.texts.index):
        y = table.y if vote_columns else table.y.rename(label_column)  # the model keeps these names
        classifier.fit(table.texts.rename(text_column), y, table.weights, project.pool)
    if held_out is not None:
        with naming_truncated(held_out.texts.index, f" of {calibration}"):
            classifier.conformalize(held_out.texts, held_out.y, held_out.weights)
    classifier.set_params(progress=True).save(out, with_encoder)
    if speaks:
        sizes = f"{len(table.texts):,} texts of {len(classifier.classes_):,} classes"
        echo(f"Fitted on {sizes}, and saved in {out}.")
        if classifier.word_weight_:
            echo(
                "The saved model reveals which words these texts contain. Fit with --no-words to avoid that."
            )
        if len(project.pool):
            echo(use_of_pool(classifier.set_params(progress=False), project.pool))
        echo()
        echo(out_of_fold_scores(classifier, table, matrix, chosen=unlabelled))


def _check_calibration(
    path: Path, held_out: Labelled, training: Labelled, classes: list[str], ancestors: Ancestors
) -> None:
    from .._tables import name_rows
    from .reading import describe_labels

    labels = held_out.one_label_a_line()["label"]
    known = {node for name in classes for node in (name, *ancestors.get(name, ()))}
    if len(unknown := labels[~labels.isin(known)]):
        raise ValueError(f"{path} has labels that are not in the training file: {describe_labels(unknown)}.")
    if len(repeats := held_out.texts.index[held_out.texts.str.strip().isin(training.texts.str.strip())]):
        warnings.warn(
            f"{path} repeats training texts in {name_rows(repeats)}. Unless new texts repeat them as "
            "often, the conformal sets will be too small.",
            stacklevel=2,
        )


def _check_out(out: Path, inputs: list[Path], **other_folders: str | Path | None) -> None:
    from .._saving.folder import check_destination
    from .._tables import refuse_within_inputs
    from .outputs import require_writable

    folder = out.expanduser().resolve()
    for name, other in given(**other_folders).items():
        if Path(other).expanduser().resolve().is_relative_to(folder):
            raise ValueError(f"--{name} must lie outside {out}, which holds only the model.")
    refuse_within_inputs(out, inputs)
    check_destination(out)
    require_writable(out)


def _has_learned(model: Path) -> bool:
    from .._saving.manifest import read_manifest

    try:
        return read_manifest(model.expanduser()).get("n_rows") != 0
    except FileNotFoundError:
        return False


def _prior(name: PriorName, **options: Any) -> Prior:
    from .. import priors

    prior = getattr(priors, name.name)()
    if foreign := [option for option in options if option not in prior.get_params()]:
        raise ValueError(f"--{foreign[0]} does not apply to --prior {name}.")
    return prior.set_params(**options)
