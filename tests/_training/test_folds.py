import numpy as np
import pytest
import quick
from sklearn.model_selection import GroupKFold, KFold

from pyro_corrbm import FineTune


def test_a_splitter_decides_the_folds(blobs):
    X, y = blobs()
    training, held_out = next(KFold(4).split(X))
    options = {"calibrate": False}
    rows, _, proba = quick.dirichlet(cv=[(training, held_out)], **options).fit(X, y).out_of_fold_
    assert rows.tolist() == held_out.tolist()
    alone = quick.dirichlet(**options).fit(X[training], y[training])
    np.testing.assert_allclose(proba, alone.predict_proba(X[held_out]), atol=1e-5)


@pytest.mark.parametrize("cv", [2, 7])
def test_a_number_of_folds_holds_out_every_row_once(blobs, cv):
    folds = quick.dirichlet(cv=cv)._plan(*blobs()).folds
    assert len(folds) == cv and sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(60))


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_near_copies_and_groups_do_not_flatter_validation(cv):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 4)
    X, y = rng.normal(size=(30, 40))[groups] + 0.01 * rng.normal(size=(120, 40)), groups % 2

    def accuracy(classifier):
        _, labels, proba = classifier.out_of_fold_
        return np.mean(proba.argmax(1) == labels)

    assert accuracy(quick.dirichlet(cv=cv).fit(X, y, groups=groups)) < 0.75
    assert accuracy(quick.dirichlet().fit(X, y)) < 0.75
    assert accuracy(quick.dirichlet(cv=quick.ONE_FOLD).fit(X, y)) > 0.9  # a user's own folds are kept


@pytest.mark.filterwarnings("ignore:No epoch", "ignore:.*truncated")
def test_fine_tuning_holds_out_the_first_fold(tiny_encoder, corpus):
    rows = corpus.few_shot(5)
    classifier = quick.dirichlet(encoder=tiny_encoder, finetune=FineTune(epochs=1), cv=quick.ONE_FOLD)
    expected = next(quick.ONE_FOLD.split(rows, rows["label"]))[1]
    assert classifier.fit(rows["text"], rows["label"]).out_of_fold_.rows.tolist() == sorted(expected)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        *[(cv, None, "cv must be a number of folds") for cv in (1, 2.5, "five", True)],
        (GroupKFold(2), None, "groups"),
        (None, [1, 2], "4 texts but 2 groups"),
        (GroupKFold(2), list("xxyy"), "No fold has both two classes"),
    ],
)
def test_bad_folds_are_refused_before_encoding(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        quick.dirichlet(encoder="./never-loaded", cv=cv).fit(list("abcd"), [0, 0, 1, 1], groups=groups)
