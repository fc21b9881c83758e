"""An encoder's ONNX graph, kept on disk so that it is converted once."""

from __future__ import annotations

import hashlib
import json
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

import torch
from platformdirs import user_cache_path

from ..._utils.atomic import replacing
from ..._version import __version__
from ..network import Network
from .int8 import quantised
from .tracing import encoder_graph

_MOST_KEPT = 8


def graph_of(network: Network, int8: bool) -> bytes:
    """The cache only saves time, so a damaged file or a folder that cannot be written is passed over."""
    folder = Path(os.environ.get("CORRBM_GRAPHS") or user_cache_path("pyro-corrbm") / "graphs").expanduser()
    if (key := _key(network, int8)) is not None:
        with suppress(OSError):
            for file in folder.glob(f"{key}-*.onnx"):
                if file.name == _name(key, graph := file.read_bytes()):
                    with suppress(OSError):
                        file.touch()
                    return graph
    graph = quantised(graph_of(network, False)) if int8 else encoder_graph(network)
    if key is not None:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / _name(key, graph)) as file:
                file.write_bytes(graph)
            for file in sorted(folder.glob(f"{'[0-9a-f]' * 32}-*.onnx"), key=os.path.getmtime)[:-_MOST_KEPT]:
                file.unlink()
    return graph


def _key(network: Network, int8: bool) -> str | None:
    """None for weights that no commit or folder's hash stands for."""
    import sentence_transformers
    import transformers

    if not re.fullmatch("[0-9a-f]{40}", network.revision or ""):
        return None
    versions = [__version__, torch.__version__, transformers.__version__, sentence_transformers.__version__]
    settings = [network.revision, network.prompt, network.max_length, network.dimension, int8, versions]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:32]


def _name(key: str, graph: bytes) -> str:
    return f"{key}-{zlib.crc32(graph):08x}.onnx"
