import random
import shutil
import socket
from unittest import mock

import numpy as np
import pyro
import pytest
import torch
from finetuning import CORRELATED, FIXED, SETTINGS, STEPS_PER_EPOCH, before_each_step, classifier, rows
from sklearn.metrics import log_loss

from pyro_corrbm import (
    BeliefClassifier,
    DropoutClassifier,
    Encoder,
    FineTune,
    SoftmaxClassifier,
    compare,
    guides,
    load,
    priors,
)
from pyro_corrbm._features.network import Network
from pyro_corrbm._training.finetuning.trainer import FineTuner

TEXTS, LABELS = rows()
NEW, NEW_LABELS = rows(seed=1)


def variants():
    normal = (guides.Structured(), guides.Diagonal(), guides.LowRank(rank=2))
    for prior in (priors.Correlated, priors.Independent):
        options = CORRELATED if prior is priors.Correlated else FIXED
        for guide in normal:
            yield BeliefClassifier(prior=prior(weight_scale=3.0, **options), guide=guide, psi=0.01)
        # The words alone solve this task, which would leave only the noise of this guide's draws in the loss.
        yield BeliefClassifier(
            prior=prior(**options | {"sigma0": 3.0}), guide=guides.WeightSpace(), words=False
        )
    yield BeliefClassifier(prior=priors.Dirichlet(weight_scale=3.0), psi=0.001)
    yield SoftmaxClassifier()
    yield DropoutClassifier(draws=4)


def variant_name(clf):
    parts = [getattr(clf, "prior", clf), getattr(clf, "guide", None)]
    return "-".join(type(part).__name__ for part in parts if part is not None)


def tuning(clf):
    return clf.history_.query("stage == 'fine-tune'")


def vectors(clf):
    return clf._fitted.encoder.encode(NEW)[0].numpy()


@pytest.fixture
def held_out_losses(monkeypatch):
    """Dictate the held-out loss before training and after each epoch."""

    def dictate(*losses):
        remaining = iter(losses)
        monkeypatch.setattr(FineTuner, "_score", lambda *args: next(remaining))

    return dictate


@pytest.mark.parametrize("clf", list(variants()), ids=variant_name)
def test_every_classifier_trains_its_own_copy_of_the_encoder(clf, tiny_encoder):
    frozen = Encoder(tiny_encoder).encode(NEW)
    clf.set_params(encoder=tiny_encoder, finetune=FineTune(**SETTINGS)).fit(TEXTS, LABELS)

    losses = tuning(clf)["loss"].to_numpy().reshape(-1, STEPS_PER_EPOCH).mean(1)
    assert losses[-1] < losses[0]
    assert np.abs(vectors(clf) - frozen).max() > 0.05
    assert clf.score(NEW, NEW_LABELS) > 0.9
    np.testing.assert_array_equal(Encoder(tiny_encoder).encode(NEW), frozen)


def test_it_predicts_new_texts_better_than_the_frozen_encoder(tiny_encoder):
    tuned = classifier(tiny_encoder).set_params(words=False).fit(TEXTS, LABELS)
    frozen = classifier(tiny_encoder).set_params(words=False, finetune=False).fit(TEXTS, LABELS)
    after, before = (log_loss(NEW_LABELS, clf.predict_proba(NEW)) for clf in (tuned, frozen))
    assert after < 0.5 * before
    assert tuned.history_["stage"].unique().tolist() == ["mode", "guide", "fine-tune"]


def test_calibration_rows_are_never_trained_on(tiny_encoder, monkeypatch):
    trained, tokenize = [], Network.tokenize

    def watched(network, texts):
        trained.extend(texts if network.training else [])
        return tokenize(network, texts)

    monkeypatch.setattr(Network, "tokenize", watched)
    clf = classifier(tiny_encoder).fit(TEXTS, LABELS)

    held_out = [TEXTS[row] for row in clf.out_of_fold_.rows]
    assert len(held_out) == 60
    assert sorted(trained) == sorted(3 * list(set(TEXTS) - set(held_out)))
    assert clf._fitted.pair.context.counts.sum() == 240  # nor has the head seen them
    np.testing.assert_allclose(clf.out_of_fold_.proba, clf.predict_proba(held_out), atol=1e-4)


def test_the_rate_warms_up_and_decays_and_gradients_are_clipped(tiny_encoder):
    rates, norms = [], []

    def note(step, optimiser):
        group = optimiser.param_groups[0]
        rates.append(group["lr"])
        norms.append(torch.cat([p.grad.flatten() for p in group["params"] if p.grad is not None]).norm())

    with before_each_step(note):
        classifier(tiny_encoder, epochs=2, batch_size=12).set_params(words=False).fit(TEXTS, LABELS)

    expected = np.minimum(np.arange(1, 41) / 4, np.arange(40, 0, -1) / 36).clip(max=1)
    np.testing.assert_allclose(rates, 1e-3 * expected)
    assert max(norms) == pytest.approx(1, abs=1e-3)


