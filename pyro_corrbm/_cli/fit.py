"""``corrbm fit`` and ``corrbm export``, which write a model's folder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, echo

from .. import model_info
from .._utils.atomic import is_systems_own
from .._utils.outputs import require_writable
from .._utils.paths import table_path
from . import options as shared
from .console import naming_truncated, note
from .options import given

# Each is the name of its class.
PriorName = Literal["correlated", "independent", "dirichlet"]
GuideName = Literal["structured", "weight-space", "diagonal", "low-rank", "dirichlet"]


def fit(
    file: shared.LabelledFile,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    more: Annotated[
        list[Path] | None, Argument(metavar="[MORE]...", parser=table_path, help="Further such files.")
    ] = None,
    *,
    reading: shared.InputOptions,
    columns: shared.Columns = None,
    labels: shared.LabelOptions,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Take the rows with a blank label as unlabelled texts.")
    ] = False,
    about_classes: shared.ClassOptions,
    similarity: Annotated[
        Path | None, Option(metavar="FILE", help="A matrix of class against class: the prior's correlation.")
    ] = None,
    calibration: Annotated[
        Path | None, Option(metavar="FILE", help="Other labelled texts, for conformal sets and thresholds.")
    ] = None,
    calibration_sheet: Annotated[str | None, Option(metavar="NAME", help="That file's sheet.")] = None,
    prior: Annotated[PriorName, Option(help="Dirichlet is belief matching.")] = "correlated",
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
    layers: Annotated[
        bool | None,
        Option("--layers/--no-layers", help="Read the encoder's inner layers; by default if that helps."),
    ] = None,
    long_texts: Annotated[
        Literal["chunk", "truncate"], Option(help="Read a long text in windows, or only its start.")
    ] = "chunk",
    run: shared.RunOptions,
    revision: Annotated[str | None, Option(metavar="NAME", help="Its branch, tag or commit.")] = None,
    prompt: shared.Prompt = None,
    with_encoder: Annotated[
        bool, Option("--with-encoder", help="Copy the encoder into the model, which then loads offline.")
    ] = False,
    with_rows: Annotated[
        bool,
        Option("--with-rows", help="Keep each text's features, for suggest --model. They reveal the texts."),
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
) -> None:
    """Fit a model to labelled texts, and print how good it is."""
    from .._tables.projects import search_caveat
    from .files import Inputs
    from .labelled import check_calibration, read_labelled
    from .project import read_project

    inputs, label = Inputs([file, *(more or [])], reading, None, columns), labels.label_column or "label"
    project = read_project(inputs, labels, about_classes, unlabelled=unlabelled)
    table, known, matrix = project.labelled, project.classes, inputs.similarity(similarity)
    class_options, held_out = known.with_rows(table), None
    if calibration is not None:
        nodes = {node for name in class_options["classes"] for node in (name, *known.ancestors.get(name, ()))}
        held_out = read_labelled(
            inputs.other(calibration, calibration_sheet),
            inputs.layout,
            labels,
            nodes,
            expected=table.are_sets,
        )
        check_calibration(calibration, held_out, table, nodes)
    elif calibration_sheet is not None:
        raise ValueError("--calibration-sheet needs --calibration.")
    earlier = _earlier_model(out, inputs.paths, encoder=run.encoder, cache=run.cache, checkpoint=checkpoint)
    if table.texts.empty and not overwrite and earlier and earlier["n_rows"] != 0:
        raise ValueError(
            f"No row has a label in a column named {label!r}, but the model in {out} has learned from "
            "labels. Name their column with --label-column, or pass --overwrite to replace the model."
        )

    from .. import FineTune, guides, priors
    from .results import out_of_fold_scores, raters_in_words, use_of_pool

    own_prior, prior_options = getattr(priors, prior.title())(), given(sigma0=sigma0, similarity=matrix)
    if foreign := [option for option in prior_options if option not in own_prior.get_params()]:
        raise ValueError(f"--{foreign[0]} does not apply to --prior {prior}.")
    # Under a launcher every process runs this, and the first speaks for all.
    speaks = os.environ.get("RANK", "0") == "0"
    tuning = given(epochs=epochs, learning_rate=learning_rate, batch_size=batch_size, checkpoint=checkpoint)
    classifier = replace(run, quiet=run.quiet or not speaks).new_classifier(
        {"revision": revision, "prompt": prompt, "long_texts": long_texts},
        prior=own_prior.set_params(**prior_options),
        guide=guide and getattr(guides, guide.title().replace("-", ""))(),
        finetune=FineTune(**tuning) if finetune or tuning else False,
        **given(
            words=words,
            layers=layers,
            psi=psi,
            random_state=seed,
            **class_options,
            **inputs.classifier_options,
        ),
    )
    rows, pool = inputs.layout.unpacked, project.pool[:0] if labels.has_raters else project.pool
    with naming_truncated(table.texts.index):
        y = table.y if labels.vote_columns else table.y.rename(label)  # the model keeps these names
        classifier.fit(rows(table.texts.rename(inputs.text)), y, table.weights, rows(pool), **table.of_raters)
    if held_out is not None:
        with naming_truncated(held_out.texts.index, f" of {calibration}"):
            classifier.conformalize(rows(held_out.texts), held_out.y, held_out.weights)
    classifier.set_params(progress=True).save(out, with_encoder, with_rows)
    if not speaks:
        return
    texts = table.texts.nunique() if labels.has_raters else len(table.texts)
    echo(f"Fitted on {texts:,} texts of {len(classifier.classes_):,} classes, and saved in {out}.")
    if len(pool):
        echo(use_of_pool(classifier.set_params(progress=False), pool))
    if labels.has_raters:
        echo(raters_in_words(classifier))
    if inputs.project is not None and (caveat := search_caveat(inputs.project)):
        note(f"warning: {caveat}")
    echo(f"\n{out_of_fold_scores(classifier, table, matrix)}")


def export(
    model: shared.Model,
    out: Annotated[Path, Option(metavar="FOLDER", help="A folder that is new, empty or an earlier export.")],
    encoder: shared.EncoderName = None,
    int8: Annotated[
        bool, Option("--int8", help="Write a smaller and quicker encoder, which changes a few labels.")
    ] = False,
    quiet: Annotated[bool, Option("--quiet", help="Say nothing unless there is a problem.")] = False,
) -> None:
    """Write a model as ONNX, with a predictor that needs no PyTorch."""
    from .. import load

    require_writable(out, [])
    classifier = load(model, encoder=encoder, device="cpu", precision="int8" if int8 else None)
    classifier.export(out)
    if not quiet:
        note(f"Wrote {out}. Its predictor.py needs only onnxruntime, tokenizers and NumPy.")


def _earlier_model(out: Path, inputs: list[Path], **other_folders: Any) -> dict[str, Any] | None:
    """Refuse now a folder that ``save`` would refuse after the fit."""
    folder = out.expanduser().resolve()
    for name, other in given(**other_folders).items():
        if Path(other).expanduser().resolve().is_relative_to(folder):
            raise ValueError(f"--{name} must lie outside {out}, which holds only the model.")
    try:
        earlier = model_info(out)
    except (OSError, ValueError) as error:
        of_a_stopped_save = folder.glob("*-" + "[0-9a-f]" * 16 + "*")  # data files without their manifest
        if folder.is_file() or not all(map(is_systems_own, {*folder.glob("*")} - {*of_a_stopped_save})):
            raise FileExistsError(f"{out} exists and is not a saved model, so it is left alone.") from error
        earlier = None
    require_writable(out, inputs)
    return earlier
