"""The encoder's inner layers: against transformers' own hidden states, on each runtime, and in a fit."""

from dataclasses import replace

import numpy as np
import pytest
import quick
import torch
from transformers import AutoModel, AutoTokenizer

from pyro_corrbm import BeliefClassifier, DropoutClassifier, Encoder, load
from pyro_corrbm._export.predictor import Predictor
from pyro_corrbm._features import pretrained
from pyro_corrbm._features.encoder import DEFAULT_ENCODER
from pyro_corrbm._features.runtimes import Runtime, is_installed

TEXTS = [
    "The cell divides.",
    "A much longer text about the fuel of a reactor, so that the others are padded.",
    "Hi",
]


def layers_of(texts, encoder):
    loaded = replace(encoder._load(), layers=True)
    return loaded.encode(texts)[0][:, loaded.dimension :].numpy()


@pytest.fixture(scope="module")
def expected():
    """Each text alone, with no padding."""
    model, tokenizer = (kind.from_pretrained(DEFAULT_ENCODER) for kind in (AutoModel, AutoTokenizer))
    with torch.no_grad():
        states = [model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in TEXTS]
    read = ([own.hidden_states[layer][0] for layer in (2, 4, 6)] for own in states)
    return np.array(
        [torch.cat([part for state in own for part in (state.mean(0), state.amax(0))]) for own in read]
    )


@pytest.mark.parametrize(
    ("runtime", "precision", "tolerance"),
    [
        ("torch", "float32", 1e-5),
        ("torch", "bfloat16", 0.03),
        ("onnxruntime", "float32", 1e-5),
        ("onnxruntime", "int8", 0.15),
        ("openvino", "float32", 1e-5),
    ],
)
def test_each_runtime_gives_the_mean_and_maximum_of_three_layers(expected, runtime, precision, tolerance):
    if not is_installed(runtime):
        pytest.skip(f"{runtime} is not installed")
    found = layers_of(TEXTS, Encoder(runtime=runtime, precision=precision, device="cpu"))
    assert (np.linalg.norm(found - expected, axis=1) < tolerance * np.linalg.norm(expected, axis=1)).all()


def test_a_long_text_has_the_mean_of_its_windows_layers(tiny_encoder):
    encoder, windows = Encoder(tiny_encoder, precision="float32", max_length=12), ["cell " * 10, "fuel " * 5]
    found = layers_of(["".join(windows)], encoder)[0]
    np.testing.assert_allclose(found, np.array([2, 1]) / 3 @ layers_of(windows, encoder), atol=1e-5)


def test_the_cache_adds_the_layers_when_they_are_first_wanted(tiny_encoder, tmp_path, monkeypatch):
    encoder = Encoder(tiny_encoder, precision="float32", cache=tmp_path)
    vectors, layers = encoder.encode(TEXTS), layers_of(TEXTS, encoder)
    np.testing.assert_array_equal(layers, layers_of(TEXTS, replace(encoder, cache=None)))
    monkeypatch.setattr(Runtime, "embed", lambda *_: pytest.fail("A cached text was encoded again."))
    np.testing.assert_array_equal(layers_of(TEXTS, encoder), layers)
    np.testing.assert_array_equal(encoder.encode(TEXTS), vectors)


def test_the_default_learns_from_layers_what_the_embedding_drops(corpus, tmp_path):
    """Whether a text's words are in order is in none of the words, and hardly in its topic."""
    rng, texts = np.random.default_rng(0), [*corpus.train["text"], *corpus.test["text"]]
    texts, labels = list(rng.permutation(texts)[:200]), np.array(["in order", "shuffled"] * 100)
    texts[1::2] = [" ".join(rng.permutation(text[:-1].split())) + "." for text in texts[1::2]]
    texts[-1] *= 30  # in several windows
    ours, without = (
        BeliefClassifier(encoder=Encoder(precision="float32"), layers=layers).fit(texts[:80], labels[:80])
        for layers in ("auto", False)
    )
    assert (
        ours.layer_weight_ > 1
        and ours.score(texts[80:], labels[80:]) > without.score(texts[80:], labels[80:]) + 0.1
    )
    assert not without._fitted.encoder.layers
    ours.save(tmp_path / "model")
    ours.export(tmp_path / "export")
    expected = ours.predict_proba(texts[-9:])
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(texts[-9:]), expected)
    np.testing.assert_allclose(Predictor(tmp_path / "export").predict_proba(texts[-9:]), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("classifier", "reason"),
    [
        (BeliefClassifier(encoder=None, layers=True), "needs texts"),
        (BeliefClassifier(encoder="no/such", layers=2.0, finetune=True), "does not go with fine-tuning"),
        (DropoutClassifier(encoder="no/such", layers=True), "does not go with MC dropout"),
        (BeliefClassifier(encoder="no/such", layers="all"), "layers must be 'auto', True, False or a weight"),
    ],
)
def test_layers_are_refused_with_the_reason(classifier, reason):
    with pytest.raises(ValueError, match=reason):
        classifier.fit(TEXTS * 2, [0, 1] * 3)


def test_an_encoder_that_gives_no_layers_is_read_without_them(tiny_encoder, corpus, monkeypatch):
    monkeypatch.setattr(pretrained, "watch_layers", lambda _: None)
    rows, encoder = corpus.few_shot(3), Encoder(tiny_encoder, max_length=31, runtime="torch")
    assert quick.dirichlet(encoder=encoder).fit(rows["text"], rows["label"]).layer_weight_ == 0
    with pytest.raises(ValueError, match="does not give its inner layers"):
        quick.dirichlet(encoder=encoder, layers=True).fit(rows["text"], rows["label"])
