"""A classifier's results do not depend on other threads, or on the caller's settings."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import own_parts
import pyro
import pytest
import quick
import torch
from torch.nn.modules.module import register_module_forward_hook

from pyro_corrbm import DropoutClassifier, Encoder, FineTune

pytestmark = pytest.mark.filterwarnings("ignore:.*truncated")


@pytest.fixture(scope="module")
def rows(corpus):
    table = corpus.few_shot(2)
    return table["text"].tolist(), table["label"].tolist()


def test_dropout_never_reaches_another_classifier_on_the_same_encoder(tiny_encoder, rows):
    plain = quick.dirichlet(encoder=tiny_encoder).fit(*rows)
    dropout = DropoutClassifier(encoder=tiny_encoder, draws=2).fit(*rows)
    texts, meanwhile = rows[0][:1], []

    def predict_in_the_middle(module, inputs, output):
        if type(module).__name__ == "BertEmbeddings" and not meanwhile:
            meanwhile.append(None)
            with ThreadPoolExecutor(1) as pool:
                meanwhile.append(pool.submit(plain.predict_proba, texts).result(timeout=60))

    with register_module_forward_hook(predict_in_the_middle):
        dropout.predict_proba(texts)
    np.testing.assert_array_equal(meanwhile[1], plain.predict_proba(texts))


def test_many_threads_predict_what_one_does(tiny_encoder, rows, corpus):
    classifiers = [
        quick.dirichlet(encoder=tiny_encoder),
        quick.brief(encoder=Encoder(tiny_encoder, max_length=9)),
        quick.structured(encoder=tiny_encoder, guide=own_parts.Laplace()),
        DropoutClassifier(encoder=tiny_encoder, draws=2),
    ]
    texts = corpus.test["text"].tolist()
    jobs = [(clf.fit(*rows), texts[: 5 + 7 * i]) for i, clf in enumerate(classifiers)] * 2
    jobs += [(classifiers[0], texts[:size]) for size in range(1, 80)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: job[0].predict_proba(job[1]), jobs))
    for (clf, batch), proba in zip(jobs, together, strict=True):
        np.testing.assert_array_equal(proba, clf.predict_proba(batch))


def test_fits_in_threads_give_what_they_give_alone(blobs):
    X, y = blobs(3)

    def fitted(seed):
        return quick.brief(random_state=seed).fit(X, y).predict_proba(X)

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(fitted, range(3)))
    np.testing.assert_array_equal(together, [fitted(seed) for seed in range(3)])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
@pytest.mark.parametrize("finetune", [False, FineTune(epochs=1)])
@pytest.mark.filterwarnings("ignore:No epoch")
def test_fit_ignores_the_callers_autograd_mode(mode, finetune, tiny_encoder, rows):
    classifier = quick.brief(encoder=Encoder(tiny_encoder, precision="float32"), finetune=finetune)
    expected = classifier.fit(*rows).predict_proba(rows[0])
    with mode():
        classifier.fit(*rows)
    np.testing.assert_allclose(classifier.predict_proba(rows[0]), expected, atol=1e-6)


def test_fit_leaves_pyros_store_as_it_was(blobs):
    with pyro.get_param_store().scope() as store:
        pyro.param("guide.head.weights", torch.ones(2))
        quick.brief().fit(*blobs(3))
    assert {name: value.tolist() for name, value in store["params"].items()} == {"guide.head.weights": [1, 1]}
