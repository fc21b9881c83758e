"""The loaders, and the cache of their files. sources.json pins each file's commit and checksum."""

import json
import os
from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from .._utils.atomic import give_usual_rights, scratch_folder
from ._dataset import Dataset

_PACKAGE = files("pyro_corrbm")
_SOURCES = json.loads((_PACKAGE / "datasets" / "sources.json").read_bytes())
_WITHDRAWN = r"\bwithdrawn\b|removed by arXiv"
_FEWEST_ABSTRACTS = 80


def demo() -> Dataset:
    """300 sentences on ten technical subjects, needing no download.

    They are model-written and model-labelled: good for trying the workflow, and no benchmark.
    """
    classes = _csv(_PACKAGE / "corpus" / "classes.csv")
    return Dataset("demo", *_split(_csv(_PACKAGE / "corpus" / "texts.csv")), **_class_info(classes))


def demo_survey() -> Dataset:
    """Answers to "What would make you take the bus more often?", each with a list of codes and an ``area``.

    They are model-written and model-labelled: good for trying several labels a text, and no benchmark.
    """
    rows = _csv(_PACKAGE / "corpus" / "survey.csv")
    rows["label"] = [cell.split(";") if cell else [] for cell in rows["label"]]
    return Dataset("demo_survey", rows[:160], rows[160:].reset_index(drop=True))


def clinc150() -> Dataset:
    """150 intents in 10 domains, with out-of-scope queries, in the authors' own split.

    Larson et al., "An Evaluation Dataset for Intent Classification and Out-of-Scope Prediction",
    EMNLP-IJCNLP 2019. CC BY 3.0.
    """
    parts = json.loads(_fetch("clinc150", "data_full.json").read_bytes())
    domains = json.loads(_fetch("clinc150", "domains.json").read_bytes())

    def table(*names: str) -> pd.DataFrame:
        return pd.DataFrame([row for name in names for row in parts[name]], columns=["text", "label"])

    return Dataset(
        name="clinc150",
        train=table("train"),
        test=table("test"),
        validation=table("val"),
        out_of_scope=table("oos_test"),
        validation_out_of_scope=table("oos_train", "oos_val"),
        taxonomy=dict(sorted((label, domain) for domain, labels in domains.items() for label in labels)),
    )


def banking77() -> Dataset:
    """77 closely related intents without a taxonomy, in the authors' own split.

    Casanueva et al., "Efficient Intent Detection with Dual Sentence Encoders", NLP for ConvAI 2020.
    CC BY 4.0.
    """
    parts = (_csv(_fetch("banking77", file)) for file in ("train.csv", "test.csv"))
    train, test = (part.rename(columns={"category": "label"}) for part in parts)
    return Dataset("banking77", train, test)


def arxiv() -> Dataset:
    """Technical abstracts in 35 overlapping categories of very unequal size. arXiv's metadata is CC0.

    The source is 15,000 records from April to July 2007, less withdrawn and repeated abstracts. A label is
    the paper's first category, its parent is the archive, and 30% of each class are the test rows. The 96
    categories with fewer than 80 abstracts are ``out_of_scope``. ``similarity`` says how often authors list
    two categories together, test texts included: score rankings with it, and never build a prior from it.
    """
    records = [record for file in _SOURCES["arxiv"]["sha256"] for record in _records(_fetch("arxiv", file))]
    papers = pd.DataFrame(records, columns=["text", "label", "listed"])
    papers = papers[~papers["text"].str.contains(_WITHDRAWN, case=False)]
    papers = papers.drop_duplicates("text", keep=False)  # the copies may disagree on the label
    common = papers.groupby("label")["label"].transform("size") >= _FEWEST_ABSTRACTS
    classes = sorted(set(papers.loc[common, "label"]))
    categories = _csv(_PACKAGE / "datasets" / "arxiv_categories.csv")
    return Dataset(
        "arxiv",
        *_split(papers.loc[common, ["text", "label"]]),
        out_of_scope=papers.loc[~common, ["text", "label"]].reset_index(drop=True),
        similarity=_cross_listing(papers.loc[common, "listed"], classes),
        **_class_info(categories[categories["label"].isin(classes)]),
    )


def _records(path: Path) -> Iterator[tuple[str, str, list[str]]]:
    for paper in ElementTree.parse(path).iterfind(".//{*}arXiv"):
        listed = paper.findtext("{*}categories", "").split()
        yield " ".join(paper.findtext("{*}abstract", "").split()), listed[0], listed


def _cross_listing(listings: pd.Series, classes: list[str]) -> pd.DataFrame:
    """The cosine between the categories' "is listed under" indicator vectors."""
    indicators = np.array([[label in listed for label in classes] for listed in listings], dtype=float)
    together = indicators.T @ indicators
    cosine = together / np.sqrt(np.outer(together.diagonal(), together.diagonal()))
    return pd.DataFrame(cosine.round(4), index=pd.Index(classes, name="label"), columns=classes)


def _csv(file: Traversable) -> pd.DataFrame:
    with file.open("rb") as stream:
        return pd.read_csv(stream, dtype=str, keep_default_na=False)


def _class_info(classes: pd.DataFrame) -> dict[str, Any]:
    by_label = classes.set_index("label").to_dict()
    return {"taxonomy": by_label["parent"], "descriptions": by_label["description"]}


def _split(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A fixed 70/30 split within each label, both parts shuffled."""
    test = rows.groupby("label").sample(frac=0.3, random_state=0)
    shuffled = partial(pd.DataFrame.sample, frac=1, random_state=0, ignore_index=True)
    return shuffled(rows.drop(test.index)), shuffled(test)


def _fetch(name: str, file: str) -> Path:
    """A data set's cached file, downloaded first if it is absent or damaged."""
    import pooch

    cache = Path(os.environ.get("CORRBM_DATA") or pooch.os_cache("pyro-corrbm")).expanduser() / name
    url, checksum = f"{_SOURCES[name]['url']}/{file}", f"sha256:{_SOURCES[name]['sha256'][file]}"
    try:
        return Path(pooch.retrieve(url, checksum, fname=file, path=cache, processor=_with_usual_rights))
    except OSError as error:
        state = "fails its checksum" if (cache / file).exists() else "is absent"
        raise OSError(
            f"{cache / file} {state}, and could not be downloaded from {url}. Copy the file there, or "
            f"set CORRBM_DATA to a cache that holds {name}/{file}. The cause: {error}"
        ) from error


def _with_usual_rights(file: str, action: str, _: object) -> str:
    if action != "fetch":  # pooch's word for a file that was there already
        with scratch_folder(Path(file).parent, ".corrbm-rights-") as scratch:
            give_usual_rights(Path(file), scratch)
    return file
