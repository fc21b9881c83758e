"""A classifier's way to a worker."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import quick

from pyro_corrbm import DropoutClassifier, Encoder, FineTune

BUILDERS = {
    "onnxruntime": lambda encoder: quick.dirichlet(encoder=encoder, words=False, cv=2),
    "fine-tuned": lambda encoder: quick.dirichlet(
        encoder=encoder, words=False, finetune=FineTune(epochs=1, learning_rate=1e-2)
    ),
    "dropout": lambda encoder: DropoutClassifier(encoder=encoder, draws=2, words=False, cv=2),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_a_pickle_needs_no_file_and_loads_once_among_threads(name, tiny_encoder, corpus, tmp_path):
    rows, texts, disk = corpus.few_shot(3), corpus.test["text"][:5], tmp_path / "disk"
    encoder = Encoder(
        shutil.copytree(tiny_encoder, disk / "encoder"), precision="float32", cache=disk / "cache"
    )
    classifier = BUILDERS[name](encoder).fit(rows["text"], rows["label"])
    expected, data = classifier.predict_proba(texts), pickle.dumps(classifier)
    shutil.rmtree(disk)
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(pickle.loads, [data] * 4))
        answers = list(pool.map(lambda own: own.predict_proba(texts), copies))
    np.testing.assert_allclose(answers, [expected] * 4, atol=1e-5)
    copies.append(pickle.loads(pickle.dumps(copies[0])))  # as from one worker to another
    (runtime,) = {own._fitted.encoder.runtime for own in copies}
    assert runtime is not classifier._fitted.encoder.runtime


def test_two_fine_tunings_of_one_encoder_are_kept_apart(tiny_encoder, corpus):
    rows, texts = corpus.few_shot(3), corpus.test["text"][:5]
    classifier, answers = BUILDERS["fine-tuned"](Encoder(tiny_encoder, runtime="torch")), []
    for labels in rows["label"], rows["label"].to_numpy()[::-1]:
        answers.append(classifier.fit(rows["text"], labels).predict_proba(texts))
        np.testing.assert_allclose(
            pickle.loads(pickle.dumps(classifier)).predict_proba(texts), answers[-1], atol=1e-5
        )
    assert np.abs(np.subtract(*answers)).max() > 0.01


def test_an_encoder_that_reads_otherwise_on_arrival_is_refused(tiny_encoder, corpus, monkeypatch):
    from sentence_transformers import SentenceTransformer

    rows, preprocess = corpus.few_shot(3), SentenceTransformer.preprocess
    classifier = BUILDERS["onnxruntime"](Encoder(tiny_encoder, precision="float32", runtime="torch"))
    arrived = pickle.loads(pickle.dumps(classifier.fit(rows["text"], rows["label"])))
    monkeypatch.setattr(
        SentenceTransformer,
        "preprocess",
        lambda self, texts, **k: preprocess(self, [t[1:] for t in texts], **k),
    )
    with pytest.raises(ValueError, match="other vectors here"):
        arrived.predict(rows["text"])