def test_it_stops_early_and_returns_to_the_best_epoch(tiny_encoder, held_out_losses):
    held_out_losses(1.0, 0.9, 0.5, 0.6, 0.7)
    stopped = classifier(tiny_encoder, epochs=8, patience=2).fit(TEXTS, LABELS)
    assert tuning(stopped)["held_out_nll"].dropna().tolist() == [0.9, 0.5, 0.6, 0.7]

    held_out_losses(1.0, 0.9, 0.5, 0.6)
    sooner = classifier(tiny_encoder, epochs=8, patience=1).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(stopped.predict_proba(NEW), sooner.predict_proba(NEW))


def test_it_goes_on_while_it_gains_though_still_behind_the_frozen_start(tiny_encoder, held_out_losses):
    held_out_losses(1.0, 1.4, 1.1, 0.7)
    clf = classifier(tiny_encoder, epochs=3, patience=1).fit(TEXTS, LABELS)
    assert tuning(clf)["held_out_nll"].dropna().tolist() == [1.4, 1.1, 0.7]


def test_the_frozen_encoder_is_kept_if_no_epoch_helps(tiny_encoder, held_out_losses):
    held_out_losses(1.0, 1.1, 1.2, 1.3)
    with pytest.warns(UserWarning, match="No epoch of fine-tuning"):
        clf = classifier(tiny_encoder).fit(TEXTS, LABELS)
    np.testing.assert_allclose(vectors(clf), Encoder(tiny_encoder).encode(NEW), atol=1e-6)


def test_ctrl_c_keeps_the_best_state(tiny_encoder, held_out_losses):
    def interrupt(step, optimiser):
        if step == 2 * STEPS_PER_EPOCH + 1:
            raise KeyboardInterrupt

    held_out_losses(1.0, 0.5, 0.6)
    with before_each_step(interrupt), pytest.warns(UserWarning, match="interrupted.*from epoch 1"):
        interrupted = classifier(tiny_encoder).fit(TEXTS, LABELS)
    held_out_losses(1.0, 0.5, 0.6, 0.7)
    finished = classifier(tiny_encoder).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(interrupted.predict_proba(NEW), finished.predict_proba(NEW))


def test_one_ctrl_c_after_the_epochs_loses_nothing(tiny_encoder, monkeypatch):
    finished, embed = classifier(tiny_encoder, epochs=1).fit(TEXTS, LABELS), Network.embed_by

    def interrupt(network, forward, texts, *args):
        if steps and len(texts) == 300:  # all the rows, as the trained encoder reads them
            monkeypatch.undo()
            raise KeyboardInterrupt
        return embed(network, forward, texts, *args)

    monkeypatch.setattr(Network, "embed_by", interrupt)
    with before_each_step(lambda *_: None) as steps, pytest.warns(UserWarning, match="while calibrating"):
        interrupted = classifier(tiny_encoder, epochs=1).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(interrupted.predict_proba(NEW), finished.predict_proba(NEW))


def test_ctrl_c_ends_a_comparison_and_scores_no_half_trained_fit(tiny_encoder):
    def interrupt(step, optimiser):
        raise KeyboardInterrupt

    with before_each_step(interrupt), pytest.raises(KeyboardInterrupt):
        compare({"tuned": classifier(tiny_encoder)}, TEXTS, LABELS, seeds=1)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_saved_folder_holds_the_encoder(precision, tiny_encoder, tmp_path, monkeypatch):
    source = shutil.copytree(tiny_encoder, tmp_path / "source")
    types = set()

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Linear) and module.training:
            types.add((module.weight.dtype, output.dtype))

    with torch.nn.modules.module.register_module_forward_hook(note):
        clf = classifier(Encoder(source, precision=precision)).fit(TEXTS, LABELS)
    assert types == {(torch.float32, getattr(torch, precision))}
    assert np.abs(vectors(clf) - Encoder(tiny_encoder).encode(NEW)).max() > 0.05

    clf.save(tmp_path / "model")
    shutil.rmtree(source)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail("Loading used the network."))
    np.testing.assert_allclose(load(moved).predict_proba(NEW), clf.predict_proba(NEW), atol=1e-6)
    other = load(moved, precision="float32" if precision == "bfloat16" else "bfloat16")
    np.testing.assert_allclose(other.predict_proba(NEW), clf.predict_proba(NEW), atol=0.05)


def test_intervals_are_refused_after_fine_tuning(tiny_encoder):
    posterior = classifier(tiny_encoder, epochs=1).fit(TEXTS, LABELS).posterior(NEW[:2])
    for ask in (posterior.interval, lambda: posterior.to_frame(level=0.9)):
        with pytest.raises(ValueError, match="fine-tuned on the same labels"):
            ask()
    assert not posterior.intervals_cover and posterior.conformal_sets().shape == (2, 3)


