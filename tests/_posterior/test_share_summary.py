"""Shares from the summaries of a batch's parts."""

import pickle
from copy import copy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import quick

from pyro_corrbm import BeliefClassifier, load
from pyro_corrbm._posterior import share_scores, share_summary
from pyro_corrbm._utils.messages import TruncationWarning

pytestmark = pytest.mark.filterwarnings("ignore")
CLASSES = np.array(["ant", "bee", "cat"])
RNG = np.random.default_rng(0)
TRUTH = RNG.choice(3, 1200, p=[0.5, 0.3, 0.2])
VECTORS = 2 * np.eye(3, 4)[TRUTH] + RNG.normal(size=(1200, 4))
LABELS, SETS = (
    CLASSES[TRUTH],
    [CLASSES[row].tolist() for row in VECTORS[:, :3] + RNG.normal(size=(1200, 3)) > 1],
)
ROWS = np.r_[np.arange(1200), RNG.integers(1200, size=300)]  # with the training texts, and with repeats
GROUPS = pd.Series(np.where(np.arange(1500) < 200, "west", RNG.choice(["north", "east"], 1500)))
WEIGHTS = np.r_[np.zeros(3), RNG.uniform(1, 3, 697), RNG.uniform(2, 9, 800)]
CUTS = [0, 2, 2, 30, 199, 700, 1499, 1500]


def in_parts(classifier, X, cuts, **columns):
    return [
        classifier.estimate_shares(X[a:b], **{name: own[a:b] for name, own in columns.items()}, partial=True)
        for a, b in pairwise(cuts)
    ]


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), atol=1e-4)
    assert found.cautions == expected.cautions
    np.testing.assert_array_equal([found.n_texts, found.n_audited], [expected.n_texts, expected.n_audited])


@pytest.fixture(scope="module")
def classifier():
    return quick.brief(cv=3).fit(VECTORS[:120], LABELS[:120])


@pytest.fixture(scope="module", params=["classes", "ordered", "sets"])
def kind(request, classifier):
    if request.param == "classes":
        return classifier, LABELS
    y = SETS if request.param == "sets" else pd.Categorical(LABELS, CLASSES, ordered=True)
    return quick.brief(cv=3).fit(VECTORS[:120], y[:120]), y


@pytest.mark.parametrize("most", [10**5, 100], ids=["every text", "a sample"])
@pytest.mark.parametrize("audited", [False, True])
def test_any_parts_in_any_brackets_give_the_shares_of_the_whole(kind, most, audited, monkeypatch):
    monkeypatch.setattr(share_summary, "_MOST_RECORDS", most)
    (classifier, y), columns = kind, {"groups": GROUPS, "sample_weight": WEIGHTS}
    if audited:
        columns["audit"] = [y[row] if at % 7 == 4 and at < 1400 else None for at, row in enumerate(ROWS)]
    whole = classifier.estimate_shares(VECTORS[ROWS], **columns, draws=100)
    a, b, c, d, e, f, g = parts = in_parts(classifier, VECTORS[ROWS], CUTS, **columns)
    for total in sum(parts), a + (b + (c + (d + (e + (f + g))))), (a + b + c) + ((d + e) + (f + g)):
        assert_same(classifier.estimate_shares(pickle.loads(pickle.dumps(total)), draws=100), whole)


def test_the_totals_are_of_all_rows_when_few_have_a_record(classifier, monkeypatch):
    monkeypatch.setattr(share_summary, "_MOST_RECORDS", 50)
    X = 30 * np.eye(3, 4)[TRUTH[ROWS]] + VECTORS[ROWS]  # so far apart that each is predicted right
    total = sum(in_parts(classifier, X, CUTS, groups=GROUPS, sample_weight=1e200 * WEIGHTS))
    rows = pd.DataFrame({"group": GROUPS, "label": TRUTH[ROWS], "weight": WEIGHTS, "square": WEIGHTS**2})
    mass, sums = rows.groupby(["group", "label"])["weight"].sum().unstack(), rows.groupby("group").sum()
    expected = mass.mul(sums["weight"] / sums["square"], axis=0).loc[total.groups.names]
    found = total.effective(share_summary._mass(total.records, 3, are_sets=False))
    assert len(total.records.row) <= 50
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_sample_of_the_texts_gives_about_what_all_do(kind, monkeypatch):
    whole = kind[0].estimate_shares(VECTORS[ROWS], sample_weight=WEIGHTS).to_frame()
    monkeypatch.setattr(share_summary, "_MOST_RECORDS", 400)
    found = kind[0].estimate_shares(VECTORS[ROWS], sample_weight=WEIGHTS).to_frame()
    pd.testing.assert_frame_equal(found, whole, atol=0.02)


def test_a_stock_answer_does_not_swamp_the_sample(classifier, monkeypatch):
    monkeypatch.setattr(share_summary, "_MOST_RECORDS", 300)
    stock = classifier.estimate_shares(VECTORS, partial=True).records.row[-1]
    total = classifier.estimate_shares(VECTORS[np.r_[:1200, [stock] * 500]], partial=True)
    copies = total.sample * total.records.sums[:, share_summary.COPIES]
    assert 1 < copies.max() < 0.011 * copies.sum()


