"""Which files a command may replace."""

import os
from pathlib import Path

import openpyxl
import pytest
import quick
from cli_support import corrbm, refusal, saved, subjects

from pyro_corrbm._utils.outputs import Output

pytestmark = pytest.mark.filterwarnings("ignore")

WRITERS = [
    ("predict", "--out", "out.csv"),
    ("predict", "--out", "out.xlsx"),
    ("shares", "--out", "out.csv"),
    ("shares", "--report", "out.html"),
    ("evaluate", "--report", "out.html"),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_encoder, corpus):
    rows, folder = subjects(corpus.few_shot(5)), tmp_path_factory.mktemp("outputs") / "model"
    quick.dirichlet(encoder=tiny_encoder, words=False).fit(rows["text"], rows["label"]).save(folder)
    return folder


@pytest.fixture(autouse=True)
def texts(tmp_path, monkeypatch, corpus):
    monkeypatch.chdir(tmp_path)
    return saved(subjects(corpus.test)[::4], "texts.csv")


def edit(path):
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        book.create_sheet("notes")["A1"] = "Checked on Monday"
        book.save(path)
    else:
        path.write_text(path.read_text(encoding="utf-8") + "my own line\n", encoding="utf-8")


@pytest.mark.parametrize(("command", "option", "name"), WRITERS)
def test_a_result_is_replaced_until_it_is_edited(command, option, name, model, texts):
    corrbm(command, model, texts, option, name)
    corrbm(command, model, texts, option, name, "--level", 0.8)
    edit(path := Path(name))
    edited = path.read_bytes()
    assert "--overwrite" in refusal(command, "no-model-is-loaded", texts, option, name)
    assert path.read_bytes() == edited
    corrbm(command, model, texts, option, name, "--overwrite")
    assert path.read_bytes() != edited and sorted(os.listdir()) == [name, texts]


def test_a_users_own_file_is_never_taken_for_a_result(texts):
    Path("own.csv").write_text("Body,Category\nMy card is late,delivery\n")
    Path("own.html").write_text("<p>My page</p>")
    for command in (
        ("predict", "model", texts, "--out", "own.csv"),
        ("shares", "model", texts, "--out", "own.csv"),
        ("check", texts, "--out", "own.csv"),
        ("suggest", texts, "--out", "own.csv"),
        ("demo", "--report", "own.html"),
    ):
        assert "--overwrite" in refusal(*command)
    assert "one of the inputs" in refusal("predict", "model", texts, "--out", texts, "--overwrite")


def test_a_file_that_is_saved_during_the_run_is_kept_and_so_is_the_result():
    with (
        pytest.raises(ValueError, match="is kept"),
        Output(Path("out.csv"), [".csv"], [], False).writing() as path,
    ):
        path.write_text("the result")
        Path("out.csv").write_text("my labels")
    [other] = Path().glob("out-*.csv")
    assert (Path("out.csv").read_text(), other.read_text()) == ("my labels", "the result")


def test_a_round_to_fill_in_is_not_replaced_and_an_empty_file_is():
    Path("round.csv").touch()
    with Output(Path("round.csv"), [".csv"], [], False).writing(replaceable=False) as path:
        path.write_text("text,label\nx,\n")
    with pytest.raises(ValueError, match="--overwrite"):
        Output(Path("round.csv"), [".csv"], [], False)


def test_a_result_is_written_where_no_checksum_can_be_kept(monkeypatch, texts):
    monkeypatch.setattr("pyro_corrbm._utils.outputs.user_state_path", lambda name: Path(texts))
    with Output(Path("out.csv"), [".csv"], [], False).writing() as path:
        path.write_text("the result")
    assert Path("out.csv").read_text() == "the result"
