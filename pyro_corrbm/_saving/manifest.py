"""Reading model.json, which a command can do before it imports PyTorch."""

import json
import os
from pathlib import Path
from typing import Any

FORMAT, MANIFEST = "pyro-corrbm", "model.json"


def read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no model folder at {folder}.")
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(f"{folder} is not a saved model: it has no {MANIFEST}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise ValueError(f"{folder / MANIFEST} is truncated or damaged: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError(f"{folder} is not a model saved by pyro-corrbm.")
    return manifest


def model_info(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What a saved model was fitted on. This is quick, since it loads neither the model nor PyTorch.

    Parameters
    ----------
    path : path
        The model's folder.

    Returns
    -------
    dict
        Its ``classes``, its number of labelled rows ``n_rows``, and under ``columns`` the names of its
        ``text`` and ``label`` columns, if it was given any. If it has the options ``text`` or
        ``columns``, then ``schema`` holds both as lists. With several labels a text, there is a
        ``threshold``.

    Examples
    --------
    >>> clf.save("model")
    >>> model_info("model")["n_rows"]
    20
    """
    manifest = read_manifest(Path(path).expanduser())
    return {
        "columns": manifest.get("columns", {}),
        **({"schema": schema} if (schema := manifest.get("schema")) and schema["text"] else {}),
        **({"threshold": manifest["threshold"]} if manifest.get("threshold") else {}),
        **{key: manifest.get(key) for key in ("classes", "n_rows")},
    }
