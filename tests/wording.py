"""Texts whose class is in words that the tiny encoder does not know, so that only words can learn it."""

import numpy as np

CLASSES = ("ant", "bee", "cat")
SIGNS = {"ant": ("zqa", "zqb"), "bee": ("zqc", "zqd"), "cat": ("zqe", "zqf")}
FILLER = "the of a in and to with on by for cell fuel reactor".split()  # noqa: SIM905


def rows(per_class=15, seed=0):
    rng, texts, labels = np.random.default_rng(seed), [], [*CLASSES] * per_class
    for label in labels:
        texts.append(" ".join(rng.permutation([*rng.choice(FILLER, 6), rng.choice(SIGNS[label])])))
    return texts, labels
