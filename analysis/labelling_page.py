"""How long a rater waits for the labelling page, on a new pile of 20,000 texts and 77 classes."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from pyro_corrbm import LabellingProject

from .data import dataset
from .markdown import Tables
from .store import Record, stored
from .timing import processor

_TEXTS, _LABELS, _PACE = 20_000, 400, 0.75  # seconds that the simulated rater takes for a text
# From the key to the frame after the one that shows the next text.
_STOPWATCH = """() => {
  let pressed;
  addEventListener("keydown", (event) => { pressed = event.timeStamp; }, true);
  window.nextShown = () => new Promise((resolve) => new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - pressed)));
  }).observe(document.querySelector(".about"), { childList: true }));
}"""


def pile() -> pd.DataFrame:
    """Banking77 has 13,083 texts, so some come again with a greeting."""
    rows = pd.concat([dataset("banking77").train, dataset("banking77").test]).drop_duplicates("text")
    again = rows.sample(_TEXTS - len(rows), random_state=0)
    return pd.concat([rows, again.assign(text="Hello. " + again["text"])], ignore_index=True)


@stored
def page_speed(machine: str) -> Record:
    from playwright.sync_api import sync_playwright

    rows = pile()
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        rows[["text"]].to_csv(texts := Path(folder, "pile.csv"), index=False)
        project, classes = Path(folder, "work.corrbm"), ",".join(rows["label"].unique())
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = [
            sys.executable,
            "-m",
            "pyro_corrbm",
            "label",
            texts,
            "--classes",
            classes,
            "--project",
            project,
        ]
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout is not None
            try:
                page.goto(server.stdout.readline().split()[1])
                page.wait_for_selector(".options li")
                first_text = time.perf_counter() - start
                steps = _label(page, rows["label"], start)
            finally:
                server.terminate()
        assert len(LabellingProject(project).to_frame()) == _LABELS
    busy = steps.query("refitting")["shown"]
    return {
        "first_text": first_text,
        "first_suggestion": steps.query("suggested")["time"].min(),
        "all_encoded": steps.query("encoded")["time"].min(),
        "during_refits": len(busy),
        "shown_median": busy.median(),
        "shown_p95": busy.quantile(0.95),
        "learned_median": steps["learned"].median(),
        "learned_most": steps["learned"].max(),
    }


def _label(page: Any, labels: pd.Series, start: float) -> pd.DataFrame:
    panels: list[tuple[float, Record]] = []
    page.on(
        "response", lambda own: panels.append((time.perf_counter() - start, own.json()["panel"]["model"]))
    )
    page.evaluate(_STOPWATCH)
    steps = []
    for _ in range(_LABELS):
        row = int(re.findall(r"\d+", page.inner_text(".about"))[0])
        suggested = page.locator(".options kbd").count() > 0
        page.keyboard.insert_text(labels[row])
        page.evaluate("() => { window.shown = nextShown(); }")
        pressed = time.perf_counter() - start
        page.keyboard.press("Enter")
        steps.append({"time": pressed, "shown": page.evaluate("() => window.shown"), "suggested": suggested})
        page.wait_for_timeout(1000 * _PACE)
        done, pile = (model := panels[-1][1])["encoded"] or (0, 1)
        steps[-1] |= {"refitting": bool(model["refitting"]), "encoded": done == pile}
    page.wait_for_timeout(10_000)
    # The page hears of a new choice with its next answer, so these waits are upper bounds.
    heard, seen = np.array([(when, model["decisions"] or 0) for when, model in panels]).T
    table = pd.DataFrame(steps)
    learned = heard[np.searchsorted(seen, np.arange(1, _LABELS + 1))] - table["time"]
    return table.assign(learned=learned.where(table["suggested"].cummax()))


def tables() -> Tables:
    own = page_speed(processor())
    figures = {
        "The first text shows": f"{own['first_text']:.1f} s",
        "The first suggestions show": f"{own['first_suggestion']:.0f} s",
        "The whole pile is encoded": f"{own['all_encoded']:.0f} s",
        f"The next text shows during a refit: median and 95th percentile of {own['during_refits']:.0f}": (
            f"{own['shown_median']:.0f} and {own['shown_p95']:.0f} ms"
        ),
        "The choice has learned from a label: median and longest": (
            f"{own['learned_median']:.1f} and {own['learned_most']:.1f} s"
        ),
    }
    return {"page-speed": [{"Until": name, own["machine"]: value} for name, value in figures.items()]}
