"""What the fine-tuning tests share with the processes that they start. As a script, it is a user's job."""

import json
import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from accelerate import Accelerator
from safetensors.torch import save_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

from pyro_corrbm import BeliefClassifier, FineTune, SoftmaxClassifier, datasets, priors

WORDS = sorted({word for word in " ".join(datasets.demo().train["text"]).lower().split() if word.isalpha()})
SETTINGS = {"epochs": 3, "learning_rate": 1e-3, "batch_size": 48}
STEPS_PER_EPOCH = 5  # 240 of the 300 rows are trained on
FIXED = {"sigma0": 10.0, "description_weight": 0.0}
CORRELATED = {"similarity": "centroids", "strength": 0.5, **FIXED}


def rows(seed=0):
    """Distinct short texts. Each class has 40 words: too many for a linear head on 32 random dimensions."""
    rng, labelled = np.random.default_rng(seed), {}
    while len(labelled) < 300:
        k = len(labelled) % 3
        labelled[" ".join(rng.choice(WORDS[k:120:3], rng.integers(2, 4)))] = ("ant", "bee", "cat")[k]
    return list(labelled), list(labelled.values())


def classifier(encoder, *, prior=None, guide=None, psi=0.01, random_state=0, **settings):
    return BeliefClassifier(
        encoder=encoder,
        prior=prior or priors.Correlated(weight_scale=3.0, **CORRELATED),
        guide=guide,
        psi=psi,
        finetune=FineTune(**SETTINGS | settings),
        random_state=random_state,
        progress=False,
    )


@contextmanager
def before_each_step(action):
    """Call ``action(step, optimiser)`` before each step of fine-tuning; yields the steps so far."""
    steps = []

    def hook(optimiser, args, kwargs):
        if isinstance(optimiser, torch.optim.AdamW):
            action(len(steps), optimiser)
            steps.append(len(steps))

    with register_optimizer_step_pre_hook(hook):
        yield steps


class Enough(Exception):
    pass


def first_gradients(encoder):
    """The encoder's and the heads' gradients at the first step, for losses without sampling noise."""
    cases = {
        "dirichlet": classifier(encoder, prior=priors.Dirichlet(weight_scale=3.0)),
        "narrow normal": classifier(encoder, psi=1e-14),
        "global latent": SoftmaxClassifier(encoder=encoder, finetune=FineTune(**SETTINGS), progress=False),
    }
    gradients = {}
    for name, case in cases.items():

        def keep(step, optimiser, name=name):
            for part, group in zip(("encoder", "heads"), optimiser.param_groups, strict=True):
                found = [p.grad.flatten() for p in group["params"] if p.grad is not None]
                gradients[f"{name}/{part}"] = torch.cat(found)
            raise Enough

        # Clipping would hide a wrong scale.
        with mock.patch.object(Accelerator, "clip_grad_norm_"), before_each_step(keep), suppress(Enough):
            case.fit(*rows())
    return gradients


def failure(case, texts, labels):
    try:
        case.fit(texts, labels)
    except (ValueError, FloatingPointError) as error:
        return str(error)
    return ""


def stopped_and_resumed(encoder, checkpoint):
    """A fit that was stopped in its second epoch and run again, and the steps of that second run."""

    def stop(step, optimiser):
        if step == STEPS_PER_EPOCH + 1:
            raise Enough

    with before_each_step(stop), suppress(Enough):
        classifier(encoder, checkpoint=checkpoint).fit(*rows())
    with before_each_step(lambda step, optimiser: None) as steps:
        resumed = classifier(encoder, checkpoint=checkpoint).fit(*rows())
    return resumed, steps


def launched(encoder, folder, steady_encoder):
    rank, (texts, labels), new = int(os.environ["RANK"]), rows(), rows(seed=1)[0]
    save_file(first_gradients(steady_encoder), folder / f"gradients-{rank}.safetensors")

    unseeded = classifier(encoder, random_state=None).fit(texts, labels)
    unseeded.save(folder / "model")

    resumed, steps = stopped_and_resumed(encoder, folder / "checkpoint")

    # As if the second machine's eigensolver had chosen the other sign for each axis.
    eigh = torch.linalg.eigh
    with mock.patch("torch.linalg.eigh", lambda matrix: (eigh(matrix)[0], eigh(matrix)[1] * (-1) ** rank)):
        unlike = classifier(encoder).fit(texts, labels)

    found = {
        "unseeded": unseeded.predict_proba(new).tolist(),
        "losses": unseeded.history_["loss"].tolist(),
        "whole": classifier(encoder).fit(texts, labels).predict_proba(new).tolist(),
        "resumed": resumed.predict_proba(new).tolist(),
        "resumed steps": len(steps),
        "unlike": unlike.predict_proba(new).tolist(),
        "other rows": failure(classifier(encoder), *rows(seed=rank)),
        "diverged": failure(classifier(encoder, learning_rate=1e30), texts, labels),
    }
    (folder / f"found-{rank}.json").write_text(json.dumps(found))


def on_a_machine(encoder, shared):
    """Each launcher has a working folder of its own, as on machines that share only ``shared``."""
    texts, labels = rows()
    resumed, steps = stopped_and_resumed(encoder, "local")
    resumed.save("model")
    resumed.save(shared / "model")

    if os.environ["RANK"] == "1":
        Path("local").rename("damaged")
        Path("damaged/checkpoint.safetensors").write_text("cut")
    found = {
        "resumed": resumed.predict_proba(rows(seed=1)[0]).tolist(),
        "resumed steps": len(steps),
        "lost checkpoint": failure(classifier(encoder, checkpoint="local"), texts, labels),
        "damaged checkpoint": failure(classifier(encoder, checkpoint="damaged"), texts, labels),
    }
    Path("found.json").write_text(json.dumps(found))


def killed(encoder, folder):
    def kill(step, optimiser):
        if step == STEPS_PER_EPOCH + 1:
            os.kill(os.getpid(), signal.SIGKILL)

    with before_each_step(kill):
        classifier(encoder, checkpoint=folder).fit(*rows())


if __name__ == "__main__":
    job, encoder, folder, *others = sys.argv[1:]
    {"launched": launched, "machine": on_a_machine, "killed": killed}[job](encoder, Path(folder), *others)
    if torch.distributed.is_initialized():  # or a process that exits straight after a collective may hang
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
