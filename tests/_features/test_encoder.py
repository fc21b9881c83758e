import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer

from pyro_corrbm import BeliefClassifier, Encoder, SoftmaxClassifier, load
from pyro_corrbm._features import cache
from pyro_corrbm._features.encoder import DEFAULT_ENCODER
from pyro_corrbm._features.network import Network
from pyro_corrbm._features.reader import Reader

pytestmark = pytest.mark.filterwarnings("ignore:.*were truncated")


@pytest.fixture(scope="module")
def texts(corpus):
    return corpus.train["text"].tolist()


@pytest.fixture
def encoded_rows(monkeypatch):
    """The number and the greatest length of the texts in each call of the network."""
    shapes, embed = [], Reader.embed_by

    def counting(self, forward, texts, counts, *others):
        shapes.append((len(texts), counts.max()))
        return embed(self, forward, texts, counts, *others)

    monkeypatch.setattr(Reader, "embed_by", counting)
    return shapes


def float32(name, **options):
    """It truncates, as sentence-transformers does."""
    return Encoder(name, precision="float32", device="cpu", long_texts="truncate", **options)


def test_default_encoder_matches_sentence_transformers(texts):
    some = [*texts[:12], "  padded  ", "Ünïcödé 你好", "word " * 400]
    expected = SentenceTransformer(DEFAULT_ENCODER, device="cpu").encode(some)
    np.testing.assert_allclose(float32(DEFAULT_ENCODER).encode(some), expected, atol=1e-5)


def test_a_hub_encoders_commit_is_saved_and_loaded(corpus, tmp_path):
    from huggingface_hub import hf_hub_download

    rows = corpus.few_shot(2)
    classifier = SoftmaxClassifier().fit(rows["text"], rows["label"])
    classifier.save(tmp_path)
    saved = json.loads((tmp_path / "model.json").read_text())["encoder"]
    commit = Path(hf_hub_download(DEFAULT_ENCODER, "config.json")).parent.name
    assert (saved["name"], saved["revision"]) == (DEFAULT_ENCODER, commit)
    np.testing.assert_array_equal(load(tmp_path).predict_proba(["cell"]), classifier.predict_proba(["cell"]))


def test_a_plain_encoder_is_mean_pooled(tiny_encoder, texts):
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(tiny_encoder), AutoTokenizer.from_pretrained(tiny_encoder)
    with torch.no_grad():
        states = [model(**tokenizer(text, truncation=True, return_tensors="pt"))[0] for text in texts[:40]]
    expected = torch.cat([state.mean(1) for state in states])
    np.testing.assert_allclose(float32(tiny_encoder).encode(texts[:40]), expected, atol=1e-5)


def test_a_models_own_pooling_prompt_and_limit_are_used(tiny_encoder, texts, tmp_path):
    model = SentenceTransformer(tiny_encoder, prompts={"query": "the cell : "}, default_prompt_name="query")
    model.max_seq_length = 16
    model[1] = type(model[1])(32, pooling_mode="max")
    model.save(str(tmp_path))
    expected = SentenceTransformer(str(tmp_path), device="cpu").encode(texts[:20])
    np.testing.assert_allclose(float32(tmp_path).encode(texts[:20]), expected, atol=1e-5)
    assert not np.allclose(float32(tmp_path, prompt="").encode(texts[:20]), expected, atol=1e-3)


def test_workers_give_the_same_vectors_and_leave_the_thread_count(tiny_encoder, texts):
    expected = float32(tiny_encoder).encode(texts)
    torch.set_num_threads(2)
    try:
        np.testing.assert_allclose(float32(tiny_encoder).encode(texts), expected, atol=1e-5)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_each_row_once_within_the_budget(tiny_encoder, seed):
    counts = np.random.default_rng(seed).geometric(0.02, size=2000)
    batches = float32(tiny_encoder)._load().network.batches(counts)
    assert sorted(np.concatenate(batches)) == list(range(len(counts)))
    padded = [len(rows) * counts[rows].max() for rows in batches]
    assert max(padded) <= max(768, counts.max())
    assert sum(padded) < 1.05 * counts.sum()


def test_many_chunks_share_a_few_shapes_of_batch(tiny_encoder):
    network, rng = float32(tiny_encoder)._load().network, np.random.default_rng(0)
    chunks = rng.integers(5, 15, size=(200, 500))
    shapes = {(len(rows), counts[rows].max()) for counts in chunks for rows in network.batches(counts)[:-1]}
    assert len(shapes) <= 4 * 10


def test_a_repeated_text_is_encoded_once(tiny_encoder, texts, encoded_rows):
    vectors = float32(tiny_encoder).encode(texts[:5] * 3)
    assert sum(rows for rows, _ in encoded_rows) == 5
    np.testing.assert_array_equal(vectors[:5], vectors[10:])


def test_truncation_is_counted_to_the_token(tiny_encoder):
    fits, too_long = "cell " * 46, "cell " * 47
    with pytest.warns(UserWarning, match="2 of 3 texts were truncated to 48 tokens"):
        float32(tiny_encoder).encode([too_long, fits, too_long])


def test_a_huge_text_is_cut_before_it_is_tokenised(tiny_encoder, monkeypatch):
    lengths, token_counts = [], Network.token_counts
    monkeypatch.setattr(
        Network,
        "token_counts",
        lambda self, texts: lengths.extend(map(len, texts)) or token_counts(self, texts),
    )
    huge, long = float32(tiny_encoder).encode(["the cell " * 1_200_000, "the cell " * 30])
    assert max(lengths) < 5000
    np.testing.assert_allclose(huge, long, atol=1e-6)


