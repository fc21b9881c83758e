"""Tables in the docs and in analysis/README.md.

Each stands between ``<!-- table: name -->`` and ``<!-- end -->``.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from .store import Record

ROOT = Path(__file__).parent.parent
Tables = dict[str, list[Record]]

# Each metric's heading, multiplier and decimals.
METRICS = {
    "accuracy": ("Accuracy, %", 100, 1),
    "macro_f1": ("Macro-F1, %", 100, 1),
    "nll": ("NLL", 1, 3),
    "ece": ("ECE", 1, 3),
    "ece_floor": ("ECE floor", 1, 3),
    "coverage": ("Coverage, %", 100, 1),
    "width": ("Width", 1, 2),
    "ranking_accuracy": ("Ranking", 1, 3),
    "ranking_cross_listing": ("Ranking, cross-listing", 1, 3),
}


def estimate(values: Iterable[float], decimals: int, sign: str = "") -> str:
    """The mean, and its standard error if there are several values."""
    series = pd.Series(list(values), dtype=float).dropna()
    if len(series) < 2:
        return f"{series.iloc[0]:{sign}.{decimals}f}" if len(series) else ""
    return f"{series.mean():{sign}.{decimals}f} ± {series.sem():.{decimals}f}"


def cells(runs: pd.DataFrame, metrics: Iterable[str], sign: str = "") -> Record:
    """A table's cells from one row of ``runs`` a seed."""
    shown = {metric: METRICS[metric] for metric in metrics if metric in runs}
    return {
        heading: estimate(factor * runs[metric], decimals, sign)
        for metric, (heading, factor, decimals) in shown.items()
    }


def render(rows: list[Record]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, ["---"] * len(headings), *([row.get(h, "") for h in headings] for row in rows)]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def fill_docs(tables: Mapping[str, list[Record]]) -> None:
    def fill(match: re.Match[str]) -> str:
        return match[1] + render(tables[match[2]]) + match[3] if match[2] in tables else match[0]

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("analysis/*.md")]:
        old = page.read_text(encoding="utf-8")
        if (new := re.sub(r"(?s)(<!-- table: (\S+) -->\n).*?(<!-- end -->)", fill, old)) != old:
            page.write_text(new, encoding="utf-8")
    for name, rows in tables.items():
        print(f"{name}\n{render(rows)}")
