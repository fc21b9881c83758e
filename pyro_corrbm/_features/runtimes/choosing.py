"""Which runtime an encoder's options ask for, and which is next if that cannot run it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec

from ..._utils.messages import listing
from ..network import Network
from .engines import GraphRuntime, OnnxRuntime, OpenVino, Runtime, Torch
from .tracing import ConversionError

_FASTEST_FIRST: tuple[type[Runtime], ...] = (OnnxRuntime, OpenVino, Torch)


def candidates(wanted: str, precision: str, device: str) -> list[type[Runtime]]:
    """The runtimes that fit the options, fastest first; an error if there are none."""
    names = ["auto", *(runtime.name for runtime in _FASTEST_FIRST)]
    if wanted not in names:
        raise ValueError(f"runtime must be one of {listing(names)}; got {wanted!r}.")
    named = [runtime for runtime in _FASTEST_FIRST if wanted in ("auto", runtime.name)]
    if not (precise := [runtime for runtime in named if precision in runtime.precisions]):
        raise ValueError(f"runtime={wanted!r} has no {precision}; it has {listing(named[0].precisions)}.")
    if not (placed := [runtime for runtime in precise if device.startswith("cpu") or runtime is Torch]):
        raise ValueError(
            f"runtime={wanted!r} with precision={precision!r} runs on the CPU, not on {device!r}."
        )
    if not (installed := [runtime for runtime in placed if find_spec(runtime.name)]):
        raise ValueError(f"The package {placed[0].name} is needed for {precision}, but it is not installed.")
    return installed


def first_that_runs(
    runtimes: list[type[Runtime]], precision: str, network_in: Callable[[str], Network]
) -> Runtime:
    """``network_in`` gives the network with its weights in a precision."""
    for runtime in runtimes:
        if not issubclass(runtime, GraphRuntime):
            return runtime(network_in(precision), precision)
        if isinstance(result := _converted(runtime, network_in("float32"), precision), Runtime):  # type: ignore[arg-type]
            return result
    raise ConversionError(
        f"This encoder cannot run on {runtimes[-1].name} in {precision}, since {result}. "
        "Leave runtime and precision at 'auto' to use PyTorch."
    )


@lru_cache(maxsize=4)
def _converted(runtime: type[GraphRuntime], network: Network, precision: str) -> Runtime | str:
    """The runtime, or why it failed, so that neither is worked out again."""
    try:
        return runtime(network, precision)
    except ConversionError as error:
        return str(error)
