import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import finetuning
import numpy as np
import pytest
import torch
from finetuning import STEPS_PER_EPOCH, before_each_step, classifier, first_gradients, rows
from safetensors.torch import load_file

from pyro_corrbm import Encoder, load

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
ON_LOOPBACK = {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


@pytest.fixture(scope="module")
def steady_encoder(tiny_encoder, tmp_path_factory):
    """The tiny encoder without dropout, whose masks would differ between processes."""
    folder = shutil.copytree(tiny_encoder, tmp_path_factory.mktemp("steady") / "encoder")
    config = json.loads((folder / "config.json").read_text())
    config |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.fixture(scope="module")
def launched(tiny_encoder, steady_encoder, tmp_path_factory):
    """The folder in which two processes under torchrun left their results."""
    folder = tmp_path_factory.mktemp("launched")
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    job = [finetuning.__file__, "launched", tiny_encoder, folder, steady_encoder]
    run = subprocess.run(
        [*torchrun, *job], env=os.environ | ON_LOOPBACK, capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr
    return folder


@pytest.fixture(scope="module")
def found(launched):
    return [json.loads((launched / f"found-{rank}.json").read_text()) for rank in range(2)]


def test_two_processes_have_the_gradients_of_one(launched, steady_encoder):
    alone = first_gradients(steady_encoder)
    assert len(alone) == 6
    for rank in range(2):
        together = load_file(launched / f"gradients-{rank}.safetensors")
        for name, gradient in alone.items():
            assert (together[name] - gradient).norm() < 1e-3 * gradient.norm(), name


def test_without_a_seed_both_processes_end_with_the_saved_model(launched, found):
    first, second = found
    assert first["unseeded"] == second["unseeded"]
    assert first["losses"] == second["losses"]
    saved = load(launched / "model").predict_proba(rows(seed=1)[0])
    np.testing.assert_allclose(saved, first["unseeded"], atol=1e-5)


def test_two_processes_resume_to_where_they_would_have_ended(found):
    for process in found:
        assert process["resumed steps"] == 2 * STEPS_PER_EPOCH
        assert process["resumed"] == found[0]["whole"]


def test_processes_whose_heads_differ_train_the_first_ones(found):
    for process in found:
        np.testing.assert_allclose(process["unlike"], found[0]["whole"], atol=1e-6)


def test_processes_fail_together(found):
    for process in found:
        assert "different rows or options" in process["other rows"]
        assert "diverged at step 1 of the fine-tune stage" in process["diverged"]


def test_two_nodes_with_folders_of_their_own_end_where_one_node_does(tiny_encoder, found, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        torchrun = [
            *TORCHRUN,
            "--nnodes=2",
            "--master-addr=127.0.0.1",
            f"--master-port={spare.getsockname()[1]}",
        ]

    def node(rank):
        (home := tmp_path / f"node-{rank}").mkdir()
        command = [*torchrun, f"--node-rank={rank}", finetuning.__file__, "machine", tiny_encoder, tmp_path]
        environment = os.environ | ON_LOOPBACK | {"TMPDIR": str(home)}
        run = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=300)
        assert run.returncode == 0, run.stderr
        return json.loads((home / "found.json").read_text())

    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(node, range(2)):
            assert result["resumed steps"] == 2 * STEPS_PER_EPOCH
            assert result["resumed"] == found[0]["whole"]
            assert "checkpoints are from different epochs" in result["lost checkpoint"]
            assert "is damaged" in result["damaged checkpoint"]
    for folder in (tmp_path, tmp_path / "node-0", tmp_path / "node-1"):
        saved = load(folder / "model").predict_proba(rows(seed=1)[0])
        np.testing.assert_allclose(saved, found[0]["whole"], atol=1e-5)


def test_a_killed_run_resumes_and_ends_where_an_uninterrupted_one_does(tiny_encoder, tmp_path):
    job = [sys.executable, finetuning.__file__, "killed", tiny_encoder, tmp_path]
    run = subprocess.run(job, capture_output=True, text=True, timeout=300)
    assert run.returncode == -signal.SIGKILL, run.stderr

    with before_each_step(lambda step, optimiser: None) as steps:
        resumed = classifier(tiny_encoder, checkpoint=tmp_path).fit(*rows())
    whole = classifier(tiny_encoder).fit(*rows())

    assert len(steps) == 2 * STEPS_PER_EPOCH
    assert resumed.history_.equals(whole.history_)
    new = rows(seed=1)[0]
    assert torch.equal(resumed.features(new), whole.features(new))
    np.testing.assert_array_equal(resumed.predict_proba(new), whole.predict_proba(new))


def test_bfloat16_steps_see_the_current_weights_and_so_resume_exactly(tiny_encoder, tmp_path):
    encoder = Encoder(tiny_encoder, precision="bfloat16")
    resumed, _ = finetuning.stopped_and_resumed(encoder, tmp_path)
    assert resumed.history_.equals(classifier(encoder).fit(*rows()).history_)
