"""CLINC150: short requests to a virtual assistant."""

from __future__ import annotations

import json

import pandas as pd

from ._dataset import Dataset
from ._download import Source

SOURCE = Source(
    name="clinc150",
    repository="clinc/oos-eval",
    commit="828f8093932c8fe6ca7936c3d2e52903b1c523de",
    folder="data",
    checksums={
        "data_full.json": "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
        "domains.json": "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a",
    },
)


def clinc150() -> Dataset:
    """150 intents in 10 domains, with out-of-scope queries, in the authors' own split.

    Larson et al., "An Evaluation Dataset for Intent Classification and Out-of-Scope Prediction",
    EMNLP-IJCNLP 2019. CC BY 3.0.
    """
    parts = json.loads(SOURCE.fetch("data_full.json").read_bytes())
    domains = json.loads(SOURCE.fetch("domains.json").read_bytes())

    def table(*names: str) -> pd.DataFrame:
        return pd.DataFrame([row for name in names for row in parts[name]], columns=["text", "label"])

    return Dataset(
        name=SOURCE.name,
        train=table("train"),
        test=table("test"),
        validation=table("val"),
        out_of_scope=table("oos_test"),
        validation_out_of_scope=table("oos_train", "oos_val"),
        taxonomy=dict(sorted((label, domain) for domain, labels in domains.items() for label in labels)),
    )
