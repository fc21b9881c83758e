"""sentence-transformers on each of its back ends, whose packages need an environment of their own.

It is run as a script with a model's name. Each line of input is a back end and texts to encode, in JSON.
"""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from functools import cache
from typing import Any

BACK_ENDS: dict[str, dict[str, Any]] = {
    "`encode`": {},
    "`encode`, ONNX": {"backend": "onnx", "model_kwargs": {"export": True}},
    "`encode`, OpenVINO in float32": {
        "backend": "openvino",
        "model_kwargs": {"export": True, "ov_config": {"INFERENCE_PRECISION_HINT": "f32"}},
    },
    "`encode`, OpenVINO as it chooses": {"backend": "openvino", "model_kwargs": {"export": True}},
}


@cache
def _model(name: str, back_end: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, device="cpu", **BACK_ENDS[back_end])


if __name__ == "__main__":
    for line in sys.stdin:
        back_end, texts = json.loads(line)
        with redirect_stdout(sys.stderr):
            count = len(_model(sys.argv[1], back_end).encode(texts))
        print(count, flush=True)