def test_a_summary_stops_growing(kind, monkeypatch):
    monkeypatch.setattr(share_summary, "_MOST_RECORDS", 100)
    X = np.random.default_rng(1).normal(size=(20_000, 4))
    small, large = (
        len(pickle.dumps(kind[0].estimate_shares(X[:size], np.arange(size) % 3, partial=True)))
        for size in (200, 20_000)
    )
    assert large == pytest.approx(small, abs=100)


@pytest.mark.parametrize("with_rows", [True, False])
def test_raters_checks_are_found_across_parts(with_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(share_summary, "_MOST_RECORDS", 20)
    rows, raters = np.r_[:300, :60], np.repeat(["model", "expert"], [300, 60])
    labels = np.r_[CLASSES[VECTORS[:300, :3].argmax(1)], LABELS[:60]]
    quick.brief(cv=3).fit(VECTORS[rows], labels, raters=raters, trusted="expert").save(
        tmp_path, with_rows=with_rows
    )
    loaded = load(tmp_path, guide=quick.Brief())
    found = loaded.estimate_shares(sum(in_parts(loaded, VECTORS[rows], [0, 40, 310, 360])))
    assert found.n_audited == 60
    assert_same(found, loaded.estimate_shares(VECTORS[rows]))


def test_a_projects_sample_is_found_in_a_pool_that_is_larger_than_the_summary(monkeypatch):
    classifier = BeliefClassifier(encoder=None, classes=CLASSES, guide=quick.Brief())
    rows = classifier.fit(VECTORS[:0], [], unlabelled=VECTORS).posterior(VECTORS).label_next(120)["row"]
    classifier.fit(VECTORS[rows], LABELS[rows], unlabelled=VECTORS)
    batches = (
        VECTORS,
        np.delete(VECTORS, rows, 0),
        np.vstack([VECTORS, VECTORS + 1, VECTORS - 1, 2 * VECTORS]),
    )
    expected = [classifier.estimate_shares(X) for X in batches]
    assert [bool(own.n_audited) for own in expected] == [True, True, False]
    monkeypatch.setattr(share_summary, "_MOST_RECORDS", 600)
    for X, whole in zip(batches, expected, strict=True):
        found = classifier.estimate_shares(sum(in_parts(classifier, X, [0, 500, len(X)])))
        assert found.n_audited == whole.n_audited
        np.testing.assert_allclose(found.to_frame()["share"], whole.to_frame()["share"], atol=0.02)


def test_groups_keep_their_order_across_parts(classifier):
    months = pd.Categorical(np.repeat(["Mar", "Jan"], 50), ["Jan", "Feb", "Mar"], ordered=True)
    for groups, names in (months, ["Jan", "Mar"]), (np.repeat(["10", "9"], 50), ["9", "10"]):
        found = classifier.estimate_shares(sum(in_parts(classifier, VECTORS, [0, 30, 100], groups=groups)))
        assert found.groups.tolist() == names and found.groups.ordered


def test_what_does_not_add_up_is_refused(classifier):
    X, other = VECTORS[:50], copy(classifier).conformalize(VECTORS[200:300], LABELS[200:300])

    def part(X=X, model=classifier, **columns):
        return model.estimate_shares(X, **columns, partial=True)

    for total, message in [
        (lambda: part() + part(model=other), "different classifiers"),
        (lambda: part(model=other), "another classifier"),
        (lambda: part() + part(groups=[1] * 50), "Only some"),
        (lambda: part() + part(sample_weight=[9] * 50), "Only some"),
        (lambda: part(X[:0]) + part([]), "no texts"),
        (lambda: part(audit=[None] * 50) + part(), "audit has no label"),
        (lambda: part(groups=[1, 2] * 25, sample_weight=[0, 1] * 25), "zero in the groups 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier.estimate_shares(total())
    with pytest.raises(ValueError, match="has its groups"):
        classifier.estimate_shares(part(), groups=[1] * 50)


def test_a_text_is_encoded_once_however_many_chunks_have_it(tiny_encoder, corpus, monkeypatch):
    from pyro_corrbm._estimators import text_classifier

    rows, encoded, encode = corpus.few_shot(3), [], share_scores.encode
    fitted = quick.dirichlet(encoder=tiny_encoder, words=False, cv=2).fit(rows["text"], rows["label"])
    texts = [*corpus.test["text"].str[:30][:9], "cell " * 60_000] * 3
    expected = fitted.estimate_shares(texts, draws=50)
    monkeypatch.setattr(text_classifier, "_CHUNK", 4)
    monkeypatch.setattr(share_scores, "encode", lambda *own: encoded.extend(own[1]) or encode(*own))
    with pytest.warns(TruncationWarning, match="rows 9, 19, 29 "):
        assert_same(fitted.estimate_shares(texts, draws=50), expected)
    assert encoded == texts[:10]