def test_a_projects_random_sample_is_what_fine_tuning_holds_out(tiny_encoder):
    frozen = SoftmaxClassifier(encoder=tiny_encoder).fit(NEW[:12], NEW_LABELS[:12])
    batch = frozen.posterior(TEXTS).label_next(100)
    labels = [LABELS[row] for row in batch["row"]]
    clf = classifier(tiny_encoder, epochs=1).fit(batch["text"], labels, unlabelled=TEXTS)
    assert set(np.flatnonzero(batch["random"])) <= set(clf.out_of_fold_.rows)
    assert clf.rows_were_chosen_ and len(clf.out_of_fold_.rows) < 40


@pytest.mark.parametrize("weights", [(0.0, 2.0), (2.0, 0.0)])
def test_a_checkpoint_resumes_with_its_own_blocks_whatever_the_search_now_prefers(
    weights, tiny_encoder, tmp_path
):
    def fit(weight):
        def attempt(ladders, attempt):
            choices = {name: ladder.start for name, ladder in ladders.items()}
            if "block_weights" in ladders:
                choices["block_weights"] = ladders["block_weights"].values[0 if weight else -1]
            return choices, *list(attempt(choices, None))[-1]

        with mock.patch("pyro_corrbm._training.search.coordinate_search", attempt):
            return classifier(tiny_encoder, epochs=1, checkpoint=tmp_path).fit(TEXTS, LABELS)

    first, second = map(fit, weights)
    assert bool(first.word_weight_) == bool(second.word_weight_) == bool(weights[0])
    np.testing.assert_allclose(second.predict_proba(NEW), first.predict_proba(NEW), atol=1e-4)


def test_a_checkpoint_whose_split_parted_near_copies_resumes_with_that_split(tiny_encoder, tmp_path):
    texts, labels = [*TEXTS[:60], *map(str.upper, TEXTS[:60])], LABELS[:60] * 2

    def held_out(folder):
        return (
            classifier(tiny_encoder, epochs=1, checkpoint=folder)
            .fit(texts, labels)
            .out_of_fold_.rows.tolist()
        )

    with mock.patch("pyro_corrbm._tuned.NEAR_COPY_DISTANCE", 0.0):
        parted = held_out(tmp_path)
    assert held_out(tmp_path) == parted != held_out(None)


def test_a_checkpoint_serves_its_own_fit_alone(tiny_encoder, tmp_path):
    def fit(texts=TEXTS, labels=LABELS, **options):
        return classifier(tiny_encoder, checkpoint=tmp_path, **options).fit(texts, labels)

    first = fit().predict_proba(NEW)
    (file,) = tmp_path.iterdir()
    before = file.read_bytes()
    others = [{"texts": NEW}, {"labels": LABELS[::-1]}, {"random_state": 1}, {"psi": 0.1}, {"epochs": 4}]
    for other in [*others, {"guide": guides.Diagonal()}]:
        with pytest.raises(ValueError, match="from a fit with other rows, options or random_state"):
            fit(**other)
    assert file.read_bytes() == before

    with before_each_step(lambda step, optimiser: pytest.fail("A finished run trained again.")):
        np.testing.assert_array_equal(fit().predict_proba(NEW), first)

    file.write_bytes(before[:-100])
    with pytest.raises(ValueError, match="damaged; delete it"):
        fit()


def test_a_diverging_rate_names_the_step_and_leaves_the_earlier_fit(tiny_encoder):
    clf = classifier(tiny_encoder).fit(TEXTS, LABELS)
    before = clf.predict_proba(NEW)
    with pytest.raises(FloatingPointError, match=r"step 1 of the fine-tune stage.*learning_rate"):
        clf.set_params(finetune__learning_rate=1e30).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(clf.predict_proba(NEW), before)


def test_the_users_generators_and_the_parameter_store_are_untouched(tiny_encoder):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before, names = states(), set(pyro.get_param_store())
    classifier(tiny_encoder, random_state=None).fit(TEXTS, LABELS)
    assert states() == before
    assert set(pyro.get_param_store()) == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be a whole number"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"patience": 0}, "patience must be a whole number"),
        ({"learning_rate": -1}, "learning_rate must be a positive number"),
        ({"checkpoint": True}, "checkpoint must be a folder"),
        ({"checkpoint": "state", "random_state": None}, "could never resume"),
    ],
)
def test_bad_options_are_refused_before_the_encoder_loads(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        classifier("./no-such-folder", **options).fit(TEXTS, LABELS)


def test_it_needs_an_encoder_and_rows_to_hold_out():
    with pytest.raises(ValueError, match="finetune needs texts and an encoder"):
        classifier(None).fit(np.eye(4), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="needs rows to hold out"):
        classifier("./no-such-folder").fit(TEXTS[:3], LABELS[:3])
