"""Fits that read words beside the embedding."""

import finetuning
import numpy as np
import pandas as pd
import pytest
import quick
import wording
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from pyro_corrbm import (
    BeliefClassifier,
    DropoutClassifier,
    Encoder,
    FineTune,
    SoftmaxClassifier,
    guides,
    load,
)
from pyro_corrbm._features import projection

TRAINING, NEW = wording.rows(), wording.rows(seed=1)
CLASSIFIERS = {
    "default": BeliefClassifier(),
    "diagonal": quick.structured(guide=guides.Diagonal(), cv=quick.ONE_FOLD),
    "low rank": quick.structured(guide=guides.LowRank(rank="auto"), cv=quick.ONE_FOLD),
    "weight space": quick.weight_space(cv=quick.ONE_FOLD),
    "dirichlet": quick.dirichlet(),
    "own prior": quick.brief(prior=quick.StudentT()),
    "softmax": SoftmaxClassifier(),
    "dropout": DropoutClassifier(draws=3),
    "fine-tuned": quick.dirichlet(finetune=FineTune(epochs=1)),
    "fine-tuned dropout": DropoutClassifier(draws=3, finetune=FineTune(epochs=1)),
}


@pytest.mark.filterwarnings("ignore:No epoch")
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_learns_from_words_and_saves_them(name, tiny_encoder, tmp_path):
    classifier = CLASSIFIERS[name].set_params(encoder=tiny_encoder).fit(*TRAINING)
    assert classifier.word_weight_ > 0 and classifier.score(*NEW) > 0.9
    classifier.save(tmp_path, with_rows=True)
    loaded = load(tmp_path, **{"prior": quick.StudentT(), "guide": quick.Brief()} if "own" in name else {})
    before, after = classifier.posterior(NEW[0]), loaded.posterior(NEW[0])
    np.testing.assert_array_equal(after.mean, before.mean)
    np.testing.assert_array_equal(after.novelty, before.novelty)
    assert loaded.word_weight_ == classifier.word_weight_
    pd.testing.assert_frame_equal(loaded.explain(NEW[0][:2]), classifier.explain(NEW[0][:2]))


def test_the_option_forces_words_on_and_off(tiny_encoder):
    def fitted(words, rows=TRAINING):
        return quick.dirichlet(encoder=tiny_encoder, words=words, layers=False).fit(*rows)

    assert fitted(False).score(*NEW) < 0.6 and fitted(False).features(["a"]).shape == (1, 33)
    assert [fitted(weight).word_weight_ for weight in (1, 3.5, np.False_)] == [1, 3.5, 0]
    # Every text is one unknown word, so its words say nothing and the embedding's few tokens say all.
    useless = [f"zq{i}{'x' * i}" if i % 2 else f"{'x' * 200}{i} " * 2 for i in range(30)], [0, 1] * 15
    assert fitted("auto", useless).word_weight_ == 0 < fitted(True, useless).word_weight_


@pytest.mark.parametrize("words", ["yes", None, -1, float("nan"), [2]])
def test_a_bad_option_is_refused_before_the_encoder_loads(words):
    with pytest.raises(ValueError, match="words must be 'auto', True, False or a weight"):
        BeliefClassifier(encoder="no/such", words=words).fit(*TRAINING)


def test_vectors_have_no_words(blobs):
    with pytest.raises(ValueError, match="words=True needs texts"):
        quick.dirichlet(words=True).fit(*blobs())


@pytest.mark.parametrize("anchors", [1024, 12])
def test_folds_learn_nothing_from_the_labels_that_they_hold_out(tiny_encoder, monkeypatch, anchors):
    monkeypatch.setattr(projection, "MOST_ANCHORS", anchors)
    texts, labels = [f"{text} id{i}" for i, text in enumerate(TRAINING[0])], TRAINING[1]
    folds = [(np.arange(30), np.arange(30, 45))]

    def held_out(texts, labels):
        classifier = quick.dirichlet(encoder=tiny_encoder, words=2.0, layers=1.0, cv=folds, calibrate=False)
        return classifier.fit(texts, labels).out_of_fold_.proba[:5]

    others = [*texts[:35], *(f"{texts[30]} {i}" for i in range(10))], labels[:30] + labels[:29:-1]
    np.testing.assert_allclose(held_out(*others), held_out(texts, labels), atol=1e-3)


def test_a_script_without_spaces_is_read_in_pairs_of_characters(tiny_encoder):
    rng = np.random.default_rng(0)
    labels = ["上海", "海上"] * 30
    texts = [f"{''.join(rng.choice(list('我们的是在有人这'), 5))}{label}了" for label in labels]
    assert (
        quick.dirichlet(encoder=tiny_encoder).fit(texts[:40], labels[:40]).score(texts[40:], labels[40:])
        >= 0.9
    )


