"""The corpus that ships with the package."""

from __future__ import annotations

from importlib.resources import files

import pandas as pd

from ._dataset import Dataset, split


def demo() -> Dataset:
    """300 sentences on ten technical subjects, needing no download.

    They are model-written and model-labelled: good for trying the workflow, and no benchmark.
    """
    train, test = split(_table("texts.csv"))
    classes = _table("classes.csv")
    return Dataset(
        name="demo",
        train=train,
        test=test,
        taxonomy=dict(zip(classes["label"], classes["parent"], strict=True)),
        descriptions=dict(zip(classes["label"], classes["description"], strict=True)),
    )


def _table(file: str) -> pd.DataFrame:
    with (files("pyro_corrbm") / "corpus" / file).open("rb") as stream:
        return pd.read_csv(stream, dtype=str, keep_default_na=False)
