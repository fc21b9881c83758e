"""The exported predictor against the classifier that it came from."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import own_parts
import pandas as pd
import pytest
import quick
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction import FeatureHasher

from pyro_corrbm import DropoutClassifier, Encoder, FineTune, SoftmaxClassifier, guides, load
from pyro_corrbm._cli import main
from pyro_corrbm._export import parts
from pyro_corrbm._export import predictor as predictor_module
from pyro_corrbm._export.predictor import Predictor, _hashed

pytestmark = pytest.mark.filterwarnings("ignore:.*were truncated", "ignore:A text was too long")
ODD = [
    "  Spaces around\n",
    "ÜNÏCODE ﬁne café İstanbul 東京タワー ภาษาไทย हिन्दी 👩‍👩‍👧 \x1c \x85 ½",
    "half an emoji \ud83d",
    "unknownword" * 30,
    " " * 5000 + "the cell",
    "cell,fuel," * 80,
    "\u200b",
]
CLASSIFIERS = {
    "structured": quick.brief,
    "low_rank": lambda: quick.structured(guide=guides.LowRank(), cv=quick.ONE_FOLD),
    "diagonal": lambda: quick.structured(guide=guides.Diagonal(), cv=quick.ONE_FOLD),
    "weight_space": lambda: quick.weight_space(cv=quick.ONE_FOLD),
    "dirichlet": quick.dirichlet,
    "softmax": lambda: SoftmaxClassifier(encoder=None, cv=quick.ONE_FOLD),
}


def exported(classifier, folder):
    classifier.export(folder)
    return Predictor(folder)


@pytest.fixture(scope="module")
def rows(corpus):
    return corpus.few_shot(4)


@pytest.fixture(scope="module")
def texts(corpus):
    test = corpus.test["text"].tolist()
    return [*test[:10], " ".join(test[:9]), *ODD]


@pytest.fixture(scope="module")
def of_texts(tiny_encoder, rows):
    classifier = quick.structured(encoder=Encoder(tiny_encoder, precision="float32"), words=2.0, cv=2)
    return classifier.fit(rows["text"], rows["label"])


@pytest.fixture(scope="module")
def folder(of_texts, tmp_path_factory):
    of_texts.export(path := tmp_path_factory.mktemp("export"))
    return path


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_guide_gives_the_same_probabilities_and_novelty(name, blobs, tmp_path):
    classifier, new = CLASSIFIERS[name]().fit(*blobs()), 2 * blobs(seed=1)[0]
    predictor, posterior = exported(classifier, tmp_path), classifier.posterior(new)
    np.testing.assert_allclose(predictor.predict_proba(new), posterior.mean, atol=1e-5)
    novelty = [result["novelty"] for result in predictor.results(new)]
    np.testing.assert_allclose(novelty, posterior.novelty, atol=1e-5)
    assert predictor.predict(new).tolist() == classifier.predict(new).tolist()


@pytest.mark.filterwarnings(
    "ignore:Too few calibration", "ignore:No threshold", "ignore:The calibration rows"
)
@pytest.mark.parametrize("weighted", [False, True])
def test_sets_and_thresholds_are_the_same_at_any_level(weighted, blobs, tmp_path):
    vectors, labels = blobs(classes=(3, 5, 8), noise=1.5)
    classifier, (new, truth) = quick.dirichlet().fit(vectors, labels), blobs(30, (3, 5, 8), 1, noise=1.5)
    classifier.conformalize(new, truth, np.arange(1, 91) if weighted else None)
    predictor, new = exported(classifier, tmp_path), blobs(10, (3, 5, 8), 2, noise=1.5)[0]
    for level in (0.5, 0.8, 0.9, 0.98, 0.999):
        for per_class in (False, True):
            expected = classifier.conformal_sets(new, level, per_class=per_class)
            np.testing.assert_array_equal(predictor.conformal_sets(new, level, per_class=per_class), expected)
            sets = [sorted(result["set"]) for result in predictor.results(new, level, per_class=per_class)]
            assert sets == [classifier.classes_[row].tolist() for row in expected]
        assert predictor.novelty_threshold(1 - level) == classifier.novelty_threshold(1 - level)
        assert predictor.abstention_threshold(1 - level) == classifier.abstention_threshold(1 - level)
        assert predictor.abstention_threshold(1 - level, 0.8) == classifier.abstention_threshold(
            1 - level, 0.8
        )


def test_words_long_texts_and_any_script_give_the_same_probabilities(of_texts, folder, texts):
    np.testing.assert_allclose(
        Predictor(folder).predict_proba(texts), of_texts.predict_proba(texts), atol=1e-4
    )


def test_windows_are_the_same_without_offsets_and_side_by_side(of_texts, folder, texts, monkeypatch):
    monkeypatch.setattr(predictor_module, "_THREADS", 2)
    predictor = Predictor(folder)
    encode = predictor._encoder.tokenizer.encode  # tokenizers 1.0 gives only the ids
    predictor._encoder.tokenizer = SimpleNamespace(
        encode=lambda *a, **k: SimpleNamespace(ids=encode(*a, **k).ids)
    )
    np.testing.assert_allclose(predictor.predict_proba(texts), of_texts.predict_proba(texts), atol=1e-4)


def test_a_repeated_window_is_encoded_once_and_counts_each_time(of_texts, folder, texts):
    text, predictor = "the cell " * 5000 + texts[10], Predictor(folder)
    predictor._encoder.session = session = Mock(wraps=predictor._encoder.session)
    np.testing.assert_allclose(predictor.predict_proba([text]), of_texts.predict_proba([text]), atol=1e-4)
    assert session.call_count < 20  # of over 200 windows


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"long_texts": "truncate"}, 1e-4),
        ({"prompt": "the cell : ", "max_length": 20}, 1e-4),
        ({"precision": "int8"}, 0.01),
        ({"precision": "bfloat16", "runtime": "torch"}, 0.05),
    ],
)
def test_the_encoders_options_are_kept(options, tolerance, tiny_encoder, rows, texts, tmp_path):
    encoder = Encoder(tiny_encoder, **{"precision": "float32", **options})
    classifier = quick.dirichlet(encoder=encoder, words=False).fit(rows["text"], rows["label"])
    found = exported(classifier, tmp_path).predict_proba(texts)
    np.testing.assert_allclose(found, classifier.predict_proba(texts), atol=tolerance)
    assert (b"MatMulInteger" in (tmp_path / "encoder.onnx").read_bytes()) == ("int8" in options.values())


def test_a_fine_tuned_model_exports_its_own_weights_after_loading(tiny_encoder, rows, texts, tmp_path):
    tuning = FineTune(epochs=1, learning_rate=1e-3)
    classifier = quick.dirichlet(encoder=Encoder(tiny_encoder, precision="float32"), finetune=tuning)
    classifier.fit(rows["text"], rows["label"]).save(tmp_path / "model")
    found = exported(load(tmp_path / "model"), tmp_path / "export").predict_proba(texts)
    np.testing.assert_allclose(found, classifier.predict_proba(texts), atol=1e-4)


def test_votes_export(blobs, tmp_path):
    vectors, labels = blobs()
    classifier = quick.brief(cv=2).fit(vectors, 3 * pd.get_dummies(labels) + 1)
    found = exported(classifier, tmp_path).predict_proba(vectors)
    np.testing.assert_allclose(found, classifier.predict_proba(vectors), atol=1e-5)


def test_the_script_runs_without_torch_or_this_package(of_texts, folder, texts):
    barred = ["torch", "pyro_corrbm", "transformers", "sklearn", "scipy", "pandas", "regex", "onnx"]
    script = f"import sys, runpy; sys.modules.update(dict.fromkeys({barred}))"
    script += "; runpy.run_path(sys.argv[1], {}, '__main__')"
    # CI gives a Python with the newest tokenizers, which transformers may not yet allow.
    command = [os.environ.get("CORRBM_BARE_PYTHON", sys.executable), "-c", script, folder / "predictor.py"]
    texts = [texts[0], texts[10]]  # the second is read in windows
    run = subprocess.run(command, input=f"{texts[0]}\n\n{texts[1]}\n", capture_output=True, text=True)
    first, blank, second = map(json.loads, run.stdout.splitlines())
    assert (blank, run.stderr) == (None, "")
    assert [first["label"], second["label"]] == of_texts.predict(texts).tolist()
    assert second["probability"] == pytest.approx(of_texts.predict_proba(texts)[1].max(), abs=1e-4)


def test_a_pickle_runs_without_the_folder_or_this_package(of_texts, folder, texts, tmp_path):
    texts, copy = [texts[0], texts[10]], shutil.copytree(folder, tmp_path / "copy")
    data = pickle.dumps((Predictor(copy), texts))
    shutil.rmtree(copy)
    script = "import json, pickle, sys; sys.modules.update(torch=None, pyro_corrbm=None)"
    script += "; first, texts = pickle.load(sys.stdin.buffer); second = pickle.loads(pickle.dumps(first))"
    script += "; print(json.dumps([second._head is first._head, second.predict_proba(texts).tolist()]))"
    command = [os.environ.get("CORRBM_BARE_PYTHON", sys.executable), "-c", script]
    loaded_once, proba = json.loads(subprocess.check_output(command, input=data))
    assert loaded_once
    np.testing.assert_allclose(proba, of_texts.predict_proba(texts), atol=1e-4)


class Routing(Predictor):
    """A user's subclass."""