def test_words_still_count_if_all_training_texts_have_one_embedding(tiny_encoder):
    rng, labels = np.random.default_rng(0), ["กข", "คง", "จฉ"] * 20
    texts = [
        "".join(rng.choice(list("ชซญดตถทธน"), 4)) + label for label in labels
    ]  # each is one unknown token
    classifier = quick.brief(encoder=tiny_encoder).fit(texts[:45], labels[:45])
    assert classifier.score([f"{text} the" for text in texts[45:]], labels[45:]) == 1


def test_the_published_loss_has_no_words_unless_asked():
    assert BeliefClassifier.published().words is False
    assert BeliefClassifier.published(words="auto").words == "auto"


def test_novelty_sets_and_streams_hold_with_words(corpus):
    rows, test = corpus.train[corpus.train["label"] != "genetics"], corpus.test
    classifier = quick.brief(encoder=Encoder(), words=8.0).fit(rows["text"], rows["label"])
    posterior, novel = classifier.posterior(test["text"]), (test["label"] == "genetics").to_numpy()
    assert np.median(posterior.novelty[novel]) > np.quantile(posterior.novelty[~novel], 0.7)
    assert (posterior.novelty[~novel] > classifier.novelty_threshold(0.1)).mean() < 0.25
    truth = test["label"].to_numpy(object)[:, None] == classifier.classes_
    assert (posterior.conformal_sets(0.9) & truth).any(1)[~novel].mean() > 0.8
    streamed = np.vstack([part.mean for part in classifier.stream(test["text"], chunk_size=16)])
    np.testing.assert_allclose(streamed, posterior.mean, atol=0.02)


def test_a_class_without_rows_is_still_predicted_when_words_weigh_most(corpus):
    rows, test = corpus.train[corpus.train["label"] != "genetics"], corpus.test.query("label == 'genetics'")

    def recall(words):
        known = {"classes": list(corpus.descriptions), "descriptions": corpus.descriptions}
        classifier = BeliefClassifier(words=words, guide=quick.Brief(), cv=quick.ONE_FOLD, **known)
        return classifier.fit(rows["text"], rows["label"]).score(test["text"], test["label"])

    assert recall(8.0) >= recall(False) - 0.2 > 0


def test_votes_and_weights_work_with_words(tiny_encoder):
    votes = 9 * pd.get_dummies(TRAINING[1], dtype=int) + np.random.default_rng(0).integers(0, 2, (45, 3))
    classifier = quick.brief(encoder=tiny_encoder).fit(TRAINING[0], votes, 1 + np.arange(45) % 2)
    assert classifier.word_weight_ > 0 and classifier.score(*NEW) > 0.9
    assert classifier.spread_from_votes_


def test_texts_that_all_have_the_same_words_fit(tiny_encoder):
    classifier = quick.dirichlet(encoder=tiny_encoder, words=True).fit(
        ["a b", "A b", "a B", "A B"], [0, 1, 0, 1]
    )
    np.testing.assert_allclose(classifier.predict_proba(["a b"]), 0.5, atol=0.05)


@pytest.mark.parametrize("long_texts", ["chunk", "truncate"])
def test_fine_tuning_learns_from_a_window_after_the_first(tiny_encoder, long_texts):
    def count_tokens(step, optimiser):
        vocabulary = max(optimiser.param_groups[0]["params"], key=len)
        taught.append(int(vocabulary.grad.any(1).sum()))
        raise finetuning.Enough

    (texts, labels), taught = finetuning.rows(), []
    tuned = finetuning.classifier(Encoder(tiny_encoder, max_length=12, long_texts=long_texts))
    with finetuning.before_each_step(count_tokens), pytest.raises(finetuning.Enough):
        tuned.set_params(words=False).fit(["of " * 10 + text for text in texts], labels)
    # The first window holds only "of" and the two special tokens.
    assert taught[0] == 3 if long_texts == "truncate" else taught[0] > 3


def test_a_checkpoint_from_before_words_resumes_without_them(tiny_encoder, tmp_path):
    def classifier(words):
        return finetuning.classifier(tiny_encoder, epochs=1, checkpoint=tmp_path).set_params(words=words)

    rows, file = finetuning.rows(), tmp_path / "checkpoint.safetensors"
    expected = classifier(False).fit(*rows).predict_proba(rows[0])
    with pytest.raises(ValueError, match="other rows, options or random_state"):
        classifier("auto").fit(*rows)
    with safe_open(file, "pt") as opened:
        metadata = opened.metadata()
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(tensors, file, {"fingerprint": metadata["run"], "progress": metadata["progress"]})
    with pytest.warns(UserWarning, match="release without words"):
        np.testing.assert_array_equal(classifier("auto").fit(*rows).predict_proba(rows[0]), expected)
