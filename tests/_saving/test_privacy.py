"""What a saved model or an export lets someone confirm about one training text."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import quick
import wording
from safetensors.numpy import load_file

from pyro_corrbm import BeliefClassifier, Encoder, FineTune, guides, load
from pyro_corrbm._data.overlap import digest_sums, evidence_of_overlap
from pyro_corrbm._export.predictor import Predictor, _hashed
from pyro_corrbm._features import runtimes
from pyro_corrbm._utils.hashing import digests_of
from pyro_corrbm._utils.records import category_of, row_key

SECRET = "The patient {} was told of the {} in the clinic."
TRUE, RARE = (
    SECRET.format("Zorblax Quennell", "inherited lymphoma"),
    ("zorblax", "inherited lymphoma", "#zorb"),
)
NAMES = ("Zorblax Quennell", "Zorblax Tarrant", "Maren Quennell", "Ilse Vantongeren", "Odo Brask")
GUESSES = [
    SECRET.format(name, what) for name in NAMES for what in ("inherited lymphoma", "inherited anaemia")
]
ENCODER = Encoder(precision="float32")


@pytest.fixture(scope="module", params=["genetics", "a class of its own"])
def planted(request, corpus, tmp_path_factory):
    """Far fewer rows than dimensions, which is where a guess is easiest to confirm."""
    rows = corpus.few_shot(5).assign(ward="general", age=np.arange(50) % 7 + 30)
    secret = pd.DataFrame({"text": [TRUE], "label": request.param, "ward": "oncology", "age": 97})
    rows, folder = pd.concat([secret, rows], ignore_index=True), tmp_path_factory.mktemp("planted")
    classifier = BeliefClassifier(encoder=ENCODER, words=2.0, layers=1.0, columns={"ward": 0.1, "age": 0.1})
    classifier.fit(rows, rows["label"]).save(folder / "model")
    classifier.save(folder / "with rows", with_rows=True)
    classifier.export(folder / "export")
    return classifier, rows, folder


def arrays_in(folder):
    """Every array, but for the public encoder's."""
    for file in folder.glob("*.safetensors"):
        yield from load_file(file).values()
    for file in folder.glob("*.npz"):
        yield from np.load(file).values()
    for file in folder.glob("head.onnx"):
        graph = onnx.load(file).graph
        constants = [own.t for node in graph.node if node.op_type == "Constant" for own in node.attribute]
        yield from map(onnx.numpy_helper.to_array, [*graph.initializer, *constants])


def holds(folder, number):
    return any((array == number).any() for array in arrays_in(folder) if array.dtype.itemsize >= 4)


def closest(folder, vector):
    """The largest cosine of any row or column to the vector."""
    lines = [own for array in arrays_in(folder) if array.ndim == 2 for own in (array, array.T)]
    rows = np.vstack([own[:, : len(vector)] for own in lines if 0 <= own.shape[1] - len(vector) <= 1])
    return np.abs(rows @ vector / np.linalg.norm(rows, axis=1).clip(min=1e-9)).max() / np.linalg.norm(vector)


def least_left_outside(axes, vectors):
    """Each vector's smallest share outside the first or the last columns, of up to half of them."""
    squares = np.square(vectors @ axes, dtype=float)
    half = squares.shape[1] // 2
    return np.minimum(squares[:, half:].sum(1), squares[:, :half].sum(1)) / squares.sum(1)


@pytest.mark.parametrize("kind", ["model", "export"])
def test_nothing_stored_confirms_a_planted_name_or_pair_of_words(planted, kind):
    classifier, rows, folder = planted
    digest = digests_of([row_key(TRUE, ["oncology", "97"])])[0]
    features = classifier.features(rows[:1])[0, :-1].numpy()
    assert holds(folder / "with rows", digest) and closest(folder / "with rows", features) > 0.999
    assert holds(folder / kind, _hashed("the")) and holds(folder / kind, category_of("general"))

    assert not any(
        holds(folder / kind, own) for own in (digest, category_of("oncology"), 97, *map(_hashed, RARE))
    )
    assert closest(folder / kind, features) < 0.99
    assert not any(b"orblax" in file.read_bytes() for file in (folder / kind).iterdir() if file.is_file())