def test_a_model_fitted_in_one_precision_predicts_in_the_other(tiny_encoder, corpus, tmp_path):
    rows, new = corpus.few_shot(4), corpus.test["text"]
    classifier = BeliefClassifier(encoder=float32(tiny_encoder)).fit(rows["text"], rows["label"])
    classifier.save(tmp_path)
    difference = np.abs(
        load(tmp_path, precision="bfloat16").predict_proba(new) - classifier.predict_proba(new)
    )
    assert 0 < difference.max() < 0.05


@pytest.mark.parametrize(("hardware", "precision"), [(False, "float32"), (True, "bfloat16")])
def test_auto_precision_follows_the_hardware(tiny_encoder, monkeypatch, hardware, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: hardware)
    assert Encoder(tiny_encoder, device="cpu")._load().runtime.precision == precision


def test_the_cache_spares_a_second_encoding(tiny_encoder, texts, tmp_path, encoded_rows):
    some = [*texts[:10], "cell " * 60]
    first = float32(tiny_encoder, cache=tmp_path, max_length=40).encode(some)
    encoded_rows.clear()
    with pytest.warns(UserWarning, match="were truncated"):
        again = float32(tiny_encoder, cache=tmp_path, max_length=40).encode([texts[10], *some])
    assert [rows for rows, _ in encoded_rows] == [1]
    np.testing.assert_array_equal(again[1:], first)


@pytest.mark.parametrize("change", [{"prompt": "cell "}, {"max_length": 8}, {"precision": "bfloat16"}])
def test_the_cache_is_keyed_by_the_settings(tiny_encoder, texts, tmp_path, change):
    encoder = float32(tiny_encoder, cache=tmp_path)
    encoder.encode(texts[:5])
    expected = float32(tiny_encoder).set_params(**change).encode(texts[:5])
    np.testing.assert_array_equal(encoder.set_params(**change).encode(texts[:5]), expected)


def test_the_cache_notices_a_changed_folder(tiny_encoder, texts, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    before = float32(folder, cache=tmp_path).encode(texts[:5])
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "layer_norm_eps": 0.5}))
    assert not np.allclose(float32(folder, cache=tmp_path).encode(texts[:5]), before, atol=1e-3)


# Loads the cache's file alone, which spares each process the import of torch.
WRITER = """
import itertools, pathlib, runpy, sys, numpy as np
store = runpy.run_path(sys.argv[1])["EmbeddingCache"](pathlib.Path(sys.argv[2]), "settings")
for group in itertools.count():
    vectors = group + np.arange(200)[:, None] + np.zeros(384)
    store.write([f"{group} {i}" for i in range(200)], vectors)
    print(group, flush=True)
"""


def test_the_cache_survives_two_writers_that_are_killed(tmp_path):
    command = [sys.executable, "-c", WRITER, cache.__file__, tmp_path]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    for writer in writers:
        with writer:
            assert [int(writer.stdout.readline()) for _ in range(10)] == list(range(10))
            os.kill(writer.pid, signal.SIGKILL)
    found = cache.EmbeddingCache(tmp_path, "settings").read(
        [f"{g} {i}" for g in range(10) for i in range(200)]
    )
    assert len(found) == 2000
    assert all((vector == sum(map(int, text.split()))).all() for text, vector in found.items())
    with closing(sqlite3.connect(tmp_path / "embeddings.sqlite")) as database:
        assert database.execute("SELECT count(*) % 200 FROM vectors").fetchone() == (0,)


@pytest.mark.parametrize("vector", [np.ones(32, "<f4").tobytes(), b"cut", None, 7])
def test_a_damaged_vector_is_encoded_again_once(tiny_encoder, tmp_path, encoded_rows, vector):
    encoder = float32(tiny_encoder, cache=tmp_path)
    expected = encoder.encode(["cell", "fuel"])
    with closing(sqlite3.connect(tmp_path / "embeddings.sqlite")) as database, database:
        database.execute("UPDATE vectors SET vector = ? WHERE rowid = 2", [vector])
    encoded_rows.clear()
    for _ in range(2):
        np.testing.assert_allclose(encoder.encode(["cell", "fuel"]), expected, atol=1e-6)
    assert [rows for rows, _ in encoded_rows] == [1]


@pytest.mark.parametrize("intact_bytes", [0, 4096])
def test_a_damaged_cache_is_named(tiny_encoder, tmp_path, intact_bytes):
    float32(tiny_encoder, cache=tmp_path).encode(["cell"])
    content = (tmp_path / "embeddings.sqlite").read_bytes()
    (tmp_path / "embeddings.sqlite").write_bytes(content[:intact_bytes].ljust(len(content), b"x"))
    with pytest.raises(OSError, match="safe to delete"):
        float32(tiny_encoder, cache=tmp_path).encode(["cell"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "half"}, "precision must be"),
        ({"max_length": 0}, "max_length must be"),
        ({"max_length": 49}, "past this encoder's limit of 48"),
        ({"name": "./no-such-folder"}, "no encoder folder"),
        ({"revision": "0" * 40}, "has changed"),
    ],
)
def test_bad_settings_are_named(tiny_encoder, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        Encoder(tiny_encoder).set_params(**options).encode(["cell"])


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["tokenizer*", "vocab*", "special*"], "tokenizer|missing"),
        (["*.safetensors"], "missing"),
        (["*"], "no encoder"),
    ],
)
def test_an_incomplete_folder_is_refused(tiny_encoder, tmp_path, patterns, message):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder", ignore=shutil.ignore_patterns(*patterns))
    with pytest.raises((OSError, ValueError), match=message):
        Encoder(folder).encode(["cell"])