def test_a_pickle_keeps_a_subclass_and_its_own_attributes(folder):
    (predictor := Routing(folder)).threshold_ = 0.3
    first = pickle.loads(pickle.dumps(predictor))
    predictor.threshold_ = 0.4
    second = pickle.loads(pickle.dumps(predictor))
    assert (type(first), first.threshold_, second.threshold_) == (Routing, 0.3, 0.4)


def test_a_predictor_whose_folder_was_replaced_is_not_pickled(blobs, tmp_path):
    predictor = exported(quick.dirichlet().fit(*blobs()), tmp_path)
    quick.dirichlet().fit(*blobs(seed=1)).export(tmp_path)
    with pytest.raises(OSError, match="files have changed"):
        pickle.dumps(predictor)


def test_the_script_reads_utf_8_in_any_locale(of_texts, folder):
    text, environment = "thé céll of the fuél", os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, folder / "predictor.py"]
    result = json.loads(subprocess.check_output(command, input=text.encode("utf-8-sig"), env=environment))
    assert result["probability"] == pytest.approx(of_texts.predict_proba([text]).max(), abs=1e-4)


def test_terms_are_hashed_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    terms = ["".join(map(chr, rng.integers(1, high, size))) for high in (128, 5000) for size in range(1, 40)]
    expected = FeatureHasher(2**30, input_type="string").transform([[term] for term in terms]).indices
    assert list(map(_hashed, terms)) == expected.tolist()