def test_the_true_text_does_not_lie_in_a_span_that_the_model_keeps(planted):
    classifier, rows, folder = planted
    pair, guesses = load(folder / "model")._fitted.pair, rows.iloc[[0] * len(GUESSES)].assign(text=GUESSES)
    features = classifier.features(guesses).numpy()
    # On all principal axes the true guess, which is the first, stands out a thousandfold.
    training = classifier.features(rows).numpy()[:, :-1]
    exposed = least_left_outside(np.linalg.svd(training)[2].T, features[:, :-1])
    assert exposed[0] < 1e-3 * exposed[1:].min()

    whitening = pair.novelty.whitening.numpy()
    for axes in (np.eye(features.shape[1])[:, :-1], np.linalg.svd(whitening, full_matrices=False)[0]):
        left = least_left_outside(axes, features)
        assert left[0] > 0.5 * left[1:].min() > 0.05
    assert np.linalg.svd(whitening, compute_uv=False)[: 384 - len(rows) // 3].std() < 1e-4 * whitening.max()


def test_the_loaded_model_and_the_export_predict_as_before(planted, corpus):
    classifier, _, folder = planted
    new = corpus.test[:20].assign(ward="general", age=33)
    before, after = classifier.posterior(new), load(folder / "model").posterior(new)
    for answer in (lambda own: own.mean, lambda own: own.novelty, lambda own: own.interval()):
        np.testing.assert_array_equal(answer(after), answer(before))
    np.testing.assert_allclose(Predictor(folder / "export").predict_proba(new), before.mean, atol=1e-4)


def test_what_needs_the_rows_says_so_and_works_with_them(planted):
    _, rows, folder = planted
    bare, whole = load(folder / "model"), load(folder / "with rows")
    with pytest.warns(UserWarning, match="nearest rows are left out.*with_rows=True"):
        assert "nearest_rows" not in bare.explain(rows[:1], words=0)
    with pytest.warns(UserWarning, match="may repeat labelled ones.*with_rows=True"):
        bare.posterior(rows).label_next(2)
    assert whole.explain(rows[:1], words=0).at[0, "nearest_rows"][0] == 0
    assert whole.posterior(rows).label_next(2).empty


@pytest.mark.parametrize("guide", [guides.Structured(), guides.WeightSpace()], ids=["structured", "weights"])
def test_a_word_of_two_texts_changes_no_prediction_through_the_words(tiny_encoder, guide):
    """The tiny encoder knows none of these words, so only the words could tell them apart."""
    texts, labels = wording.rows()
    texts = [
        f"{text} {'xxjj' if row in (0, 3) else 'wwkk' if row in (6, 9, 12) else ''}"
        for row, text in enumerate(texts)
    ]
    classifier = BeliefClassifier(encoder=tiny_encoder, guide=guide, words=4.0, cv=2).fit(texts, labels)
    of_two, never_seen, of_three = classifier.predict_proba(["the xxjj", "the vvpp", "the wwkk"])
    np.testing.assert_allclose(of_two, never_seen, atol=1e-6)
    assert of_three[0] > never_seen[0] + 0.01


def test_one_text_in_several_rows_shares_no_term_with_itself(tiny_encoder, tmp_path):
    texts, labels = wording.rows()
    rows = pd.DataFrame({"text": texts + ["the zorblax"] * 4, "visit": np.arange(49) % 5})
    quick.dirichlet(encoder=tiny_encoder, words=2.0, columns="visit").fit(rows, labels + ["ant"] * 4).save(
        tmp_path
    )
    assert holds(tmp_path, _hashed("zqa")) and not holds(tmp_path, _hashed("zorblax"))


def test_the_other_classes_means_do_not_give_a_class_of_one_text(blobs, tmp_path):
    X, y = blobs(10, dimension=100)
    y[0] = "eel"
    quick.brief().fit(X, y).save(tmp_path)
    loaded = load(tmp_path, guide=quick.Brief())
    pair, own = loaded._fitted.pair, loaded.features(X[:1])[0] @ loaded._fitted.pair.novelty.whitening
    assert (own + pair.context.counts[:4].float() @ pair.novelty.means[:4]).norm() > 0.1 * own.norm()


def test_an_older_model_of_few_rows_warns_however_often_it_is_saved(blobs, tmp_path):
    quick.dirichlet().fit(*blobs(5, dimension=30)).save(tmp_path)
    manifest = tmp_path / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 7}))
    for _ in range(2):
        with pytest.warns(UserWarning, match="give its training texts away"):
            load(tmp_path).save(tmp_path)


