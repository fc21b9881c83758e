"""The benchmarks, their rows and their cached embeddings."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

import pandas as pd

from pyro_corrbm import Encoder, datasets

from .store import CACHE

SETS = ("clinc150", "banking77", "arxiv")
SEEDS = (0, 1, 2)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER = Encoder(MINILM, precision="float32", cache=CACHE)
TRUNCATING = Encoder(MINILM, precision="float32", cache=CACHE, long_texts="truncate")


@cache
def dataset(name: str) -> datasets.Dataset:
    """The sets without a loader are read from the folder that CORRBM_CSV names; see README.md here."""
    if name in SETS:
        return getattr(datasets, name)()
    if "CORRBM_CSV" not in os.environ:
        raise FileNotFoundError(f"Set CORRBM_CSV to the folder that holds {name}/; see analysis/README.md.")
    folder = Path(os.environ["CORRBM_CSV"]).expanduser() / name
    if (folder / "all.csv").exists():  # it has no test file
        rows = pd.read_csv(folder / "all.csv", keep_default_na=False).drop_duplicates("text")
        return datasets.Dataset(name, rows, rows[:0])
    train, test = (pd.read_csv(folder / f"{part}.csv", keep_default_na=False) for part in ("train", "test"))
    if "labels" in train:  # several a text: those with one are kept, of the classes that have 40 such rows
        train, test = (part.rename(columns={"labels": "label"}) for part in (train, test))
        sizes = train["label"][train["label"].str.fullmatch(r"[^|]+")].value_counts()
        train, test = (part[part["label"].isin(sizes.index[sizes >= 40])] for part in (train, test))
    parents = folder / "taxonomy.csv"
    taxonomy = pd.read_csv(parents, index_col="label")["parent"].to_dict() if parents.exists() else None
    return datasets.Dataset(name, train, test, taxonomy=taxonomy)


def training_rows(name: str, rows: str, seed: int) -> pd.DataFrame:
    """``rows`` is "all", "<n> per class" or "<n> random"."""
    data = dataset(name)
    if rows == "all":
        return data.train
    count = int(rows.split()[0])
    return (
        data.few_shot(count, seed)
        if rows.endswith("per class")
        else data.train.sample(count, random_state=seed)
    )


def validation_rows(name: str, training: pd.DataFrame, count: int) -> pd.DataFrame:
    """Rows of the training file that are not in ``training``, for choices that must not see test rows."""
    return dataset(name).train.drop(training.index).sample(count, random_state=0)


def unlabelled_rows(name: str, seed: int) -> pd.DataFrame:
    """A pool of 6,000 training rows, or all there are, in random order."""
    train = dataset(name).train
    return train.sample(min(6000, len(train)), random_state=seed)


def descriptions(name: str) -> dict[str, str]:
    data = dataset(name)
    return data.descriptions or {label: label.replace("_", " ") for label in data.train["label"].unique()}
