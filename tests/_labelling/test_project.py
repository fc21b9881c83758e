import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_corrbm import Encoder, LabellingProject, priors, read_table
from pyro_corrbm._data.random_sample import find_sample
from pyro_corrbm._labelling import entries
from pyro_corrbm._labelling.fitting import Snapshot
from pyro_corrbm._project_file import FORMAT_VERSION
from pyro_corrbm._utils.hashing import digests_of


def labels_of(project):
    return dict(project.to_frame()[["row", "label"]].to_numpy())


def test_decisions_are_kept_in_order_and_undone_one_by_one(new_project):
    project = new_project(rater="ana")
    project.record(np.array([3, 5, 7]), ["ant", " BEE", None])
    project.record(3, "cat")
    reopened = new_project(None, None, rater="ana")
    assert labels_of(reopened) == {3: "cat", 5: "bee"}
    assert reopened.undo(rater="ben") is None
    assert reopened.undo() == 3 and labels_of(project) == {3: "ant", 5: "bee"}
    assert [project.undo() for _ in range(4)] == [7, 5, 3, None]
    history = project.history()
    assert history["action"].tolist() == ["label", "label", "skip", "label", *["undo"] * 4]
    assert set(history["rater"]) == {"ana"} and pd.to_datetime(history["time"]).is_monotonic_increasing


def test_random_decisions_agree_with_a_stack_for_each_rater(new_project):
    rng, projects = np.random.default_rng(0), [new_project(5), new_project(5)]
    stacks = {"ana": [], "ben": []}
    for _ in range(120):
        project, rater = projects[rng.integers(2)], str(rng.choice(list(stacks)))
        if rng.random() < 0.4:
            assert project.undo(rater=rater) == (stacks[rater].pop()[0] if stacks[rater] else None)
        else:
            stacks[rater].append((int(rng.integers(5)), rng.choice(["ant", "bee", None])))
            project.record(*stacks[rater][-1], rater=rater)
    expected = {(row, label, by) for by, own in stacks.items() for row, label in dict(own).items() if label}
    assert (
        set(map(tuple, new_project(5).to_frame()[["row", "label", "rater"]].to_numpy())) == expected != set()
    )