@pytest.mark.parametrize("per_class", [2, 3])
def test_small_classes_keep_the_novelty_thresholds_rate(corpus, per_class):
    flagged = []
    for seed in range(2):
        rows = corpus.few_shot(per_class, seed)
        classifier = BeliefClassifier(encoder=ENCODER).fit(rows["text"], rows["label"])
        flagged.append(classifier.posterior(corpus.test["text"]).novelty > classifier.novelty_threshold(0.1))
    assert np.mean(flagged) < 0.15


def test_an_older_model_keeps_its_rows_if_asked_and_warns_of_its_words(tmp_path):
    data = Path(__file__).parents[1] / "data"
    old = load(data / "format-6/texts", encoder=data / "encoder")
    for write in (old.save, old.export):
        with pytest.warns(UserWarning, match="earlier release.*give its training texts away"):
            write(tmp_path / write.__name__)
    np.testing.assert_allclose(
        Predictor(tmp_path / "export").predict_proba(["a b"]), old.predict_proba(["a b"]), atol=1e-4
    )
    with warnings.catch_warnings(action="error"):
        old.save(tmp_path / "whole", with_rows=True)
        again = load(tmp_path / "whole", encoder=data / "encoder")
        pd.testing.assert_frame_equal(again.explain(["a b"]), old.explain(["a b"]))


@pytest.mark.filterwarnings("ignore:No epoch")
def test_fine_tuned_weights_stay_out_of_the_graph_cache(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("CORRBM_GRAPHS", str(cache := tmp_path / "graphs"))
    runtimes._converted.cache_clear()
    tuned = quick.dirichlet(encoder=Encoder(tiny_encoder, precision="float32"), finetune=FineTune(epochs=1))
    tuned.fit(*wording.rows()).save(tmp_path / "model")
    assert len(of_the_frozen := list(cache.iterdir())) == 1
    for own in (tuned, load(tmp_path / "model"), load(tmp_path / "model", precision="int8")):
        own.predict(["the cell"])
        own.export(tmp_path / "export")
    assert list(cache.iterdir()) == of_the_frozen


def test_the_sums_show_many_texts_together_and_no_one_text():
    training, others = np.split(digests_of(map(str, range(2300))), [300])
    sums = digest_sums(training)
    assert evidence_of_overlap(sums, training[:60]) > 4 > 3 > abs(evidence_of_overlap(sums, others))
    looks_known = [
        np.mean([evidence_of_overlap(sums, own[None]) > 0 for own in part]) for part in (training, others)
    ]
    assert looks_known[0] < 0.8 and looks_known[1] > 0.2


@pytest.fixture(scope="module")
def survey(blobs, tmp_path_factory):
    """With so many dimensions, the model is right on all its training texts and on few others."""
    X, y = blobs(200, dimension=100, noise=6)
    classifier = quick.brief().fit(X[:80], y[:80])
    classifier.save(folder := tmp_path_factory.mktemp("survey"))
    return X, y, classifier, load(folder, guide=quick.Brief())


def width(classifier, X, y, rows):
    table = classifier.estimate_shares(X, audit={row: y[row] for row in rows}).to_frame()
    return (table["upper"] - table["lower"]).mean()


@pytest.mark.parametrize("start", [0, 80], ids=["the training texts", "others"])
def test_an_audit_gives_what_it_does_with_the_rows(survey, start):
    X, y, *classifiers = survey
    X, y = X[start:], y[start:]
    tables = [
        own.estimate_shares(X, audit={row: y[row] for row in range(80)}).to_frame() for own in classifiers
    ]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.filterwarnings("error:The classifier agrees")
def test_some_of_the_training_texts_are_simply_counted(survey):
    X, y, classifier, loaded = survey
    assert classifier.score(X[:80], y[:80]) > 0.95
    of_counting = 2 * 1.645 * np.sqrt(0.25 * 0.75 / 60)
    assert width(loaded, X, y, range(60)) == pytest.approx(of_counting, rel=0.15)


def test_training_texts_in_a_batch_without_an_audit_draw_a_caution(survey):
    X, _, _, loaded = survey
    with pytest.warns(UserWarning, match="include training texts"):
        loaded.estimate_shares(X[:200])
    assert not any("training texts" in own for own in loaded.estimate_shares(X[80:]).cautions)
