"""Encoders from the hub's cache, with no network or with a mock of the hub."""

import json
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub as hub
import numpy as np
import pytest
import quick
from sentence_transformers import SentenceTransformer

from pyro_corrbm import Encoder, load
from pyro_corrbm._features import pretrained

NAME, MAIN, CONVERTED = "someone/tiny", "a" * 40, "b" * 40
TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]
SETTINGS = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]


@pytest.fixture(scope="module")
def published(tiny_encoder, tmp_path_factory):
    """Without its settings it would be mean-pooled, and have no prompt."""
    model = SentenceTransformer(tiny_encoder, prompts={"query": "the "}, default_prompt_name="query")
    model[1] = type(model[1])(32, pooling_mode="max")
    model.save(str(folder := tmp_path_factory.mktemp("published")), create_model_card=False)
    return folder


@pytest.fixture
def attempts(monkeypatch):
    """The network is down, and these are the attempts to reach it."""
    tried = []

    def refuse(*address, **_):
        tried.append(address)
        raise socket.gaierror("The network is down")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    hub.close_session()
    return tried


@pytest.fixture
def cache(tmp_path, monkeypatch, attempts):
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path / "hub"))
    pretrained._load.cache_clear()
    (repository := tmp_path / "hub" / "models--someone--tiny").joinpath("refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(MAIN)
    return repository


def files_of(folder):
    return [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]


def downloaded(folder, cache, commit=MAIN, listed=False):
    snapshot = shutil.copytree(folder, cache / "snapshots" / commit)
    if listed:
        (cache / "trees").mkdir(exist_ok=True)
        files = {name: {"size": 1, "blob_id": commit} for name in files_of(folder)}
        (cache / "trees" / f"{commit}.json").write_text(json.dumps({"format_version": 1, "files": files}))
    return snapshot


def encoded(name):
    return Encoder(name, precision="float32", runtime="torch").encode(TEXTS)


@pytest.mark.parametrize("listed", [False, True])
def test_a_cached_encoder_never_asks_the_network(published, cache, attempts, listed):
    downloaded(published, cache, listed=listed)
    np.testing.assert_array_equal(encoded(NAME), encoded(published))
    assert attempts == []


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("file", [*SETTINGS, "tokenizer_config.json", "1_Pooling/config.json"])
def test_an_incomplete_cache_is_an_error_and_never_another_encoder(published, cache, file, listed):
    (downloaded(published, cache, listed=listed) / file).unlink()
    with pytest.raises(OSError, match="not whole in the hub's cache"):
        encoded(NAME)


@pytest.mark.parametrize("listed", [False, True])
def test_a_plain_encoder_loads_if_its_settings_are_known_to_be_absent(tiny_encoder, cache, attempts, listed):
    downloaded(Path(tiny_encoder), cache, listed=listed)
    if not listed:
        (absent := cache / ".no_exist" / MAIN).mkdir(parents=True)
        (absent / "modules.json").touch()
    np.testing.assert_array_equal(encoded(NAME), encoded(tiny_encoder))
    assert attempts == []


@pytest.fixture
def requests(published, cache, monkeypatch):
    """The hub's main has only a pickle. Its pull requests are those in this list."""
    main, pulls = downloaded(published, cache), []
    (main / "model.safetensors").rename(main / "pytorch_model.bin")
    downloaded(published, cache, CONVERTED)

    def model_info(name, revision, timeout):
        files = files_of(cache / "snapshots" / (revision or MAIN))
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=file) for file in files])

    def commits(name, revision):
        return [SimpleNamespace(commit_id=commit) for commit in revision]

    download, read = hub.snapshot_download, pretrained._read
    monkeypatch.setattr(
        hub, "snapshot_download", lambda *a, **k: download(*a, **k | {"local_files_only": True})
    )
    monkeypatch.setattr(pretrained, "_read", lambda *args, offline=True: read(*args, offline=True))
    monkeypatch.setattr(hub, "model_info", model_info)
    monkeypatch.setattr(hub, "get_repo_discussions", lambda *args, **kwargs: pulls)
    monkeypatch.setattr(hub, "list_repo_commits", commits)
    return pulls


def test_a_model_of_pickles_is_read_from_its_conversion_and_loads_again(requests, tmp_path, monkeypatch):
    requests += [SimpleNamespace(git_reference=line) for line in (["c" * 40, "d" * 40], [CONVERTED, MAIN])]
    original = quick.dirichlet(encoder=Encoder(NAME, runtime="torch")).fit(TEXTS, LABELS)
    original.save(tmp_path / "model")
    manifest = json.loads((file := tmp_path / "model" / "model.json").read_text())
    assert manifest["encoder"]["revision"] == CONVERTED
    monkeypatch.setattr(hub, "model_info", None)
    for recorded in (CONVERTED, MAIN):  # formats up to 5 recorded main's commit
        manifest["encoder"]["revision"] = recorded
        file.write_text(json.dumps(manifest))
        np.testing.assert_array_equal(load(file.parent).predict_proba(TEXTS), original.predict_proba(TEXTS))


def test_a_model_of_pickles_without_a_conversion_is_refused(requests):
    with pytest.raises(OSError, match="never unpickled"):
        encoded(NAME)
