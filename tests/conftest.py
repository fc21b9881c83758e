import os
import re

import numpy as np
import pytest
import torch

from pyro_corrbm import datasets

# The problems are small, so threads only get in the way of pytest-xdist's workers.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

# These run whole fits, commands or processes, and the rest test the mathematics, the parts and the files.
SLOW = re.compile(
    r"tests/(_(cli|comparison|estimators|export|posterior|report|saving|training)/"
    r"|_labelling/test_(page\.|worker)|_data/test_labels_as|_features/test_la(nguages|yers)|test_(docs|notebooks|plots))"
)


def pytest_itemcollected(item):
    if SLOW.match(item.nodeid):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """The tests must not push a user's graphs out of the cache, or leave checksums of their outputs."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["CORRBM_GRAPHS"] = str(tmp_path_factory.getbasetemp().parent / "graphs")


@pytest.fixture(scope="session")
def corpus():
    return datasets.demo()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory, corpus):
    """The folder of an untrained one-layer BERT that knows the corpus's words and reads 48 tokens."""
    from transformers import BertConfig, BertModel, BertTokenizerFast

    folder = tmp_path_factory.mktemp("tiny-encoder")
    texts = " ".join([*corpus.train["text"], *corpus.test["text"], *corpus.descriptions.values()])
    words = sorted(set(re.findall(r"[a-z0-9]+|\S", texts.lower())))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    BertTokenizerFast.from_pretrained(folder, model_max_length=48).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=48,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def blobs():
    """blobs(per_class, classes, seed) gives vectors and labels from the same overlapping clusters."""

    def draw(per_class=15, classes=("ant", "bee", "cat", "dog"), seed=0, dimension=8, noise=0.8):
        centres = np.random.default_rng(1234).normal(size=(len(classes), dimension))
        rng = np.random.default_rng(seed)
        index = rng.permutation(np.repeat(np.arange(len(classes)), per_class))
        return centres[index] + noise * rng.normal(size=(len(index), dimension)), np.array(classes)[index]

    return draw
