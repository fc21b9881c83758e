"""Results as JSON, written as each one finishes, so that a stopped study resumes."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any

from filelock import FileLock

#: Embeddings, checkpoints and locks, which stay out of the repository.
CACHE = Path("~/.cache/pyro-corrbm").expanduser()
RESULTS = Path(os.environ.get("CORRBM_RESULTS", Path(__file__).parent / "results"))

Record = dict[str, Any]


def stored(measure: Callable[..., Record]) -> Callable[..., Record]:
    """Keep each result in results/<function>.json, beside the arguments that gave it.

    Nothing notices a change in the code: delete the file to measure again.
    """
    path = RESULTS / f"{measure.__name__}.json"

    def read() -> list[Record]:
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else []

    @wraps(measure)
    def lookup(*args: Any) -> Record:
        key = dict(signature(measure).bind(*args).arguments)
        for record in read():
            if key.items() <= record.items():
                return record
        start = time.perf_counter()
        record = key | {name: float(f"{value:.6g}") for name, value in measure(*args).items()}
        print(f"{measure.__name__}{args}: {time.perf_counter() - start:.0f} s", flush=True)
        with FileLock(CACHE / "results.lock"):
            lines = sorted(json.dumps(entry) for entry in [*read(), record])
            partial = path.with_suffix(".partial")
            partial.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")
            partial.replace(path)
        return record

    return lookup
