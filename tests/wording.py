"""Texts whose class is in words that the tiny encoder does not know, so that only words can learn it."""

import numpy as np
import pandas as pd

CLASSES = ("ant", "bee", "cat")
SIGNS = {"ant": ("zqa", "zqb"), "bee": ("zqc", "zqd"), "cat": ("zqe", "zqf")}
FILLER = "the of a in and to with on by for cell fuel reactor".split()  # noqa: SIM905


def rows(per_class=15, seed=0):
    rng, texts, labels = np.random.default_rng(seed), [], [*CLASSES] * per_class
    for label in labels:
        texts.append(" ".join(rng.permutation([*rng.choice(FILLER, 6), rng.choice(SIGNS[label])])))
    return texts, labels


def tickets(count, seed=0):
    """A word of the title decides the label, or else the channel, or else the age."""
    rng = np.random.default_rng(seed)
    label = rng.permutation(np.resize(["word", "phone", "old", "other"], count))
    columns = {
        "title": np.where(label == "word", "zqa", rng.choice(["the", "", "of"], count)),
        "body": [" ".join(rng.choice(FILLER, 6)) for _ in label],
        "channel": np.where(label == "phone", "<phone>", rng.choice(["mail", "web"], count)),
        "age": np.where(label == "old", rng.integers(70, 90, count), rng.integers(18, 60, count)),
        "noise": rng.normal(size=count).round(2),
    }
    return pd.DataFrame(columns | {"label": label})
