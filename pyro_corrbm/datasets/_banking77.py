"""Banking77: customers' questions to a bank."""

from __future__ import annotations

import pandas as pd

from ._dataset import Dataset
from ._download import Source

SOURCE = Source(
    name="banking77",
    repository="PolyAI-LDN/task-specific-datasets",
    commit="57ec275d8078af65b7731c2a98be812d844a6d6b",
    folder="banking_data",
    checksums={
        "train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
        "test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
    },
)


def banking77() -> Dataset:
    """77 closely related intents without a taxonomy, in the authors' own split.

    Casanueva et al., "Efficient Intent Detection with Dual Sentence Encoders", NLP for ConvAI 2020.
    CC BY 4.0.
    """
    return Dataset(name=SOURCE.name, train=_table("train.csv"), test=_table("test.csv"))


def _table(file: str) -> pd.DataFrame:
    rows = pd.read_csv(SOURCE.fetch(file), dtype=str, keep_default_na=False)
    return rows.rename(columns={"category": "label"})
