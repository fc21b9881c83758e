"""A classifier's way to a worker."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import finetuning
import numpy as np
import pytest
import quick

from pyro_corrbm import DropoutClassifier, Encoder

pytestmark = pytest.mark.filterwarnings("error:No epoch of fine-tuning")
TEXTS, LABELS = finetuning.rows()
BUILDERS = {
    "plain": lambda encoder: quick.dirichlet(encoder=encoder, words=False, cv=2),
    "fine-tuned": finetuning.classifier,
    "dropout": lambda encoder: DropoutClassifier(encoder=encoder, draws=2, words=False, cv=2),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_a_pickle_needs_no_file_and_loads_once_among_threads(name, tiny_encoder, tmp_path):
    texts, disk = TEXTS[:5], tmp_path / "disk"
    encoder = Encoder(
        shutil.copytree(tiny_encoder, disk / "encoder"), precision="float32", cache=disk / "cache"
    )
    classifier = BUILDERS[name](encoder).fit(TEXTS, LABELS)
    expected, data = classifier.predict_proba(texts), pickle.dumps(classifier)
    shutil.rmtree(disk)
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(pickle.loads, [data] * 4))
        answers = list(pool.map(lambda own: own.predict_proba(texts), copies))
    np.testing.assert_allclose(answers, [expected] * 4, atol=1e-5)
    copies.append(pickle.loads(pickle.dumps(copies[0])))  # as from one worker to another
    (runtime,) = {own._fitted.encoder.runtime for own in copies}
    assert runtime is not classifier._fitted.encoder.runtime


def test_a_fine_tuned_encoder_is_not_taken_for_the_one_that_it_started_from(tiny_encoder):
    for name in "plain", "fine-tuned":
        classifier = BUILDERS[name](Encoder(tiny_encoder, precision="float32", runtime="torch")).fit(
            TEXTS, LABELS
        )
        found = pickle.loads(pickle.dumps(classifier)).predict_proba(TEXTS[:5])
        np.testing.assert_allclose(found, classifier.predict_proba(TEXTS[:5]), atol=1e-5)


def test_an_encoder_that_reads_otherwise_on_arrival_is_refused(tiny_encoder, corpus, monkeypatch):
    from sentence_transformers import SentenceTransformer

    rows, preprocess = corpus.few_shot(3), SentenceTransformer.preprocess
    classifier = BUILDERS["plain"](Encoder(tiny_encoder, precision="float32", runtime="torch"))
    arrived = pickle.loads(pickle.dumps(classifier.fit(rows["text"], rows["label"])))
    monkeypatch.setattr(
        SentenceTransformer,
        "preprocess",
        lambda self, texts, **k: preprocess(self, [t[1:] for t in texts], **k),
    )
    with pytest.raises(ValueError, match="other vectors here"):
        arrived.predict(rows["text"])
