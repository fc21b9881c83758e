"""Finding a model by name or folder, loading it once for the whole process, and saving it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from .._utils.messages import listing
from .._utils.randomness import seeded
from .inner_layers import watch_layers
from .network import PROBES, TOKENIZER_TURN, Network, agree
from .reader import Source
from .revisions import cached_snapshot, fetched_commit, folder_revision, former_revisions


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


def load_network(source: Source, device: str, precision: str) -> Network:
    return _load(located(source), device, precision)


def located(source: Source) -> Source:
    """A folder's has its whole path and its present revision, and is refused if it has changed."""
    name, folder = source.name, Path(source.name).expanduser()
    if folder.is_dir():
        if not any((folder / file).is_file() for file in ("config.json", "modules.json")):
            raise ValueError(f"The folder {name!r} holds no encoder: it has no config.json or modules.json.")
        found, revision = folder_revision(folder), source.revision
        if revision not in (None, found) and revision not in former_revisions(folder):
            raise ValueError(f"The encoder in {name!r} has changed: its revision is {found}, not {revision}.")
        source = source._replace(name=str(folder.resolve()), revision=found)
    elif name.startswith((".", "~")) or folder.is_absolute() or len(folder.parts) > 2:
        raise FileNotFoundError(f"There is no encoder folder at {name!r}.")
    return source


@lru_cache(maxsize=2)
@seeded(0)  # layers that a checkpoint lacks are drawn at random
def _load(source: Source, device: str, precision: str) -> Network:
    name, local = source.name, Path(source.name).is_dir()
    try:
        model, revision = (_read(name, device), source.revision) if local else _from_hub(source, device)
    except Exception as error:  # those of the network and of damaged files have no common base
        if "trust_remote_code" in str(error):
            raise ValueError(
                f"The encoder {name!r} needs code of its own, which is never run here. Choose another, or "
                "embed the texts yourself and use encoder=None."
            ) from error
        what = "is no folder, is not whole in the hub's cache, and could not be fetched from the hub"
        raise OSError(
            f"The encoder {name!r} {'has missing or damaged files' if local else what}: {error}"
        ) from error
    tokenizer = model.tokenizer
    if not hasattr(tokenizer, "all_special_tokens"):
        raise ValueError(
            f"{name!r} is not a transformer encoder. Embed the texts yourself and use encoder=None."
        )
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    transformers = [module for module in model.modules() if hasattr(module, "input_formatter")]
    for transformer in transformers:
        _set_up_for_texts(transformer, source.lenient)
        watch_layers(transformer.model)
    network = Network(model, source._replace(revision=revision)).eval()
    if not source.lenient and (missing := _missing_weights(network, transformers)):
        raise OSError(f"The encoder {name!r} lacks weights, which would be random: {listing(missing, 3)}.")
    return network.frozen(precision)


def _read(name: str, device: str, commit: str | None = None, offline: bool = False) -> Any:
    from sentence_transformers import SentenceTransformer

    weights = {"use_safetensors": True, "dtype": torch.float32}
    with _without_transformers_bars():
        model = SentenceTransformer(
            name, revision=commit, device=device, local_files_only=offline, model_kwargs=weights
        )
    if (special := getattr(model.tokenizer, "all_special_tokens", None)) and len(model.tokenizer) <= len(
        special
    ):
        raise OSError("it lacks its tokenizer's files, so every word would be unknown")
    return model


def _from_hub(source: Source, device: str) -> tuple[Any, str]:
    """The model and its commit. The network is used only if the cache falls short."""
    from sentence_transformers.util.misc import ORIGINAL_TRANSFORMER_MODELS

    name = source.name
    if "/" not in name and name.lower() not in ORIGINAL_TRANSFORMER_MODELS:
        name = f"sentence-transformers/{name}"
    with suppress(OSError, TypeError, ValueError):
        snapshot = cached_snapshot(name, source.revision)
        return _read(str(snapshot), device, offline=True), snapshot.name
    commit = fetched_commit(name, source.revision)
    return _read(name, device, commit), commit


def _set_up_for_texts(transformer: Any, lenient: bool) -> None:
    """A text is only ever a text, its vector does not depend on its batch, and its limit is the true one."""
    modalities = [kind for kind in transformer.modality_config if kind in ("text", "message")]
    transformer.modality_config = {kind: transformer.modality_config[kind] for kind in modalities}
    transformer.input_formatter.supported_modalities = modalities  # or "pic.png" is read as that file
    transformer.config_keys = [*transformer.config_keys, "do_lower_case"]  # what saving keeps
    if transformer.tokenizer is None:
        return
    settings = [transformer.processing_kwargs.get(part, {}) for part in ("text", "common")]
    # Padding on the left shifts the positions by the batch's length. Only generation insists on it.
    generates = transformer.transformer_task in ("text-generation", "any-to-any")
    pads_right = not generates and all(own.get("padding") != "max_length" for own in settings)
    for own in settings:
        if pads_right:
            transformer.tokenizer.padding_side = "right"
            own.pop("padding_side", None)
        if not lenient:
            transformer.max_seq_length = own.pop("max_length", None) or transformer.max_seq_length
    for part in transformer.modules():  # RoBERTa's positions start after its padding index
        table, start = getattr(part, "position_embeddings", None), getattr(part, "padding_idx", None)
        if isinstance(table, torch.nn.Embedding) and isinstance(start, int):
            transformer.max_seq_length = min(transformer.max_seq_length, table.num_embeddings - start - 1)


def _missing_weights(network: Network, transformers: list[Any]) -> list[str]:
    """Those that the checkpoint lacked and that the vectors depend on, as they do not on BERT's pooler."""
    drawn = {
        name: weights.requires_grad_()
        for transformer in transformers
        for name, weights in transformer.model.named_parameters()
        if not getattr(weights, "_is_hf_initialized", False)
    }
    if not drawn:
        return []
    total = network(network.tokenize(PROBES[:1])).sum()
    gradients = torch.autograd.grad(total, list(drawn.values()), allow_unused=True)
    return [name for name, gradient in zip(drawn, gradients, strict=True) if gradient is not None]


def save_network(network: Network, folder: Path) -> None:
    """Write the whole encoder, in any process of a launcher."""
    for module in network.modules():
        if hasattr(module, "should_save_on_this_rank"):  # by default, all but the first skip the weights
            setattr(module, "should_save_on_this_rank", bool)  # noqa: B010
    with TOKENIZER_TURN, _without_transformers_bars():
        network.model.save(str(folder), create_model_card=False)
    if not any(folder.rglob("*.safetensors")):
        raise OSError("transformers wrote no weights for the encoder. Save from the first process alone.")


def read_back(folder: Path, network: Network) -> tuple[str, list[list[float]]]:
    """The revision and probes of a saved copy, which must give the network's vectors."""
    revision = folder_revision(folder)
    copy = _load.__wrapped__(network.source._replace(name=str(folder), revision=revision), "cpu", "float32")
    if not agree(copy.probes, network.probes, network.copy_tolerance):
        raise OSError("The encoder's copy gives other vectors when it is read back, so nothing was saved.")
    return revision, copy.probes.tolist()


@contextmanager
def _without_transformers_bars() -> Iterator[None]:
    """Reading or writing weights is quick, but transformers draws a bar for it. Downloads keep theirs."""
    from transformers.utils import logging

    shown, logging._tqdm_active = logging._tqdm_active, False
    try:
        yield
    finally:
        logging._tqdm_active = shown
