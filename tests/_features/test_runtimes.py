"""Every runtime against PyTorch, and what happens when one cannot be used."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import quick
import torch

from pyro_corrbm import DropoutClassifier, Encoder, FineTune, load
from pyro_corrbm._features import graphs, runtimes
from pyro_corrbm._features.portable import onnx_session
from pyro_corrbm._features.pretrained import has_bfloat16

pytestmark = pytest.mark.filterwarnings("ignore:.*were truncated")
DATA = Path(__file__).parents[1] / "data"
TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]
with_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
with_bfloat16 = pytest.mark.skipif(not has_bfloat16("cpu"), reason="the processor has no bfloat16")


@pytest.fixture(scope="module")
def texts(corpus):
    return [*corpus.test["text"][:40], "a", "Ünïcödé 你好", "cell " * 200]


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """The folder of graphs, for a process that remembers none."""
    monkeypatch.setenv("CORRBM_GRAPHS", str(tmp_path / "graphs"))
    runtimes._converted.cache_clear()
    yield tmp_path / "graphs"
    runtimes._converted.cache_clear()


def runtime_of(encoder):
    runtime = encoder._load().runtime
    return runtime.name, runtime.precision


def distance(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@pytest.mark.parametrize(
    ("runtime", "precision", "least", "most"),
    [
        ("onnxruntime", "float32", 0, 1e-5),
        ("onnxruntime", "int8", 1e-5, 0.05),
        pytest.param("openvino", "float32", 0, 1e-5, marks=with_openvino),
        pytest.param("openvino", "bfloat16", 1e-5, 0.02, marks=[with_openvino, with_bfloat16]),
    ],
)
def test_a_runtime_gives_pytorchs_vectors_to_its_precision(
    runtime, precision, least, most, tiny_encoder, texts
):
    encoder = Encoder(tiny_encoder, runtime=runtime, precision=precision, prompt="the ")
    expected = Encoder(tiny_encoder, runtime="torch", precision="float32", prompt="the ").encode(texts)
    assert runtime_of(encoder) == (runtime, precision)
    assert least <= distance(encoder.encode(texts), expected) < most


def test_auto_converts_and_never_takes_int8(tiny_encoder):
    assert runtime_of(Encoder(tiny_encoder, device="cpu", precision="float32")) == ("onnxruntime", "float32")
    assert runtime_of(Encoder(tiny_encoder))[1] != "int8"


def test_in_int8_a_text_does_not_depend_on_its_batch(tiny_encoder, texts):
    encoder = Encoder(tiny_encoder, precision="int8")
    alone = np.vstack([encoder.encode([text]) for text in texts])
    exact = Encoder(tiny_encoder, precision="float32").encode(texts)
    assert np.median(np.abs(encoder.encode(texts) - alone)) < 0.01 * np.median(np.abs(exact - alone))


def test_an_int8_product_is_near_the_exact_one_for_tokens_of_any_size():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layer, inputs = torch.nn.Linear(65, 7, bias=False), torch.randn(2, 5, 65)
    # With inputs all at their peak, this overflows 16 bits unless pairs are scaled.
    layer.weight.data[0] = 1.0
    inputs[0, 0], inputs[0, 1], inputs[0, 2] = 3.0, 0.0, 1e4 * inputs[0, 2]
    graph = graphs.quantised(graphs.traced(layer, layer, {"x": inputs}, ["y"], {}))
    (found,) = onnx_session(graph, 1)({"x": inputs})
    expected = layer(inputs).detach().numpy()
    largest = (inputs.norm(dim=2) * layer.weight.norm()).detach().numpy()
    assert (np.linalg.norm(found - expected, axis=2) <= 0.015 * largest).all()
    assert not np.allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("fault", ["export", "answers"])
def test_a_model_that_cannot_be_converted_runs_on_pytorch(fault, tiny_encoder, own_cache, monkeypatch, capfd):
    traced = graphs.traced

    def faulty(function, *others):
        wrong = {"export": lambda *x: function(*x).polygamma(1), "answers": lambda *x: -function(*x)}
        return traced(wrong[fault], *others)

    monkeypatch.setattr(graphs, "traced", faulty)
    assert runtime_of(Encoder(tiny_encoder, precision="float32")) == ("torch", "float32")
    with pytest.raises(ValueError, match="cannot run on onnxruntime in int8, since"):
        Encoder(tiny_encoder, precision="int8").encode(TEXTS)
    assert capfd.readouterr().out == ""
    assert not list(own_cache.glob("*.graph"))


def test_a_graph_is_converted_once_and_again_if_it_is_damaged(tiny_encoder, own_cache, monkeypatch):
    calls, convert = [], graphs.encoder_graph
    monkeypatch.setattr(graphs, "encoder_graph", lambda network: calls.append(1) or convert(network))

    def afresh(**options):
        runtimes._converted.cache_clear()
        return Encoder(tiny_encoder, precision="float32", **options).encode(TEXTS)

    first = afresh()
    np.testing.assert_array_equal(afresh(), first)
    assert len(calls) == 1
    (file,) = own_cache.iterdir()
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 0x40
    file.write_bytes(data)
    np.testing.assert_array_equal(afresh(), first)
    assert len(calls) == 2
    assert not np.allclose(afresh(prompt="the fuel "), first)


def test_a_cache_that_cannot_be_written_costs_only_time(tiny_encoder, own_cache):
    own_cache.write_text("a file in the folder's place")
    assert runtime_of(Encoder(tiny_encoder, precision="float32"))[0] == "onnxruntime"


def test_a_fine_tuned_encoder_does_not_get_its_parents_graph(tiny_encoder, corpus, texts, tmp_path):
    rows, encoder = corpus.few_shot(3), Encoder(tiny_encoder, precision="float32")
    tuned = quick.dirichlet(encoder=encoder, words=False, finetune=FineTune(epochs=1, learning_rate=0.01))
    tuned.fit(rows["text"], rows["label"]).save(tmp_path)
    expected = load(tmp_path, runtime="torch").predict_proba(texts)
    for classifier in (tuned, load(tmp_path)):
        assert classifier._fitted.encoder.runtime.name == "onnxruntime"
        np.testing.assert_allclose(classifier.predict_proba(texts), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runtime": "onnx"}, "runtime must be one of"),
        ({"runtime": "torch", "precision": "int8"}, "has no int8"),
        ({"runtime": "onnxruntime", "precision": "bfloat16"}, "has no bfloat16"),
        ({"precision": "int8", "device": "mps"}, "runs on the CPU"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message, tiny_encoder):
    with pytest.raises(ValueError, match=message):
        Encoder(tiny_encoder, **options).encode(TEXTS)


def test_dropout_refuses_what_pytorch_lacks(tiny_encoder):
    with pytest.raises(ValueError, match="MC dropout runs on PyTorch"):
        DropoutClassifier(encoder=Encoder(tiny_encoder, precision="int8")).fit(TEXTS, LABELS)


def test_int8_is_saved_and_an_older_model_keeps_pytorch(tiny_encoder, tmp_path):
    original = quick.dirichlet(encoder=Encoder(tiny_encoder, precision="int8")).fit(TEXTS, LABELS)
    original.save(tmp_path)
    assert load(tmp_path)._fitted.encoder.runtime.precision == "int8"
    np.testing.assert_array_equal(load(tmp_path).predict_proba(TEXTS), original.predict_proba(TEXTS))
    old = next(
        file.parent for file in DATA.glob("format-[123]/*/model.json") if '"revision"' in file.read_text()
    )
    for asked, expected in (None, "torch"), ("int8", "onnxruntime"):
        assert load(old, encoder=DATA / "encoder", precision=asked)._fitted.encoder.runtime.name == expected
    load(old, encoder=DATA / "encoder").save(tmp_path / "again")
    assert load(tmp_path / "again", precision="int8")._fitted.encoder.runtime.name == "onnxruntime"


@pytest.mark.parametrize("runtime", ["onnxruntime", pytest.param("openvino", marks=with_openvino)])
def test_threads_and_copies_give_the_same_answers(runtime, tiny_encoder, texts):
    encoder = Encoder(tiny_encoder, precision="float32", runtime=runtime)
    classifier = quick.dirichlet(encoder=encoder, words=False).fit(TEXTS, LABELS)
    expected = classifier.predict_proba(texts)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(classifier.predict_proba, [texts] * 8))
    copies = copy.deepcopy(classifier), pickle.loads(pickle.dumps(classifier))
    for answer in (*answers, *(other.predict_proba(texts) for other in copies)):
        np.testing.assert_allclose(answer, expected, atol=1e-6)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_encodes_too(tiny_encoder):
    encoder = Encoder(tiny_encoder, precision="float32")
    expected = encoder.encode(TEXTS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(encoder.encode, [TEXTS, False]).get(60), expected)


@with_openvino
def test_a_model_that_was_saved_with_openvino_opens_without_it(tiny_encoder, tmp_path, monkeypatch):
    encoder = Encoder(tiny_encoder, precision="float32", runtime="openvino")
    (original := quick.dirichlet(encoder=encoder).fit(TEXTS, LABELS)).save(tmp_path)
    monkeypatch.setattr(runtimes, "find_spec", lambda name: None if name == "openvino" else find_spec(name))
    for loaded in (load(tmp_path), load(tmp_path).fit(TEXTS, LABELS)):
        np.testing.assert_allclose(loaded.predict_proba(TEXTS), original.predict_proba(TEXTS), atol=1e-3)
    assert runtime_of(Encoder(tiny_encoder, precision="bfloat16")) == ("torch", "bfloat16")
    with pytest.raises(ValueError, match="pip install openvino"):
        load(tmp_path, runtime="openvino")


@with_openvino
def test_openvino_starts_without_its_telemetry():
    script = (
        "import sys; from pyro_corrbm._features.runtimes import _openvino_core; _openvino_core(); "
        "print('openvino' in sys.modules, [name for name in sys.modules if name.startswith('openvino_tele')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True []"
