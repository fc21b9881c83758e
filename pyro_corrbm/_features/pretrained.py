"""Finding a model by name or folder, loading it once for the whole process, and saving it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import torch

from .._utils.messages import warn
from .._utils.randomness import seeded
from .network import TOKENIZER_TURN, Network
from .revisions import folder_revision, former_revisions, hub_revision


def choose_device(device: str | None) -> str:
    if device is None:
        if not torch.cuda.is_available():
            return "cpu"
        # Under a launcher each process has its own card, which may be the only one that it sees.
        return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        raise ValueError(f"device={device!r} was asked for, but PyTorch sees no CUDA device.")
    return str(device)


def has_bfloat16(device: str) -> bool:
    """Whether the hardware multiplies bfloat16 itself; emulation is slower than float32."""
    if device.startswith("cuda"):
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def load_network(
    name: str,
    revision: str | None,
    device: str,
    precision: str,
    prompt: str | None,
    max_length: int | None,
    format_1: bool,
) -> Network:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not any((folder / file).is_file() for file in ("config.json", "modules.json")):
            raise ValueError(f"The folder {name!r} holds no encoder: it has no config.json or modules.json.")
        found = folder_revision(folder)
        if revision not in (None, found) and revision not in former_revisions(folder):
            raise ValueError(f"The encoder in {name!r} has changed: its revision is {found}, not {revision}.")
        name, revision = str(folder.resolve()), found
    elif name.startswith((".", "~")) or folder.is_absolute() or len(folder.parts) > 2:
        raise FileNotFoundError(f"There is no encoder folder at {name!r}.")
    return _load(name, revision, device, precision, prompt, max_length, format_1)


@lru_cache(maxsize=2)
@seeded(0)  # layers that a checkpoint lacks are drawn at random
def _load(
    name: str,
    revision: str | None,
    device: str,
    precision: str,
    prompt: str | None,
    max_length: int | None,
    format_1: bool,
) -> Network:
    from sentence_transformers import SentenceTransformer

    local = Path(name).is_dir()
    try:
        with _without_transformers_bars():
            model = SentenceTransformer(
                name,
                revision=None if local else revision,
                device=device,
                model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            )
    except (OSError, TypeError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise ValueError(
                f"The encoder {name!r} needs code of its own, which is never run here. Choose another, or "
                "embed the texts yourself and use encoder=None."
            ) from error
        what = (
            "has missing or damaged files" if local else "is no folder, and could not be fetched from the hub"
        )
        raise OSError(f"The encoder {name!r} {what}: {error}") from error
    tokenizer = model.tokenizer
    if not hasattr(tokenizer, "all_special_tokens"):
        raise ValueError(
            f"{name!r} is not a transformer encoder. Embed the texts yourself and use encoder=None."
        )
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise OSError(f"The encoder {name!r} lacks its tokenizer's files, so every word would be unknown.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    if not (pinned := revision if local else hub_revision(name, revision)):
        warn(f"No commit was found for the encoder {name!r}, so a saved model will not notice a change.")
    return Network(model, pinned or revision, prompt, max_length, format_1).frozen(precision)


def save_network(network: Network, folder: Path) -> None:
    """Write the whole encoder, in any process of a launcher."""
    for module in network.modules():
        if hasattr(module, "should_save_on_this_rank"):  # by default, all but the first skip the weights
            setattr(module, "should_save_on_this_rank", bool)  # noqa: B010
    with TOKENIZER_TURN, _without_transformers_bars():
        network.model.save(str(folder), create_model_card=False)
    if not any(folder.rglob("*.safetensors")):
        raise OSError("transformers wrote no weights for the encoder. Save from the first process alone.")


@contextmanager
def _without_transformers_bars() -> Iterator[None]:
    """Reading or writing weights is quick, but transformers draws a bar for it. Downloads keep theirs."""
    from transformers.utils import logging

    shown, logging._tqdm_active = logging._tqdm_active, False
    try:
        yield
    finally:
        logging._tqdm_active = shown
