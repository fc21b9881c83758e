"""Prediction from a kept graph, without the encoder's PyTorch model."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import quick

from pyro_corrbm import Encoder, load
from pyro_corrbm._features import graphs, kept, runtimes
from pyro_corrbm._features.network import Network

TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]
NEW = [" The CELL\n", "[SEP] fuel", "細胞 🙂", "the fuel and the cell, " * 90]


@pytest.fixture
def saved(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("CORRBM_GRAPHS", str(tmp_path / "graphs"))
    shutil.copytree(tiny_encoder, tmp_path / "encoder")

    def save(**options):
        encoder = Encoder(tmp_path / "encoder", **{"precision": "float32", **options})
        classifier = quick.dirichlet(encoder=encoder, layers=True).fit(TEXTS, LABELS)
        classifier.save(tmp_path / "model")
        return classifier

    return save


@pytest.mark.filterwarnings("ignore:.*truncated")
@pytest.mark.parametrize(
    "options", [{}, {"prompt": "the "}, {"max_length": 6, "long_texts": "truncate"}, {"precision": "int8"}]
)
def test_it_predicts_exactly_what_the_network_does(saved, options, tmp_path):
    original, loaded = saved(**options), load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(NEW), original.predict_proba(NEW))
    assert loaded.explain(NEW)["words"].tolist() == original.explain(NEW)["words"].tolist()
    assert isinstance(reader := loaded._fitted.encoder.reader, kept.KeptReader) and "_network" not in vars(
        reader
    )


def test_the_network_is_loaded_for_what_needs_it(saved, tmp_path):
    expected, loaded = saved().predict_proba(NEW), load(tmp_path / "model")
    shutil.rmtree(tmp_path / "graphs")
    loaded.export(tmp_path / "export")
    loaded.save(tmp_path / "copy", with_encoder=True)
    for copy in (pickle.loads(pickle.dumps(loaded)), load(tmp_path / "copy")):
        np.testing.assert_allclose(copy.predict_proba(NEW), expected, atol=1e-6)


def test_a_reader_that_gives_other_tokens_is_not_kept(saved, tmp_path, monkeypatch):
    tokenize = Network.tokenize
    monkeypatch.setattr(
        Network, "tokenize", lambda self, texts: tokenize(self, [own.replace("[SEP]", "") for own in texts])
    )
    saved()
    assert isinstance(load(tmp_path / "model")._fitted.encoder.reader, Network)


def test_a_changed_folder_is_refused_though_its_graph_is_kept(saved, tmp_path):
    saved()
    runtimes._from_kept.cache_clear()
    with (tmp_path / "encoder" / "config.json").open("a") as file:
        file.write("\n")
    with pytest.raises(ValueError, match="has changed"):
        load(tmp_path / "model")


def test_a_plain_save_needs_no_network_and_another_name_gets_no_kept_graph(saved, tmp_path):
    original, loaded = saved()._fitted.encoder.reader, load(tmp_path / "model")
    source = loaded._fitted.encoder.reader.source
    assert graphs.kept_reader(source, False, original.probes)
    assert not graphs.kept_reader(source._replace(name="some/other"), False, original.probes)
    loaded.save(tmp_path / "again")
    assert "_network" not in vars(loaded._fitted.encoder.reader)


@pytest.mark.slow
def test_a_new_process_does_not_import_transformers(saved, tmp_path):
    saved()
    code = "import sys, pyro_corrbm; print(*pyro_corrbm.load('model').predict(['the cell']), *sys.modules)"
    label, *modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert label == "a" and "onnxruntime" in modules and "transformers" not in modules
