import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quick
from sklearn.base import clone

from pyro_corrbm import DropoutClassifier, Encoder, FineTune, SoftmaxClassifier, load, priors

pytestmark = pytest.mark.filterwarnings("ignore:.*not known to cover")

GOLDEN = Path(__file__).parents[1] / "data" / "format-1"
TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]


@pytest.fixture(scope="module")
def X(blobs):
    return blobs(2, seed=1)[0]


@pytest.fixture(scope="module")
def classifier(blobs):
    return quick.dirichlet().fit(*blobs(3))


@pytest.fixture(scope="module")
def other(blobs):
    return quick.dirichlet().fit(*blobs(2, classes=(1, 2)))


@pytest.fixture
def folder(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return tmp_path / "model"


def files(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def edit(folder, **changes):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def assert_alike(loaded, original, X):
    assert type(loaded) is type(original) and loaded.classes_.dtype == original.classes_.dtype
    np.testing.assert_array_equal(loaded.predict(X), original.predict(X))
    for read in (
        lambda p: p.mean,
        lambda p: p.novelty,
        lambda p: [] if original.finetune else p.interval(),
        lambda p: p.sample(5, random_state=0),
        lambda p: p.conformal_sets(0.6),
    ):
        np.testing.assert_array_equal(read(loaded.posterior(X)), read(original.posterior(X)))
    pd.testing.assert_frame_equal(loaded.history_, original.history_)


@pytest.mark.parametrize(
    ("make", "classes"),
    [
        (quick.structured, ("007", "NA", "é\n字")),
        (quick.weight_space, (10, -3, 2)),
        (quick.dirichlet, (True, False)),
        (SoftmaxClassifier, ("a", "b")),
    ],
)
def test_a_round_trip_is_exact(make, classes, blobs, X, tmp_path):
    original = make(encoder=None).fit(*blobs(2, classes))
    original.save(tmp_path)
    assert_alike(load(tmp_path), original, X)
    assert repr(load(tmp_path)) == repr(original)


def test_a_model_with_nothing_held_out_loads(blobs, X, tmp_path):
    with pytest.warns(UserWarning, match="No class has two rows|Too few"):
        original = quick.dirichlet().fit(*blobs(1))
        original.save(tmp_path)
        assert_alike(load(tmp_path), original, X)


def test_calibration_rows_are_saved(classifier, blobs, X, tmp_path):
    original = copy.copy(classifier).conformalize(*blobs(20, seed=2, noise=2))
    original.save(tmp_path)
    loaded = load(tmp_path)
    assert_alike(loaded, original, X)
    assert (
        loaded.novelty_threshold(0.2) == original.novelty_threshold(0.2) != classifier.novelty_threshold(0.2)
    )
    np.testing.assert_array_equal(loaded.out_of_fold_.proba, classifier.out_of_fold_.proba)


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_what_is_known_of_the_classes_survives_and_a_refit_uses_it(blobs, container, tmp_path):
    X, y = blobs(2, classes=(1, 2, 3))
    taxonomy = {1: ("animal", "cat"), 2: ("animal", np.nan), np.int64(3): "plant"}
    similarity = pd.DataFrame(0.7 * np.eye(3) + 0.3, index=[3, 1, 2], columns=[3, 1, 2])
    original = quick.brief(
        taxonomy=container(taxonomy),
        descriptions=container({label: X[y == label][0] for label in (1, 2, 3)}),
        classes=np.array([3, 2, 1]),
        prior=quick.prior(similarity=["taxonomy", [similarity, "descriptions"]], description_weight=4.0),
    ).fit(X, y)
    original.save(tmp_path)
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    loaded = load(tmp_path, guide=quick.Brief())
    assert loaded.taxonomy == {1: ("animal", "cat"), 2: ("animal", None), 3: "plant"}
    pd.testing.assert_frame_equal(loaded.prior_correlation_, original.prior_correlation_)
    assert_alike(clone(loaded).fit(X, y), original, X)


def test_a_new_process_predicts_the_same_from_a_moved_folder(folder, classifier, X, tmp_path):
    moved = folder.rename(tmp_path / "moved")
    script = "import sys, pyro_corrbm as p; print(p.load(sys.argv[1]).predict_proba({}).tolist())"
    output = subprocess.check_output([sys.executable, "-c", script.format(X.tolist()), moved], cwd=tmp_path)
    np.testing.assert_array_equal(json.loads(output), classifier.predict_proba(X))


def test_saving_again_replaces_the_model_and_keeps_the_users_files(folder, other, X):
    (folder / "notes.txt").write_text("mine")
    other.save(folder)
    assert_alike(load(folder), other, X)
    files_left = set(folder.iterdir()) - {folder / ".corrbm-saving-lock"}
    assert sorted(file.suffix for file in files_left) == [".json", ".safetensors", ".txt"]
    assert list(folder.parent.iterdir()) == [folder]


def test_a_save_that_loses_the_race_for_a_new_folder_replaces_the_winner(
    classifier, other, X, tmp_path, monkeypatch
):
    rename = os.rename

    def after_a_rival(*args):
        monkeypatch.undo()
        classifier.save(tmp_path / "model")
        rename(*args)

    monkeypatch.setattr(os, "rename", after_a_rival)
    other.save(tmp_path / "model")
    assert_alike(load(tmp_path / "model"), other, X)


def fail_at(monkeypatch, step):
    """Make the step-th flush or rename from now on fail."""
    calls = iter(range(100))

    def failing(function):
        def call(*args, **kwargs):
            if next(calls) == step:
                raise OSError("No space left on device")
            return function(*args, **kwargs)

        return call

    for name in ("fsync", "replace"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))


@pytest.mark.parametrize("step", range(4))
def test_a_failed_save_leaves_the_old_model_whole(folder, classifier, other, X, monkeypatch, step):
    before = files(folder)
    fail_at(monkeypatch, step)
    with pytest.raises(OSError, match="No space"):
        other.save(folder)
    assert before.items() <= files(folder).items()
    assert_alike(load(folder), classifier, X)


def test_a_failed_save_to_an_empty_folder_can_be_tried_again(classifier, X, tmp_path, monkeypatch):
    fail_at(monkeypatch, 3)
    with pytest.raises(OSError, match="No space"):
        classifier.save(tmp_path)
    classifier.save(tmp_path)
    assert_alike(load(tmp_path), classifier, X)


def test_saving_to_an_existing_folder_writes_nowhere_else(folder, other):
    os.utime(folder.parent, ns=(0, 0))
    other.save(folder)
    assert folder.parent.stat().st_mtime_ns == 0


@pytest.mark.parametrize(
    ("file", "content", "target"),
    [
        ("thesis.txt", "years of work", ""),
        ("thesis.txt", "years of work", "thesis.txt"),
        ("model.json", '{"format": "another tool"}', ""),
        ("model.json", "[1", ""),
    ],
)
def test_what_is_not_a_model_is_never_overwritten(classifier, tmp_path, file, content, target):
    (tmp_path / file).write_text(content)
    with pytest.raises(FileExistsError, match="not a saved model"):
        classifier.save(tmp_path / target)
    assert files(tmp_path) == {file: content.encode()}


def test_a_folder_with_only_a_systems_files_counts_as_empty(classifier, X, tmp_path):
    (tmp_path / "lost+found").mkdir()
    for name in (".DS_Store", "Thumbs.db", "Desktop.ini"):
        (tmp_path / name).write_text("theirs")
    before = files(tmp_path)
    classifier.save(tmp_path)
    assert_alike(load(tmp_path), classifier, X)
    assert before.items() <= files(tmp_path).items()


def test_a_mistyped_folder_is_named(folder):
    with pytest.raises(FileNotFoundError, match=r"no model folder at .*modle"):
        load(folder.parent / "modle")
    with pytest.raises(FileNotFoundError, match=r"has no model\.json"):
        load(folder.parent)


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize("spoil", [lambda data: data[: len(data) // 2], lambda data: data[:-1] + b"!"])
def test_a_truncated_or_altered_file_is_named(folder, pattern, spoil):
    (file,) = folder.glob(pattern)
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(ValueError, match=f"{file.name} is truncated or damaged"):
        load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "format version 99, which is newer.*Upgrade"),
        ({"format_version": "one"}, "damaged"),
        ({"tensors": "tensors-0123456789abcdef.safetensors"}, "incomplete"),
        ({"tensors": "model.json"}, "incomplete"),
        ({"classes": ["ant", "bee"]}, "damaged"),
        ({"temperature": None}, "damaged"),
        ({"temperature": 0}, "damaged: its temperature must be a positive number"),
        ({"temperature": -1}, "damaged: its temperature must be a positive number"),
        ({"widening": float("nan")}, "damaged: its widening must be a positive number"),
        ({"options": []}, "damaged"),
        ({"recipe": {}}, "damaged"),
        ({"encoder": {"name": "some/name"}}, "damaged"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(folder, changes, message):
    edit(folder, **changes)
    with pytest.raises(ValueError, match=message):
        load(folder)


@pytest.mark.parametrize(
    "changes",
    [
        {"classifier": "planted.Part"},
        {"recipe": {"prior": {"class": "planted.Part", "options": {}}}},
        {"recipe": {"prior": {"own": "planted.Part", "options": {}}}},
    ],
)
def test_no_name_in_the_file_is_imported(folder, monkeypatch, changes):
    (folder / "planted.py").write_text("class Part: pass")
    monkeypatch.syspath_prepend(folder)
    edit(folder, **changes)
    with pytest.raises(ValueError, match=r"planted\.Part"):
        load(folder)
    assert "planted" not in sys.modules


def test_a_prior_of_ones_own_is_passed_again_and_gets_its_options_back(blobs, X, tmp_path):
    original = quick.brief(prior=quick.StudentT(df=7.0)).fit(*blobs(2))
    original.save(tmp_path)
    with pytest.raises(ValueError, match=r"Pass prior=StudentT\(\)"):
        load(tmp_path, guide=quick.Brief())
    given = quick.StudentT()
    loaded = load(tmp_path, prior=given, guide=quick.Brief())
    assert (loaded.prior.df, loaded.prior_.df, given.df) == (7.0, 7.0, 3.0)
    assert_alike(loaded, original, X)
    with pytest.raises(ValueError, match="prior is Dirichlet, which prior= cannot replace"):
        load(GOLDEN / "dirichlet", prior=given)


def test_a_subclass_of_a_prior_gets_its_matrix_back(blobs, X, tmp_path):
    class Mine(priors.Correlated):
        pass

    similarity = pd.DataFrame([[1, 0.4], [0.4, 1]], index=[1, 2], columns=[1, 2])
    original = quick.brief(prior=Mine(**quick.prior(similarity=similarity).get_params(deep=False)))
    original.fit(*blobs(2, classes=(1, 2))).save(tmp_path)
    assert_alike(load(tmp_path, prior=Mine(), guide=quick.Brief()), original, X)


def test_the_encoder_is_recorded_and_may_move_but_not_change(tiny_encoder, tmp_path):
    first, folder = Path(shutil.copytree(tiny_encoder, tmp_path / "first")), tmp_path / "model"
    original = quick.dirichlet(encoder=Encoder(first, prompt="the ", max_length=9)).fit(TEXTS, LABELS)
    original.save(folder)
    record = json.loads((folder / "model.json").read_text())["encoder"]
    assert (record["name"], record["prompt"], record["max_length"]) == (str(first.resolve()), "the ", 9)

    second = first.rename(tmp_path / "second")
    with pytest.raises(FileNotFoundError, match=r"first.*pass its new place as encoder="):
        load(folder)
    loaded = load(folder, encoder=second)
    assert_alike(loaded, original, TEXTS)
    assert_alike(loaded.fit(TEXTS, LABELS), original, TEXTS)

    config = second / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"hidden_act": "relu"}))
    with pytest.raises(ValueError, match=f"has changed.*{record['revision']}"):
        load(folder, encoder=second)


def test_dropout_draws_survive(tiny_encoder, tmp_path):
    original = DropoutClassifier(encoder=tiny_encoder, draws=np.int64(3)).fit(TEXTS, LABELS)
    original.save(tmp_path)
    assert_alike(load(tmp_path), original, TEXTS)


def test_an_encoder_without_weights_never_replaces_a_model(tiny_encoder, folder, classifier, X, monkeypatch):
    tuned = quick.dirichlet(encoder=tiny_encoder, finetune=FineTune(epochs=1)).fit(TEXTS * 3, LABELS * 3)
    monkeypatch.setattr("transformers.PreTrainedModel.save_pretrained", lambda *args, **kwargs: None)
    with pytest.raises(OSError, match="wrote no weights"):
        tuned.save(folder)
    assert_alike(load(folder), classifier, X)


def test_a_fine_tuned_encoder_travels_with_the_model_and_saving_mends_it(tiny_encoder, tmp_path):
    source, folder = shutil.copytree(tiny_encoder, tmp_path / "source"), tmp_path / "model"
    original = quick.dirichlet(encoder=source, finetune=FineTune(epochs=1)).fit(TEXTS * 3, LABELS * 3)
    original.save(folder)
    shutil.rmtree(source)
    next(folder.glob("encoder-*/*.safetensors")).write_bytes(b"cut")
    with pytest.raises(ValueError, match="has changed"):
        load(folder)
    original.save(folder)
    assert_alike(load(folder), original, TEXTS)
