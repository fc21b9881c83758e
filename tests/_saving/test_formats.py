"""Models that earlier formats saved, and models of a user's subclass."""

import json
import shutil
from pathlib import Path

import finetuning
import numpy as np
import own_parts
import pytest
import quick
from sklearn.model_selection import GroupKFold

from pyro_corrbm import (
    BeliefClassifier,
    DropoutClassifier,
    Encoder,
    FineTune,
    SoftmaxClassifier,
    guides,
    load,
)

DATA = Path(__file__).parents[1] / "data"
PINNED = {
    f"{file.parent.name}/{name}": {"X": models["X"], **results}
    for file in sorted(DATA.glob("format-*/*predictions.json"))
    for models in [json.loads(file.read_text())]
    for name, results in models.items()
    if name != "X"
}
TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]


@pytest.mark.filterwarnings(
    "ignore:.*not known to cover", "ignore:.*loaded as a plain", "ignore:.*were truncated"
)
@pytest.mark.parametrize("name", PINNED)
def test_a_saved_model_predicts_what_it_did_and_saves_again(name, tmp_path):
    parts = {"prior": own_parts.StudentT(), "guide": own_parts.Laplace()} if "own_parts" in name else {}
    pinned = PINNED[name]
    if isinstance(pinned["X"][0], str | dict):
        parts["encoder"] = DATA / "encoder"
    load(DATA / name, **parts).save(tmp_path)
    for folder in (DATA / name, tmp_path):
        posterior = load(folder, **parts).posterior(pinned["X"])
        assert posterior.classes.tolist() == ["ant", "bee", "cat"]
        np.testing.assert_allclose(posterior.mean, pinned["mean"], atol=1e-5)
        np.testing.assert_allclose(posterior.novelty, pinned["novelty"], atol=1e-4)
        assert posterior.conformal_sets(0.8).tolist() == pinned["sets"]
        # Dirichlet draws come from PyTorch's generator, which may differ between platforms.
        tolerance = 0.05 if "dirichlet" in name else 1e-4
        np.testing.assert_allclose(posterior.interval(), pinned["interval"], atol=tolerance)


def test_a_saved_model_keeps_its_order_and_its_raters():
    ordered, rated = PINNED["format-9/ordered"], PINNED["format-9/raters"]
    rating = load(DATA / "format-9/ordered").posterior(ordered["X"]).rating()
    np.testing.assert_allclose(rating.iloc[:, 0], ordered["rating"], atol=1e-4)
    classifier = load(DATA / "format-9/raters")
    np.testing.assert_allclose(classifier.consensus()["probability"], rated["consensus"], atol=1e-4)
    assert classifier.raters_["accuracy"].to_dict() == pytest.approx(rated["accuracy"], abs=1e-4)


@pytest.mark.filterwarnings("ignore:No epoch of fine-tuning")
@pytest.mark.parametrize(
    ("name", "options"), [("structured", {"words": 2.0}), ("weight_space", {"guide": guides.WeightSpace()})]
)
def test_a_released_checkpoint_resumes_and_predicts_what_it_did(name, options, tmp_path):
    pinned = json.loads((DATA / "checkpoints" / "predictions.json").read_text())
    finetune = FineTune(epochs=2, checkpoint=shutil.copytree(DATA / "checkpoints" / name, tmp_path / name))
    classifier = BeliefClassifier(
        encoder=Encoder(DATA / "encoder", precision="float32"), finetune=finetune, **options
    )
    with finetuning.before_each_step(lambda *_: pytest.fail("A finished run trained again.")):
        classifier.fit(pinned["X"], pinned["y"])
    np.testing.assert_allclose(classifier.predict_proba(pinned["X"][:4]), pinned[name], atol=1e-3)


@pytest.mark.parametrize("base", [BeliefClassifier, SoftmaxClassifier, DropoutClassifier])
def test_a_subclass_loads_as_its_base_or_as_itself(base, tiny_encoder, tmp_path):
    class Tickets(base):
        def __init__(self, team="any"):
            super().__init__(encoder=tiny_encoder)
            self.team = team

    original = Tickets(team="billing").fit(TEXTS, LABELS)
    original.save(tmp_path)
    with pytest.warns(UserWarning, match=r"pass classifier=Tickets\(\)"):
        plain = load(tmp_path)
    whole = load(tmp_path, classifier=Tickets())
    assert (type(plain), type(whole), whole.team) == (base, Tickets, "billing")
    for loaded in (plain, whole):
        np.testing.assert_array_equal(loaded.predict_proba(TEXTS), original.predict_proba(TEXTS))
    with pytest.raises(ValueError, match="saved from a Tickets"):
        load(tmp_path, classifier=base())


def test_a_subclass_of_encoder_loads_with_its_options(tiny_encoder, tmp_path):
    class Mine(Encoder):
        pass

    original = quick.dirichlet(encoder=Mine(tiny_encoder, max_length=9)).fit(TEXTS, LABELS)
    original.save(tmp_path)
    with pytest.warns(UserWarning, match="Mine is loaded as a plain Encoder"):
        loaded = load(tmp_path)
    assert loaded.encoder.get_params() == original.encoder.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(TEXTS), original.predict_proba(TEXTS))


def test_a_splitter_is_saved_with_its_options(blobs, tmp_path):
    quick.dirichlet(cv=GroupKFold(3)).fit(*blobs(), groups=np.arange(60) % 6).save(tmp_path)
    assert repr(load(tmp_path).cv) == repr(GroupKFold(3))
