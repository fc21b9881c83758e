"""How much of a pile is read to find 95% of what is sought, and until it is safe to stop."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from pyro_corrbm import LabellingProject
from pyro_corrbm._labelling.recall import Reading

from .data import ENCODER, dataset
from .markdown import Tables, estimate
from .store import CACHE, Record, stored
from .timing import environment

NAMES, STARTS, _BATCH = ("review_software", "review_nudging", "review_depression", "news20"), range(10), 10
# Model-written, from the titles of the reviews.
DESCRIPTIONS = {
    "review_software": "A systematic literature review in software engineering",
    "review_nudging": "Nudging healthcare professionals towards evidence-based medicine",
    "review_depression": "An animal model of depression, studied in vivo",
}


def task(name: str, start: int) -> tuple[list[str], np.ndarray, list[int]]:
    """The texts, which are sought, and one of each kind to start from. In news20, starts vary the group."""
    rows = dataset(name).train if name in DESCRIPTIONS else dataset(name).test.drop_duplicates("text")
    sought = (
        rows["label"] == ("include" if name in DESCRIPTIONS else np.unique(rows["label"])[2 * start])
    ).to_numpy()
    rng = np.random.default_rng(start)
    return rows["text"].tolist(), sought, [int(rng.choice(np.flatnonzero(own))) for own in (sought, ~sought)]


def _read_to_find(order: list[int], sought: np.ndarray) -> float:
    """If the reading stopped short, the rest counts as read."""
    enough = sought[order].cumsum() >= 0.95 * sought.sum()
    return float(enough.argmax() + 1) / len(sought) if enough.any() else 1.0


@stored
def screened(name: str, start: int, described: bool) -> Record:
    texts, sought, order = task(name, start)
    labels, order = np.where(sought, "include", "exclude"), [] if described else order
    # Draws go by a hash of the text and its columns, so this column gives each start its own.
    pile = pd.DataFrame({"text": texts, "start": start})
    options = {"descriptions": {"include": DESCRIPTIONS[name]} if described else None, "columns": ["start"]}
    with (
        TemporaryDirectory() as folder,
        LabellingProject(
            Path(folder, "review.corrbm"),
            pile,
            classes=["include", "exclude"],
            find="include",
            encoder=ENCODER,
            layers=False,
            **options,  # type: ignore[arg-type]
        ) as project,
    ):
        project.record(order, labels[order])
        while not project.recall_reached(0.95, confidence=0.95):
            order += (rows := project.next(_BATCH)["row"].tolist())
            project.record(rows, labels[rows])
    return {
        "read": _read_to_find(order, sought),
        "stop": len(order) / len(sought),
        "recall": sought[order].sum() / sought.sum(),
    }


@stored
def screened_by_asreview(name: str, start: int) -> Record:
    texts, sought, first = task(name, start)
    command: list[str | Path] = [
        environment("asreview", "asreview==3.0.8"),
        "-I",
        Path(__file__).with_name("asreview_peer.py"),
    ]
    given = json.dumps([texts, sought.tolist(), first, _BATCH])
    order = json.loads(
        subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True, cwd=CACHE).stdout
    )
    return {"read": _read_to_find(order, sought)}


@stored
def hidden_finds(runs: int) -> Record:
    """The worst case: 94 of 100 sought texts come first, and the model ranks the other 6 last of 1,000."""
    rng, sought = np.random.default_rng(0), np.repeat([True, False, True], [94, 900, 6])
    missed = 0
    for _ in range(runs):
        order, drawn = list[int](), list[bool]()
        sample = rng.permutation(len(sought))
        while not (reading := Reading(sought[order], np.array(drawn, bool), len(sought))).reaches(0.95, 0.95):
            queue = sample if (is_dry := reading.has_run_dry) else np.arange(len(sought))
            order += (rows := queue[~np.isin(queue, order)][:_BATCH].tolist())
            drawn += [is_dry] * len(rows)
        missed += sought[order].sum() < 95
    # The usual test takes the ranked texts for random ones, and here stops in every run or in none.
    stops = hypergeom.cdf(0, 906, 5, np.arange(1, 901)) < 0.05
    return {"missed": missed / runs, "missed_by_hypergeometric": float(stops.any())}


def tables() -> Tables:
    rows = []
    for name in NAMES:
        own = pd.DataFrame(screened(name, start, False) for start in STARTS)
        peer = pd.DataFrame(screened_by_asreview(name, start) for start in STARTS)
        rows.append(
            {
                "Pile": name,
                "Read to find 95%": estimate(100 * own["read"], 1),
                "By ASReview": estimate(100 * peer["read"], 1),
                "From a description": f"{100 * screened(name, 0, True)['read']:.1f}"
                if name in DESCRIPTIONS
                else "",
                "Read at the stop": estimate(100 * own["stop"], 1),
                "Lowest recall": f"{100 * own['recall'].min():.1f}",
                "Stops under 95%": f"{(own['recall'] < 0.95).sum()} of {len(own)}",
            }
        )
    worst = hidden_finds(2000)
    tests = {
        "`recall_reached`": "missed",
        "The hypergeometric test on ranked texts": "missed_by_hypergeometric",
    }
    return {
        "screening": rows,
        "hidden-finds": [
            {"Test": name, "Stops too early, %": f"{100 * worst[own]:.1f}"} for name, own in tests.items()
        ],
    }