@pytest.mark.parametrize(
    ("rows", "labels", "problem"),
    [
        ([0, 40], ["ant", "ant"], "from 0 to 39"),
        ([0, -1], ["ant", "ant"], "from 0 to 39"),
        ([0, 1], ["ant", "dog"], "Unknown label 'dog'"),
        ([0, 1], ["ant", ["ant", "bee"]], "one label"),
        ([0, 1], ["ant"], "lengths differ"),
    ],
)
def test_a_bad_batch_records_nothing(rows, labels, problem, new_project):
    with pytest.raises(ValueError, match=problem):
        new_project().record(rows, labels)
    assert new_project().history().empty


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"texts": ["a", " ", None]}, "rows 1, 2"),
        ({"texts": pd.DataFrame({"body": ["a"]})}, "named 'text'"),
        ({"classes": ["ant", "Ant"]}, "twice"),
        ({"classes": ["ant", 2]}, "all strings"),
        ({"find": "dog"}, "find must be"),
        ({"descriptions": {"dog": "It barks."}}, "'dog'"),
        ({"several": True, "ordered": True}, "one label"),
        ({"finetune": True}, "frozen encoder"),
        ({"prior": priors.Dirichlet()}, "normal prior"),
        ({"texts": 51}, "at most 50"),
    ],
)
def test_bad_arguments_make_no_file(options, problem, new_project, tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MOST_TEXTS", 50)
    with pytest.raises(ValueError, match=problem):
        new_project(**options)
    assert not list(tmp_path.iterdir())


def test_reopening_adds_what_is_new_and_refuses_another_pile(new_project, tmp_path):
    new_project(["a", "b", "a"]).record([2], ["bee"])
    project = new_project(["a", "b", "a", "c"], ["ant", "dog"])
    assert project.classes == ["ant", "bee", "cat", "dog"]
    assert project.add_texts(["d", "b", "d"]).tolist() == [4, 1, 5]
    before = (tmp_path / "work.corrbm").read_bytes()
    for options in (
        {"texts": ["b", "a", "e"]},
        {"texts": None, "several": True},
        {"texts": None, "text": "x"},
    ):
        with pytest.raises(ValueError, match=r"other texts|stays one|no others"):
            new_project(**options)
    assert (tmp_path / "work.corrbm").read_bytes() == before
    assert project.to_frame(unlabelled=True)["text"].tolist() == list("abacdd")


def test_a_renamed_class_keeps_its_labels_and_its_old_name_makes_no_new_class(new_project):
    new_project().record([0], ["ant"])
    new_project().rename_class("ant", "emmet")
    (project := new_project()).record([1], ["ant"])
    assert project.classes == ["emmet", "bee", "cat"] and labels_of(project) == {0: "emmet", 1: "emmet"}
    with pytest.raises(ValueError, match="name of the class 'bee'"):
        project.rename_class("cat", "Bee")


def test_a_new_step_of_a_scale_needs_its_place(new_project):
    project = new_project(classes=[1, 3], ordered=True)
    for scale in ([2], [3, 2, 1], [3, 1]):
        with pytest.raises(ValueError, match="whole scale"):
            project.add_classes(scale)
    project.add_classes([1, 2, 3])
    project.record([0], ["2"])
    assert project.classes == [1, 2, 3] and labels_of(project) == {0: 2}


def test_a_later_label_was_not_asked_of_earlier_texts(new_project, tmp_path):
    project = new_project(several=True)
    project.record([0, 1, 2], [["cat", "ant"], [], None])
    project.add_classes(["dog"])
    project.record([3], [["dog"]])
    read = read_table(tmp_path / "work.corrbm", unlabelled=True)["label"].dropna()
    for labels in (project.to_frame()["label"], read):
        assert labels.tolist() == [["ant", "cat"], [], ["dog"]]
        assert [own.asked for own in labels] == [("ant", "bee", "cat")] * 2 + [None]


def test_other_columns_come_back_and_keep_apart_from_ours(new_project):
    pile = pd.DataFrame(
        {"id": [2**60, 7], "text": ["=1+1", "half \ud83d"], "Label": ["x", None]}, dtype=object
    )
    (project := new_project(pile)).record([0, 1], ["ant", "bee"])
    frame = project.to_frame()
    assert frame.columns.tolist() == [
        "row",
        "id",
        "text",
        "Label_original",
        "label",
        "rater",
        "time",
        "random",
    ]
    assert frame["id"].tolist() == [2**60, 7] and frame["text"].tolist() == ["=1+1", "half ?"]


def test_a_fit_finds_the_very_rows_that_were_served_as_random(new_project):
    project, rng = new_project(3000), np.random.default_rng(0)
    project._learner.status["choice"] = {"rows": rng.permutation(3000).tolist()}
    for count in (1, 1, 1, 1, 37, 39):
        batch = project.next(count)
        project.record(batch["row"], ["ant"] * count)
    assert project.history()["random"].tolist() == [False, False, False, True] * 20
    table = project.to_frame(unlabelled=True)
    has_label = table["label"].notna()
    found = find_sample(digests_of(table["text"][has_label]), digests_of(table["text"][~has_label]))
    assert found.texts[table["random"][has_label]].all() and found.texts.sum() <= 22 and not found.unanswered


def test_every_row_comes_once_and_copies_come_last(new_project):
    project, served = new_project(list("abcabd")), []
    while len(batch := project.next(2)):
        project.record(batch["row"], ["ant", None])
        served += batch["row"].tolist()
    assert sorted(served[:4]) == [0, 1, 2, 5] and served[4:] == [3, 4]


def _task(text, *annotations):
    return {
        "id": 1,
        "data": {"text": text},
        "annotations": list(annotations),
        "predictions": [_choice("cat")],
    }


def _choice(*names, by=1, **more):
    return {"completed_by": by, "result": [{"type": "choices", "value": {"choices": names}}], **more}


EXPORTS = {
    "table.csv": "Text;Label\na;ant\nb;\nnew;Bee\n",
    "doccano.jsonl": "\n".join(
        json.dumps({"id": 1, "text": text, "label": own, "Comments": []})
        for text, own in (("a", ["ant"]), ("b", []), ("new", ["bee"]))
    ),
    "short.json": json.dumps([{"text": "a", "label": "ant"}, {"text": "new", "label": {"choices": ["bee"]}}]),
    "full.json": json.dumps(
        [
            _task("a", _choice("ant")),
            _task("b", _choice("cat", was_cancelled=True)),
            _task("new", _choice("bee")),
        ]
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_labels_import_once_and_a_second_import_undoes_no_correction(name, new_project, tmp_path):
    (file := tmp_path / name).write_text(EXPORTS[name])
    project = new_project(["b", "a"])
    assert project.import_labels(file) == 2 and labels_of(project) == {1: "ant", 2: "bee"}
    project.record([1], ["cat"], rater=project.history()["rater"][0])
    assert project.import_labels(file) == 0 and labels_of(project) == {1: "cat", 2: "bee"}


def test_two_raters_of_one_text_are_two_labels_of_one_row(new_project, tmp_path):
    (file := tmp_path / "full.json").write_text(json.dumps([_task("a", _choice("x"), _choice("y", by=2))]))
    with pytest.warns(UserWarning, match="conflicting labels"):
        (project := new_project([], None)).import_labels(file)
    assert project.to_frame()[["row", "label", "rater"]].to_numpy().tolist() == [[0, "x", "1"], [0, "y", "2"]]
    with pytest.warns(UserWarning, match="conflicting labels"):
        assert read_table(tmp_path / "work.corrbm")["label"].tolist() == ["x", "y"]


def test_an_import_with_an_unknown_label_adds_nothing(new_project):
    with pytest.raises(ValueError, match="Unknown label 'dog'"):
        (project := new_project(2)).import_labels(pd.DataFrame({"text": ["a", "b"], "label": ["ant", "dog"]}))
    assert len(project.to_frame(unlabelled=True)) == 2 and project.history().empty


@pytest.mark.parametrize("kind", ["text", "one byte", "database", "newer", "cut short"])
def test_a_foreign_or_newer_file_is_refused_and_left_untouched(kind, new_project, tmp_path):
    path = tmp_path / "work.corrbm"
    if kind in ("newer", "cut short"):
        new_project(2000)
    if kind in ("database", "newer"):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    else:
        path.write_bytes(
            path.read_bytes()[:9000] if path.exists() else b"x" * (1 if kind == "one byte" else 999)
        )
    before = path.read_bytes()
    for opening in (new_project, lambda: read_table(path)):
        with pytest.raises(ValueError, match="newer release" if kind == "newer" else "no labelling project"):
            opening()
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_full_disk_refuses_a_decision_and_loses_none(new_project, monkeypatch):
    (project := new_project(2000)).record([0], ["ant"])
    connect = sqlite3.connect

    def without_room(*arguments, **options):
        (database := connect(*arguments, **options)).execute("PRAGMA max_page_count = 1")
        return database

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is full"):
        patch.setattr(sqlite3, "connect", without_room)
        project.record(range(2000), ["bee"] * 2000)
    assert labels_of(project) == {0: "ant"}
    project.record([1], ["cat"])
    assert labels_of(new_project(None)) == {0: "ant", 1: "cat"}


def test_writers_at_once_lose_nothing(new_project):
    projects = [new_project(80, rater=name) for name in "abcd"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: projects[row % 4].record([row], ["ant"]), range(80)))
    assert projects[0].to_frame()["row"].tolist() == list(range(80))


def test_a_killed_process_loses_no_decision_that_had_returned(new_project, tmp_path):
    new_project(5000)
    script = (
        "import sys, pyro_corrbm\n"
        "project = pyro_corrbm.LabellingProject(sys.argv[1])\n"
        "assert 'torch' not in sys.modules\n"
        "for row in range(0, 5000, 2):\n"
        "    project.record([row, row + 1], ['ant', 'bee'])\n"
        "    print(row + 2, flush=True)\n"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "work.corrbm"], stdout=subprocess.PIPE
    ) as own:
        done = [own.stdout.readline() for _ in range(20)]
        own.kill()
        done = int([*done, *own.stdout][-1])
    assert len(new_project(None).to_frame()) in (done, done + 2)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_project_of_every_format_opens_whole(version, tmp_path):
    folder = Path(__file__).parents[1] / "data" / f"project-format-{version}"
    for expected in (files := sorted(folder.glob("*.json"))):
        project = LabellingProject(shutil.copy(expected.with_suffix(".corrbm"), tmp_path))
        tables = {"labels": project.to_frame(unlabelled=True), "history": project.history()}
        found = {name: json.loads(own.to_json(orient="records")) for name, own in tables.items()}
        assert found | {"classes": project.classes} == json.loads(expected.read_text("utf-8"))
    assert len(files) >= 3


def test_a_named_label_corrects_a_nameless_one_until_it_is_undone(new_project):
    (project := new_project(["a", "b"])).import_labels(pd.DataFrame({"text": ["a"], "label": ["ant"]}))
    project.record([0], ["bee"], rater="ana")
    assert project.to_frame()["label"].tolist() == ["bee"]
    assert project.undo(rater="ana") == 0 and project.undo() is None and labels_of(project) == {0: "ant"}


def test_an_export_comes_back_to_its_own_copy_of_a_text(new_project):
    (project := new_project(["ok", "x", "ok"])).record([2], ["ant"])
    assert project.import_labels(project.to_frame()) == 0
    assert project.import_labels(project.to_frame().assign(label="bee")) == 1 and labels_of(project) == {
        2: "bee"
    }


def test_doccanos_unseen_texts_stay_unlabelled_and_numbered_raters_stay_whole(new_project, tmp_path):
    lines = [{"text": "a", "label": ["ant", "bee"], "rater": 1}, {"text": "b", "label": []}]
    (file := tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with pytest.warns(UserWarning, match="row 2, taken as unlabelled"):
        (project := new_project([], several=True)).import_labels(file)
    assert project.to_frame()[["text", "label", "rater"]].to_numpy().tolist() == [["a", ["ant", "bee"], "1"]]
    assert project.next()["text"].tolist() == ["b"]


def test_a_named_index_is_kept_as_a_column(new_project):
    pile = pd.DataFrame({"text": ["a"]}, pd.Index([77], name="pmid"))
    assert new_project(pile).next()[["row", "pmid"]].to_numpy().tolist() == [[0, 77]]


@pytest.mark.parametrize(
    ("count", "wait", "choice", "is_ready"),
    [
        (1, None, {"decisions": 5, "texts": 64}, True),
        (1, None, {"decisions": 4, "texts": 64}, False),
        (1, False, {"decisions": 0, "texts": 0}, True),
        (10, None, {"decisions": 29, "texts": 400}, False),
        (10, None, {"decisions": 30, "texts": 399}, False),
        (10, None, {"decisions": 30, "texts": 400}, True),
    ],
)
def test_only_a_batch_waits_for_every_label_and_for_texts_to_choose_from(
    count, wait, choice, is_ready, new_project
):
    (project := new_project(1000)).record(range(30), ["ant"] * 30)
    answers = []
    project._learner.wait = lambda test, **_: answers.append(test({"choice": choice | {"count": 20}})) or {}
    project.next(count, wait=wait)
    assert answers == [is_ready]


def test_a_reopened_project_has_its_encoder_but_not_the_last_machines_options(
    new_project, tmp_path, monkeypatch
):
    def reopened(**options):
        encoder = Snapshot(new_project(**options)._file, options).classifier.encoder
        return encoder.name, encoder.prompt, encoder.precision

    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "mine").mkdir()
    new_project(encoder=Encoder("mine", prompt="query: ", precision="int8"))
    assert reopened() == (str(folder), "query: ", "auto")
    assert reopened(encoder=Encoder(precision="float32")) == (str(folder), "query: ", "float32")
    assert reopened(encoder="someone/other") == reopened() == ("someone/other", None, "auto")
    assert reopened(encoder="auto") == reopened() == ("auto", None, "auto")
