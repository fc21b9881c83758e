"""arXiv abstracts of 2007, labelled with the category that their authors listed first."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from ._arxiv_names import CATEGORY_NAMES, parent_of
from ._dataset import Dataset, split
from ._download import Source

SOURCE = Source(
    name="arxiv",
    repository="jtimdwyer/arxiv_recommender",
    commit="c079ea12f1367d79ba9206208fc6387420445c49",
    folder="data/xml",
    checksums={
        "0.xml": "45d1a656f7fe3db44631784106267bacd01b9e7da67a78a0d74524777e784051",
        "1.xml": "9f634e55da6df730c615a9e9f9cb5c2c14869e548341371466325375a3a73c91",
        "2.xml": "7279b2fa5b2809de5f2e6c4321a4509678620786eb685362cb51c8d1aaed62d1",
        "3.xml": "e81e3b52141629f1b786c0f1dc38854c660a72c7e81410497678c4ba02a557e9",
        "4.xml": "77083c146bb6914fc4a9561cecb4589cb490f4495fe1572053d0ec5e0e990afc",
        "5.xml": "eb8d6d5d24675100a1a023abc5dad5ca2b297b9e65a6141f0ada1534c33ab53c",
        "6.xml": "515ca577e74ef81dfb4dce7b6a5e0955a9b2816134eab8baae4c82119db25293",
        "7.xml": "d07f0c3433b83337f13d739adafa8da5cc8ee2ab3b4a6110db30ee6f1a7aed95",
        "8.xml": "baf13e20f4e29bdd83048d2f14a9826c903f974463ffaf40292d4f004fbe4c86",
        "9.xml": "4c97971807c610b18474d8d3ced107391573a25e6aa11b1f434c096667e23959",
        "10.xml": "96cc66e7b6175deb776e912e093c5e83fc13cbdc545d104e2bafed5097f56e9a",
        "11.xml": "08325a0cad221f18ec77f8b26087caa69b3f3fc7ea17e26a872ab97e27fa1941",
        "12.xml": "12025ab94e6c1a47daf7f31b94cbbaaff258b9134f4526a371f23eed0fbe2c31",
        "13.xml": "5bc0c24c9e46bb11cc2237cf1a98dab8c469be034fcdc96f32c1c96cb95df139",
        "14.xml": "971d6bc02e5686b2e2374b60b5df824b1ad2640b49ce8550839e44937bc3246a",
    },
)
_WITHDRAWN = r"\bwithdrawn\b|removed by arXiv"
_FEWEST_ABSTRACTS = 80


def arxiv() -> Dataset:
    """Technical abstracts in 35 overlapping categories of very unequal size. arXiv's metadata is CC0.

    Abstracts of rarer categories are ``out_of_scope``. ``similarity`` says how often authors list two
    categories together, test texts included: score rankings with it, and never build a prior from it.
    """
    records = [record for file in SOURCE.checksums for record in _records(SOURCE.fetch(file))]
    papers = pd.DataFrame(records, columns=["text", "label", "listed"])
    papers = papers[~papers["text"].str.contains(_WITHDRAWN, case=False)]
    papers = papers.drop_duplicates("text", keep=False)  # the copies may disagree on the label
    common = papers.groupby("label")["label"].transform("size") >= _FEWEST_ABSTRACTS
    classes = sorted(set(papers.loc[common, "label"]))
    train, test = split(papers.loc[common, ["text", "label"]])
    return Dataset(
        name=SOURCE.name,
        train=train,
        test=test,
        out_of_scope=papers.loc[~common, ["text", "label"]].reset_index(drop=True),
        taxonomy={label: parent_of(label) for label in classes},
        descriptions={label: CATEGORY_NAMES[label] for label in classes},
        similarity=_cross_listing(papers.loc[common, "listed"], classes),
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
