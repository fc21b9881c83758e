import numpy as np
import pytest
import torch

from pyro_corrbm._data import near_copies as module
from pyro_corrbm._data.near_copies import near_copies


@pytest.mark.parametrize(
    "change", [str.upper, "Re: {} Thanks.".format, lambda text: text.split(maxsplit=1)[1]]
)
def test_texts_join_their_near_copies_and_no_others(corpus, change):
    texts, labels = corpus.train["text"].tolist(), np.unique(corpus.train["label"], return_inverse=True)[1]
    first, second = np.split(near_copies([*texts, *map(change, texts)], np.tile(labels, 2)), 2)
    assert np.mean(first == second) > 0.97 and len(set(first)) == len(texts)


def test_a_notice_that_all_texts_share_makes_none_a_copy(corpus):
    notice = " ".join(corpus.test["text"][:10])
    labels = np.unique(corpus.train["label"], return_inverse=True)[1]
    assert len(set(near_copies([notice + text for text in corpus.train["text"]], labels))) == len(labels)


@pytest.mark.parametrize("block", [4000, 150])
def test_vectors_join_their_near_copies_in_any_unit(block, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK", block)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 32)).repeat(4, 0) + 0.02 * rng.normal(size=(400, 32))
    found = near_copies(torch.tensor(1e4 + 50 * vectors).float(), np.zeros(400, int)).reshape(100, 4)
    assert (found == found[:, :1]).all(1).mean() > 0.9 and len(set(found[:, 0])) == 100


def test_a_kind_of_text_is_not_one_bundle(corpus):
    replies = [f"I am out of the office, and will answer your message after day {day}." for day in range(60)]
    labels = np.append(np.unique(corpus.train["label"], return_inverse=True)[1], [10] * 60)
    assert len(set(near_copies([*corpus.train["text"], *replies], labels))) == len(labels)
