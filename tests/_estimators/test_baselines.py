import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from torch.nn.modules.module import register_module_forward_hook

from pyro_corrbm import DropoutClassifier, Encoder, Posterior, SoftmaxClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*not known to cover")

TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]


def test_softmax_is_logistic_regression(blobs):
    (X, y), new = blobs(15, noise=1.5), blobs(10, seed=1, noise=1.5)[0]
    classifier = SoftmaxClassifier(encoder=None, calibrate=False).fit(X, y)
    variance = classifier.model_.weight_prior.scale.item() ** 2
    reference = LogisticRegression(C=variance, fit_intercept=False, tol=1e-8)
    expected = reference.fit(classifier.features(X), y).predict_proba(classifier.features(new))
    np.testing.assert_allclose(classifier.predict_proba(new), expected, atol=0.01)


def test_softmax_calibrates_by_a_temperature_and_has_no_spread(blobs):
    X, y = blobs(4)
    classifier = SoftmaxClassifier(encoder=None).fit(X, y)
    posterior, logits = classifier.posterior(X), classifier.features(X) @ classifier.guide_.head.weights
    assert classifier.temperature_ != 1
    np.testing.assert_allclose(
        posterior.mean, softmax(logits.detach() / classifier.temperature_, 1), atol=1e-6
    )
    np.testing.assert_allclose(posterior.interval(), [posterior.mean] * 2, atol=1e-6)
    np.testing.assert_allclose(posterior.uncertainty()["epistemic"], 0, atol=1e-12)


@pytest.fixture(scope="module")
def dropout(tiny_encoder):
    return DropoutClassifier(encoder=tiny_encoder, draws=7).fit(TEXTS, LABELS)


@contextmanager
def encoder_passes():
    """Collects, for each text that goes through the transformer, whether it was in training mode."""
    modes = []

    def note(module, inputs, output):
        if type(module).__name__ == "BertEmbeddings":
            modes.extend([module.training] * len(output))

    with register_module_forward_hook(note):
        yield modes


def test_each_draw_is_one_pass_and_summaries_need_no_more(dropout):
    with encoder_passes() as modes:
        posterior = dropout.posterior(TEXTS)
        draws = posterior.sample(21, random_state=0)
        posterior.interval(), posterior.uncertainty()
    assert modes == [True] * (7 * len(TEXTS))
    assert len(np.unique(draws, axis=0)) == 7


def test_dropout_gives_the_same_kind_of_posterior(dropout):
    posterior = dropout.posterior(TEXTS)
    draws = posterior.sample(7, random_state=0)
    assert type(posterior) is Posterior and not posterior.intervals_cover
    np.testing.assert_allclose(draws.mean(0), posterior.mean, atol=1e-6)
    np.testing.assert_allclose(posterior.interval(0.99), [draws.min(0), draws.max(0)], atol=1e-6)
    np.testing.assert_array_equal(dropout.predict_proba(TEXTS), posterior.mean)
    assert (posterior.uncertainty()["epistemic"] > 0).all()
    assert dropout.predict(TEXTS).tolist() == LABELS


def test_the_head_is_trained_under_dropout(tiny_encoder):
    with encoder_passes() as modes:
        DropoutClassifier(encoder=tiny_encoder).fit(TEXTS, LABELS)
    assert len(modes) > 2 * len(TEXTS) and all(modes)


def test_the_shared_encoder_is_left_without_dropout_even_after_an_interruption(dropout, tiny_encoder):
    def interrupt(module, inputs, output):
        if isinstance(module, torch.nn.Dropout):
            raise KeyboardInterrupt

    before = Encoder(tiny_encoder).encode(TEXTS)
    dropout.predict(TEXTS)
    np.testing.assert_array_equal(Encoder(tiny_encoder).encode(TEXTS), before)
    with register_module_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        dropout.predict(TEXTS)
    np.testing.assert_array_equal(Encoder(tiny_encoder).encode(TEXTS), before)


def with_attention_dropout_only(encoder, folder, rate):
    config = shutil.copytree(encoder, folder / "encoder") / "config.json"
    rates = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": rate}
    config.write_text(json.dumps(json.loads(config.read_text()) | rates))
    return config.parent


def test_attention_dropout_is_on(tiny_encoder, tmp_path):
    classifier = DropoutClassifier(
        encoder=with_attention_dropout_only(tiny_encoder, tmp_path, 0.5), words=False, draws=5
    )
    assert (classifier.fit(TEXTS, LABELS).posterior(TEXTS).sample(5).std(0) > 0).all()


def test_an_encoder_without_dropout_is_refused_before_the_rows_are_encoded(tiny_encoder, tmp_path):
    classifier = DropoutClassifier(encoder=with_attention_dropout_only(tiny_encoder, tmp_path, 0.0))
    with encoder_passes() as modes, pytest.raises(ValueError, match="has no dropout"):
        classifier.fit(TEXTS, LABELS)
    assert 0 < sum(modes) < len(TEXTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"encoder": None}, "needs texts and an encoder"), ({"draws": 0}, "draws must be")],
)
def test_bad_dropout_options(options, message):
    with pytest.raises(ValueError, match=message):
        DropoutClassifier(**options).fit(TEXTS, LABELS)