@pytest.mark.parametrize("bad", ["one text", ["a", " "], ["a", None], pd.DataFrame({"text": ["a"]})])
def test_the_predictor_refuses_what_is_not_a_list_of_texts(bad, folder):
    with pytest.raises((TypeError, ValueError), match=r"Pass a list|Row 1"):
        Predictor(folder).predict(bad)


def test_what_cannot_be_exported_is_refused_by_name(tiny_encoder, rows, blobs, tmp_path):
    dropout = DropoutClassifier(encoder=tiny_encoder, draws=2, words=False, cv=2).fit(
        rows["text"], rows["label"]
    )
    sampled = quick.structured(guide=own_parts.Laplace(), cv=quick.ONE_FOLD).fit(*blobs())
    for classifier, name in (dropout, "DropoutClassifier"), (sampled, "guide Laplace"):
        with pytest.raises(ValueError, match=name):
            classifier.export(tmp_path / "export")
    assert not any(tmp_path.iterdir())


def test_an_encoder_that_prepares_texts_itself_is_refused(of_texts, tmp_path, monkeypatch):
    preprocess = SentenceTransformer.preprocess
    monkeypatch.setattr(
        SentenceTransformer,
        "preprocess",
        lambda self, texts, **k: preprocess(self, [t[1:] for t in texts], **k),
    )
    with pytest.raises(ValueError, match="prepares a text in ways"):
        of_texts.export(tmp_path)


def test_a_graph_with_other_answers_is_refused_and_the_earlier_export_stays(blobs, tmp_path, monkeypatch):
    first, second = (quick.dirichlet().fit(*blobs(seed=seed)) for seed in (0, 1))
    expected, graph = (
        exported(first, tmp_path).predict_proba(blobs()[0]),
        parts.head_graph(first._fitted, ()),
    )
    monkeypatch.setattr(parts, "head_graph", lambda *_: graph)
    with pytest.raises(ValueError, match="gives other answers"):
        second.export(tmp_path)
    np.testing.assert_array_equal(Predictor(tmp_path).predict_proba(blobs()[0]), expected)


def test_only_an_earlier_export_is_replaced(of_texts, blobs, tmp_path):
    of_texts.export(tmp_path / "export")
    (tmp_path / "export" / "serve.py").touch()
    quick.dirichlet().fit(*blobs()).export(tmp_path / "export")
    left = {file.name for file in (tmp_path / "export").glob("[!.]*")}
    assert left == {"serve.py", "predictor.py", "head.onnx", "export.json"}
    with pytest.raises(FileExistsError, match="not an export"):
        of_texts.export(tmp_path)


def test_the_command_exports_a_saved_model(of_texts, texts, tmp_path):
    of_texts.save(tmp_path / "model")
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path / "model"), "--out", str(tmp_path / "export"), "--int8"])
    difference = np.abs(Predictor(tmp_path / "export").predict_proba(texts) - of_texts.predict_proba(texts))
    assert 1e-6 < difference.max() < 0.05
