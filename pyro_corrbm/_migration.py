"""From what earlier releases stored to what this one does. No other module knows a format version."""

import json
import re
from typing import Any

FORMAT_VERSION = 10

Tensors = dict[str, dict[str, Any]]  # by group and name


def migrate(manifest: dict[str, Any], tensors: Tensors) -> None:
    """Bring a model up to date, in place. It predicts what it did.

    What it never stored, it lacks until it is fitted again: nearest rows before format 3, and suspect labels
    before format 4. Before format 6 it has no probes of its encoder until it is saved again.
    """
    version, recipe, options, pair = (
        manifest["format_version"],
        manifest["recipe"],
        manifest["options"],
        tensors["pair"],
    )
    encoder = manifest["encoder"] or {}
    if version < 2:
        if recipe["guide"].get("class") == "guides.Point" or "guide.family.log_row_scale" in pair:
            _drop_unused_prior(pair, "")
        manifest.setdefault("n_rows", int(tensors["context"]["counts"].sum()))
    if version < 3:
        encoder["long_texts"] = "truncate"
        if recipe["prior"]["options"].get("weight_scale", "auto") is None:
            options["words"] = False  # the published loss, which a refit should keep
    if version < 5:
        encoder["runtime"] = "torch"  # the only one then, and the others round bfloat16 differently
    if version < 6:
        manifest |= {"parents": [], "columns": {}, "feature_names": None} | manifest
        encoder |= {"bare": encoder.pop("format_1", True), "lenient": True}
        likelihood = "Categorical" if manifest.pop("likelihood", "Categorical") == "Categorical" else "Votes"
        recipe["likelihood"] = {"class": f"likelihoods.{likelihood}", "options": {}}
        if "likelihood" in tensors:
            tensors["context"]["parents"] = tensors.pop("likelihood")["members"]
        recipe["block_weights"] = {"pairs": [["words", recipe.pop("word_weight", 0.0)]]}
        of_words = len(tensors["words"]["whitening"]) if "words" in tensors else 0
        tensors["embedding"] = {"dimension": len(pair["feature_map.centre"]) - of_words}
    if version < 8:
        manifest["schema"] = {"text": [], "columns": []}
        # It has all its principal axes, which span the rows unless those are many.
        manifest["holds_rows"] = "words" in tensors or 0 < manifest["n_rows"] < 3 * len(
            pair["feature_map.centre"]
        )
        if words := tensors.get("words"):
            tensors["span"] = {
                name: words.pop(name) for name in ("values", "columns", "row_starts", "whitening")
            }
        if recipe["prior"]["options"].get("weight_scale", "auto") is None:
            options["layers"] = False  # the published loss again
    manifest.setdefault("raters", [])


def migrate_checkpoint(metadata: dict[str, str], tensors: Tensors, on_weights: bool) -> None:
    """Likewise for a checkpoint. Its ``reading`` is null if it is from before blocks and windows."""
    if "format_version" not in metadata:
        metadata["run"], _, rest = metadata.pop("fingerprint", "").partition(" ")
        reading = None
        if found := re.fullmatch(r"(\S+) (?:None|Ladder\(values=\((.*?)\).*) (\w+)", rest):
            weights = [float(weight) for weight in (found[2] or found[1]).split(",")]
            reading = [{"words": weights} if any(weights) else {}, found[3]]
        metadata["reading"] = json.dumps(reading)
        for group in ("module", "best") if on_weights else ():
            _drop_unused_prior(tensors.get(group, {}), "pair.")
    if int(metadata.get("format_version", 0)) < 8 and (reading := json.loads(metadata["reading"])):
        options = {name: "auto" if 0 in own else len(own) > 1 or own[0] for name, own in reading[0].items()}
        metadata["reading"] = json.dumps([options, reading[1]])


def _drop_unused_prior(state: dict[str, Any], prefix: str) -> None:
    """A model on the weights once kept the prior on the logits too."""
    for key in [key for key in state if key.startswith(f"{prefix}model.prior.")]:
        del state[key]
