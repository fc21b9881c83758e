"""What is rewritten keeps its rights, and an export that is stopped stays whole."""

import itertools
import os
import runpy
import shutil

import numpy as np
import pytest
import quick

from pyro_corrbm import Encoder
from pyro_corrbm._utils.atomic import replacing

TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]
on_posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.fixture(scope="module")
def classifiers(tiny_encoder):
    """No two of their files go together."""
    return [
        quick.dirichlet(encoder=Encoder(tiny_encoder, precision="float32", **options), words=words).fit(
            TEXTS, labels
        )
        for options, words, labels in (({}, 2.0, LABELS), ({"prompt": "the "}, False, [*"bacc"]))
    ]


@on_posix
@pytest.mark.parametrize("rights", [0o600, 0o640, 0o666])
def test_a_file_keeps_its_rights_and_is_hidden_while_it_is_written(tmp_path, rights):
    (file := tmp_path / "table.csv").write_text("old")
    file.chmod(rights)
    os.utime(file, (0, 0))
    with replacing(file) as temporary:
        assert [mode(folder) for folder in tmp_path.iterdir() if folder in temporary.parents] == [0o700]
        temporary.write_text("new")
    assert (file.read_text(), mode(file)) == ("new", rights) and file.stat().st_mtime > 0


@on_posix
@pytest.mark.parametrize(("method", "private"), [("save", "tensors-*"), ("export", "blocks.npz")])
def test_a_folders_files_are_as_private_as_the_most_private_was(classifiers, tmp_path, method, private):
    getattr(classifiers[0], method)(tmp_path)
    next(tmp_path.glob(private)).chmod(0o600)
    getattr(classifiers[1], method)(tmp_path, **{"with_encoder": True} if method == "save" else {})
    assert {mode(file) for file in tmp_path.rglob("[!.]*") if file.is_file()} == {0o600}


def answers(folder):
    return runpy.run_path(str(folder / "predictor.py"))["Predictor"]().predict_proba(TEXTS)


def test_a_stop_at_any_step_leaves_a_whole_export_and_the_rerun_works(classifiers, tmp_path, monkeypatch):
    old, new = classifiers
    old.export(folder := tmp_path / "export")
    stops, steps = [], itertools.count()

    def after_a_copy(function):
        def call(*args, **kwargs):
            if not kwargs and ".corrbm-saving-" not in str(args[-1]):
                stops.append(shutil.copytree(folder, tmp_path / str(next(steps))))  # what a kill would leave
            return function(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        new.export(folder)
    seen = []
    for stopped in stops:
        found = answers(stopped)
        seen.append(whole := old if found.shape[1] == 2 else new)
        np.testing.assert_allclose(found, whole.predict_proba(TEXTS), atol=1e-4)
        old.export(stopped)
        np.testing.assert_allclose(answers(stopped), old.predict_proba(TEXTS), atol=1e-4)
    assert seen.count(old) >= 2 and seen.count(new) >= 4
