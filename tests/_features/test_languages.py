"""The encoder that a fit takes for foreign texts. Tiny encoders stand for the two real ones."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import quick

from pyro_corrbm import Encoder, load
from pyro_corrbm._features import encoder as encoders
from pyro_corrbm._training import plan

SIGNS = {"ant": "cell", "bee": "fuel", "cat": "reactor"}
LABELS = [*SIGNS] * 12
# Most words are foreign to both encoders. The last is known only to the one that has the corpus's words.
TEXTS = [f"zz{'y' * row} qq ww {SIGNS[label]}" for row, label in enumerate(LABELS)]
IGNORANT = Path(__file__).parents[1] / "data/encoder"


def fitted(monkeypatch, english, multilingual, texts=TEXTS, labels=LABELS, **options):
    monkeypatch.setattr(encoders, "DEFAULT_ENCODER", str(english))
    monkeypatch.setattr(plan, "MULTILINGUAL_ENCODER", str(multilingual))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        classifier = quick.dirichlet(**{"encoder": "auto", "words": False} | options).fit(texts, labels)
    return classifier, [str(own.message) for own in caught if "foreign" in str(own.message)]


@pytest.mark.parametrize("layers", ["auto", False], ids=["with a search", "with nothing to search"])
@pytest.mark.parametrize("better", ["multilingual", "English"])
def test_the_encoder_that_validates_better_is_taken_and_named(
    monkeypatch, tiny_encoder, tmp_path, better, layers
):
    pair = (IGNORANT, tiny_encoder)[:: 1 if better == "multilingual" else -1]
    classifier, (said,) = fitted(monkeypatch, *pair, encoder=Encoder(precision="float32"), layers=layers)
    assert classifier.encoder_name_ == tiny_encoder and f"uses {tiny_encoder!r}, which did better" in said
    classifier.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict_proba(TEXTS), classifier.predict_proba(TEXTS))


def test_an_encoder_that_was_named_stays(monkeypatch, tiny_encoder):
    classifier, (said,) = fitted(monkeypatch, IGNORANT, tiny_encoder, encoder=str(IGNORANT))
    assert classifier.encoder_name_ == str(IGNORANT) and "try a multilingual encoder" in said


def test_texts_that_are_not_foreign_never_load_the_other(monkeypatch, tiny_encoder, corpus):
    rows = corpus.few_shot(3)
    assert not fitted(monkeypatch, tiny_encoder, "/no/such/folder", rows["text"], rows["label"])[1]


def test_the_fit_goes_on_if_the_other_cannot_be_loaded(monkeypatch, tiny_encoder, tmp_path):
    (shutil.copytree(tiny_encoder, tmp_path / "broken") / "model.safetensors").unlink()
    classifier, (said,) = fitted(monkeypatch, IGNORANT, tmp_path / "broken")
    assert classifier.encoder_name_ == str(IGNORANT) and "could not be loaded" in said


def test_with_nothing_to_validate_the_multilingual_one_is_taken(monkeypatch, tiny_encoder):
    texts = [" ".join(TEXTS[start::3]) for start in range(3)]
    assert fitted(monkeypatch, IGNORANT, tiny_encoder, texts, [*SIGNS])[0].encoder_name_ == tiny_encoder
