"""The worker's steps, taken in this process. test_page.py drives the real one."""

import numpy as np
import pandas as pd
import pytest
import quick

from pyro_corrbm import load
from pyro_corrbm._labelling.worker import Worker

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stepped(project):
    status = project._learner.status
    worker = Worker(project._file.path, project._options, lambda **update: status.update(update))

    def step(refit=True):
        worker.hear({"watched": True})
        while refit and worker.to_refit.is_set():
            worker.to_refit.clear()
            worker.advance(worker.snapshot())
        worker.choose(worker.fit)
        return status

    return worker, step


@pytest.fixture
def rows(corpus):
    return pd.concat([corpus.train, corpus.test], ignore_index=True)


@pytest.mark.parametrize("kind", ["one", "several", "ordered"])
def test_a_project_of_each_kind_learns_and_saves_a_model(kind, new_project, rows, tiny_encoder, tmp_path):
    labels = rows["label"].map(lambda name: [name] if kind == "several" else name)
    classes = sorted(set(rows["label"]), reverse=True)
    options = {
        "encoder": tiny_encoder,
        "prior": quick.prior(description_weight=1.0),
        "guide": quick.Brief(),
        "cv": 2,
    }
    project = new_project(rows[["text"]], classes, **{kind: True} if kind != "one" else {}, **options)
    worker, step = stepped(project)
    for _ in range(4):
        step(refit=worker.fit is None)
        batch = project.next(16)
        assert batch["random"].sum() == 4
        project.record(batch["row"], labels[batch["row"]])
    score = step()["score"]
    assert score["labels"] == 64 and score["now_lower"] < score["now"] < score["now_upper"]
    worker.run_job("model", str(tmp_path / "model"))
    model = load(tmp_path / "model", guide=quick.Brief())
    assert (
        model.n_rows_ == 64
        and model.rows_were_chosen_
        and (model.threshold_ is not None) == (kind == "several")
    )
    assert model.classes_.tolist() == (classes[::-1] if kind == "one" else classes)
    np.testing.assert_allclose(
        model.predict_proba(rows["text"]), project.classifier.predict_proba(rows["text"]), atol=1e-5
    )


def test_a_wrong_label_is_a_suspect_unless_its_row_is_random(new_project, rows, corpus):
    rows = rows[rows["label"].isin(["arms_control", "genetics"])].reset_index(drop=True)
    project = new_project(rows[["text"]], ["arms_control", "genetics"], layers=False)
    [drawn] = project.next()["row"]
    wrong = {drawn, (drawn + 1) % 50}
    given = [
        {"genetics": "arms_control"}.get(own, "genetics") if row in wrong else own
        for row, own in rows["label"].items()
    ]
    project.record(rows.index, given)
    assert stepped(project)[1]()["suspects"] == [(drawn + 1) % 50 + 1]


def test_a_search_starts_from_a_description_and_goes_on_from_its_finds(new_project, rows, corpus):
    described = {"in": corpus.descriptions["genetics"]}
    project = new_project(rows["text"], ["in", "out"], find="in", descriptions=described, layers=False)
    _, step = stepped(project)
    for _ in range(6):
        step()
        batch = project.next(10)["row"]
        project.record(batch, np.where(rows["label"][batch] == "genetics", "in", "out"))
    found = project.history()["label"] == "in"
    assert found[:10].sum() >= 7 and found.sum() >= 24  # of 30 among 300
    with pytest.warns(UserWarning, match="no random sample"):
        assert project.classifier.n_rows_ == 60
