"""Timing things side by side, and the environments that some of them need."""

from __future__ import annotations

import platform
import re
import subprocess
import time
import venv
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from .store import CACHE

_INSTRUCTIONS = {"avx512_vnni": "VNNI", "avx_vnni": "VNNI", "avx512_bf16": "bfloat16", "amx_bf16": "AMX"}


def timed(work: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - start, result


def in_turns(contestants: Mapping[str, Callable[[], object]], turns: int = 3) -> dict[str, float]:
    """Each one's median seconds. They take turns, so that a slow spell of the machine falls on all."""
    rounds = [{name: timed(work)[0] for name, work in contestants.items()} for _ in range(turns)]
    return {name: median(seconds[name] for seconds in rounds) for name in contestants}


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(threads)


@cache
def processor() -> str:
    """Its name, with the cores in use and the instructions that decide an encoder's speed."""
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"model name\s*: (.*)", info)
    has = dict.fromkeys(short for flag, short in _INSTRUCTIONS.items() if flag in info.split())
    plain = re.sub(r"\((R|TM)\)| Processor| CPU", "", name[1] if name else platform.processor())
    return f"{plain} ({', '.join([f'{torch.get_num_threads()} cores', *has])})"


@cache
def environment(name: str, *requirements: str) -> Path:
    """The interpreter of an environment that has these packages alone."""
    folder = CACHE / "environments" / name
    python = folder / ("Scripts/python.exe" if platform.system() == "Windows" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-I", "-m", "pip", "install", "--quiet", *requirements], check=True)
    return python
