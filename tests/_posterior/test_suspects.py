from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quick
import wording
from scipy.special import softmax

from pyro_corrbm import BeliefClassifier, DropoutClassifier, FineTune, SoftmaxClassifier, guides, load

NAMES = np.array(["ant", "bee", "cat", "dog"])
TAXONOMY = {"ant": "insect", "bee": "insect", "cat": "mammal", "dog": "mammal"}
CLASSIFIERS = {
    "default": BeliefClassifier(encoder=None),
    "low rank": quick.structured(guide=guides.LowRank(), cv=quick.ONE_FOLD),
    "weight space": quick.weight_space(cv=quick.ONE_FOLD),
    "dirichlet": quick.dirichlet(),
    "softmax": SoftmaxClassifier(encoder=None),
}


@pytest.fixture
def rows(blobs):
    """The vectors, labels of which the first six are wrong, and the true ones."""
    vectors, truth = blobs(20, noise=0.4)
    return vectors, np.where(np.arange(80) < 6, NAMES[NAMES.searchsorted(truth) - 1], truth), truth


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_flipped_labels_come_first_with_their_true_class_also_after_loading(name, rows, tmp_path):
    vectors, labels, truth = rows
    classifier = CLASSIFIERS[name].fit(vectors, labels)
    suspects = classifier.suspect_labels()
    assert sorted(suspects["row"]) == list(range(80)) and set(suspects["row"][:6]) == set(range(6))
    assert (suspects["label"] == labels[suspects["row"]]).all()
    assert (suspects["suggested"][:6] == truth[suspects["row"][:6]]).all()
    # A head learns part of so regular a slip, so the probabilities stay far from 1.
    assert suspects["probability_wrong"][:6].mean() > 20 * suspects["probability_wrong"][6:].mean()
    classifier.save(tmp_path, with_rows=True)
    pd.testing.assert_frame_equal(load(tmp_path).suspect_labels(), suspects)


def test_the_probabilities_are_those_of_a_known_process_on_rows_past_the_fits_folds():
    rng = np.random.default_rng(0)
    truth, flipped = rng.integers(6, size=3000), rng.random(3000) < 0.15
    vectors = 3 * np.eye(6, 30)[truth] + rng.normal(size=(3000, 30))
    labels = (truth + flipped * rng.integers(1, 6, 3000)) % 6
    own = softmax(3 * vectors[:, :6], axis=1)[np.arange(3000), labels]
    exact = 0.03 * (1 - own) / (0.03 * (1 - own) + 0.85 * own)
    classifier = quick.dirichlet().fit(vectors, labels)
    found = classifier.suspect_labels().sort_values("row")["probability_wrong"].to_numpy()
    scored = np.isin(np.arange(3000), classifier.out_of_fold_.rows)
    for part in (scored, ~scored):
        assert part.sum() > 1000 and np.abs(found - exact)[part].mean() < 0.04
        assert found[part].mean() == pytest.approx(flipped[part].mean(), abs=0.025)


def test_words_do_not_let_a_row_vouch_for_itself(tiny_encoder):
    texts, labels = (list(part) for part in wording.rows())
    labels[0] = next(label for label in labels if label != labels[0])
    classifier = DropoutClassifier(encoder=tiny_encoder, draws=2).fit(texts, labels)
    assert classifier.word_weight_ > 0 and classifier.suspect_labels()["row"][0] == 0


def test_copies_parents_weights_and_single_rows(rows, tmp_path):
    vectors, _, truth = rows
    vectors, labels = np.vstack([vectors, vectors[[0] * 3 + [1] * 4], np.ones((1, 8))]), truth.tolist()
    labels[1] = NAMES[NAMES.searchsorted(truth[1]) - 1]
    labels[2] = TAXONOMY[truth[2]]
    labels[3] = "insect" if TAXONOMY[truth[3]] == "mammal" else "mammal"
    labels += [truth[0], truth[0], NAMES[NAMES.searchsorted(truth[0]) - 1], *[labels[1]] * 4, "eel"]
    classifier = quick.dirichlet(taxonomy=TAXONOMY | {"eel": "fish"})
    classifier.fit(vectors, labels, np.arange(88) != 10).save(tmp_path, with_rows=True)
    suspects = load(tmp_path).suspect_labels().set_index("row")
    assert set(suspects.index) == set(range(88)) - {10}
    assert set(suspects.index[suspects["probability_wrong"] > 0.1]) == {1, 3, 82, 83, 84, 85, 86}
    assert suspects["label"][[2, 3]].tolist() == labels[2:4] and suspects["suggested"][87] == "eel"


def test_a_row_of_votes_is_judged_by_its_leading_class(rows):
    vectors, labels, _ = rows
    suspects = quick.dirichlet().fit(vectors, 5 * pd.get_dummies(labels) + 1).suspect_labels()
    assert set(suspects["row"][:6]) == set(range(6))


@pytest.mark.filterwarnings("ignore:No class has two")
def test_with_nothing_to_hold_out_every_row_has_the_priors_doubt():
    suspects = quick.dirichlet().fit(np.eye(3), [7, 8, 9]).suspect_labels()
    assert suspects["suggested"].tolist() == suspects["label"].tolist()
    np.testing.assert_allclose(suspects["probability_wrong"], 0.05, atol=0.02)


@pytest.mark.filterwarnings("ignore:No epoch")
def test_models_that_cannot_check_their_labels_say_why(tiny_encoder):
    data = Path(__file__).parents[1] / "data"
    tuned = quick.dirichlet(encoder=tiny_encoder, finetune=FineTune(epochs=1), words=False)
    for classifier, reason in (
        (tuned.fit(*wording.rows()), "learned its training labels"),
        (load(data / "format-3" / "texts", encoder=data / "encoder"), "Fit it again"),
        (load(data / "format-4" / "no_labels"), "no labels to check"),
    ):
        with pytest.raises(ValueError, match=reason):
            classifier.suspect_labels()
