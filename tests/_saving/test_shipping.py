"""Models that go to another machine or account."""

import json
import os
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import quick
import torch
from cli_support import corrbm, saved, subjects
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense

from pyro_corrbm import DropoutClassifier, Encoder, FineTune, load
from pyro_corrbm._features import pretrained
from pyro_corrbm._features.encoder import DEFAULT_ENCODER
from pyro_corrbm._features.revisions import folder_revision

TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]


@pytest.fixture
def source(tiny_encoder, tmp_path):
    return shutil.copytree(tiny_encoder, tmp_path / "source")


def assert_alike(loaded, original):
    np.testing.assert_array_equal(loaded.predict_proba(TEXTS), original.predict_proba(TEXTS))


def copy_through_macos_and_git(folder):
    for file in [*folder.rglob("*.json"), *folder.rglob("*.txt")]:
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7")


@pytest.mark.parametrize("build", [quick.dirichlet, DropoutClassifier])
def test_a_model_with_its_encoder_needs_nothing_else(build, source, tmp_path):
    original = build(encoder=Encoder(source, prompt="the ", max_length=9)).fit(TEXTS, LABELS)
    original.save(tmp_path / "model", with_encoder=True)
    shutil.rmtree(source)
    folder = (tmp_path / "model").rename(tmp_path / "moved")
    copy_through_macos_and_git(folder)
    loaded = load(folder)
    assert_alike(loaded, original)
    assert len(loaded.suspect_labels()) == 4  # so it is not taken for a fine-tuned one

    for _ in range(2):
        loaded.fit(TEXTS, LABELS).save(folder)
    loaded.save(tmp_path / "again")
    shutil.rmtree(folder)
    loaded.save(tmp_path / "orphan")
    for name in ("again", "orphan"):
        assert_alike(load(tmp_path / name), original)


def test_the_copy_keeps_the_digits_that_bfloat16_drops(source, tmp_path):
    original = quick.dirichlet(encoder=Encoder(source, precision="bfloat16")).fit(TEXTS, LABELS)
    original.save(tmp_path / "model", with_encoder=True)
    (weights,) = (tmp_path / "model").glob("encoder-*/model.safetensors")
    torch.testing.assert_close(load_file(weights), load_file(source / "model.safetensors"), rtol=0, atol=0)
    assert_alike(load(tmp_path / "model"), original)


def test_the_command_line_copies_the_encoder_too(source, corpus, tmp_path):
    file = saved(subjects(corpus.few_shot(2)), tmp_path / "rows.csv")
    corrbm(
        "fit",
        file,
        "--out",
        tmp_path / "model",
        "--encoder",
        source,
        "--prior",
        "dirichlet",
        "--with-encoder",
    )
    shutil.rmtree(source)
    assert len(corrbm("predict", tmp_path / "model", file).table) == 8


@pytest.mark.skipif(os.name != "posix", reason="Windows has no umask")
@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_all_that_is_written_has_the_users_usual_rights(tiny_encoder, tmp_path, umask, mode):
    finetune = FineTune(epochs=1, checkpoint=tmp_path / "checkpoint")
    before = os.umask(umask)
    try:
        encoder = Encoder(tiny_encoder, cache=tmp_path / "cache")
        quick.dirichlet(encoder=encoder, finetune=finetune).fit(TEXTS * 3, LABELS * 3).save(
            tmp_path / "model"
        )
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o666 for path in tmp_path.rglob("*")} == {mode}
    assert len(list(tmp_path.rglob("*.safetensors"))) == 3


@pytest.fixture
def with_dense_layer(tiny_encoder, tmp_path):
    """As older sentence models have it, with its weights in PyTorch's own format."""
    folder, model = tmp_path / "dense", SentenceTransformer(tiny_encoder, device="cpu")
    model.append(Dense(32, 8)).save(str(folder), create_model_card=False)
    (weights,) = folder.glob("*Dense/model.safetensors")
    torch.save(load_file(weights), weights.with_name("pytorch_model.bin"))
    weights.unlink()
    return folder


def test_a_change_to_a_dense_layer_is_noticed(with_dense_layer, tmp_path):
    quick.dirichlet(encoder=with_dense_layer).fit(TEXTS, LABELS).save(tmp_path / "model")
    (weights,) = with_dense_layer.rglob("*.bin")
    torch.save(Dense(32, 8).state_dict(), weights)
    with pytest.raises(ValueError, match="has changed"):
        load(tmp_path / "model")


def first_revision(folder):
    """As format 1 hashed a folder."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix in (".json", ".safetensors", ".txt", ".model")
    ]
    return sha256(b"".join(sha256(file.read_bytes()).digest() for file in files)).hexdigest()[:40]


@pytest.mark.parametrize("copied_first", [False, True])
def test_a_revision_from_an_earlier_release_still_fits_its_folder(with_dense_layer, copied_first):
    before = first_revision(with_dense_layer)
    copy_through_macos_and_git(with_dense_layer)
    revision = first_revision(with_dense_layer) if copied_first else before
    assert revision != folder_revision(with_dense_layer)
    assert Encoder(with_dense_layer, revision).encode(TEXTS).shape == (4, 8)


def test_a_checkpoint_under_an_earlier_revision_resumes(source, tmp_path, monkeypatch):
    copy_through_macos_and_git(source)
    tuned = quick.dirichlet(encoder=source, finetune=FineTune(epochs=1, checkpoint=tmp_path / "checkpoint"))
    with monkeypatch.context() as patch:
        patch.setattr(pretrained, "folder_revision", first_revision)
        expected = tuned.fit(TEXTS * 3, LABELS * 3).predict_proba(TEXTS)
    np.testing.assert_array_equal(tuned.fit(TEXTS * 3, LABELS * 3).predict_proba(TEXTS), expected)


def test_the_commit_is_pinned_with_a_cache_of_sentence_transformers_own(tmp_path, monkeypatch):
    Encoder().encode(["cell"])
    snapshot = Path(hf_hub_download(DEFAULT_ENCODER, "config.json")).parent
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(snapshot.parents[2]))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    pretrained._load.cache_clear()
    quick.dirichlet(encoder=DEFAULT_ENCODER).fit(TEXTS, LABELS).save(tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_text())["encoder"]["revision"] == snapshot.name
