"""The real page, server and worker, in Chromium."""

import json
import os
import re
import signal

import nbformat
import pandas as pd
import pytest
from page_support import answer, chromium, expect, running, shown_row, undo

from pyro_corrbm import LabellingProject
from pyro_corrbm._labelling.page import STATIC, Page

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as own:
        yield own


@pytest.fixture
def tab(browser):
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda own: errors.append(own.error))
        yield context.new_page()
    assert [own for own in errors if "corrbm" in own.stack or "page.js" in own.stack] == []


def labels_in(path):
    return dict(LabellingProject(path).to_frame()[["row", "label"]].to_numpy())


def test_labelling_by_keyboard_survives_a_reload_and_a_killed_server(tab, corpus, tmp_path):
    corpus.train[["text"]][:60].to_csv(tmp_path / "pile.csv", index=False)
    path, classes = tmp_path / "work.corrbm", ",".join(corpus.descriptions)
    command = (
        "pyro_corrbm",
        "label",
        tmp_path / "pile.csv",
        "--classes",
        classes,
        "--project",
        path,
        "--port",
        0,
    )
    with running(*command) as (server, address):
        tab.goto(address)
        expect(tab.locator(".about")).to_contain_text("Random sample")
        expect(tab.locator(".options kbd")).to_have_count(0)
        expected = {answer(tab, "genet", "Enter"): "genetics"}
        expect(tab.locator("header")).to_contain_text("The model is ready")
        answer(tab, "ArrowRight")
        second = tab.get_by_role("option").nth(1).locator("bdi").inner_text()
        expect(tab.locator(".options kbd")).to_have_count(9)
        undo(tab, row := answer(tab, "1"))
        assert labels_in(path) == expected
        expected[answer(tab, "2")] = second
        assert row in expected
        tab.reload()
        expect(tab.locator("header")).to_contain_text("2 of 60 texts labelled")
        with tab.expect_download(timeout=90_000) as download:
            tab.get_by_role("button", name="Download predictions").press("Enter")
        predictions = pd.read_csv(download.value.path())
        assert (
            predictions["label"].dropna().to_dict() == expected and predictions["probability"].notna().all()
        )
        server.kill()
        server.wait()
        row = shown_row(tab)
        tab.get_by_role("option").first.click()
        expect(tab.get_by_role("alert")).to_contain_text("Not saved")
        assert shown_row(tab) == row
    with running(*command) as (server, address):
        tab.goto(address)
        expect(tab.locator("header")).to_contain_text("2 of 60 texts labelled")
        expected[answer(tab, "arms", "Enter")] = "arms_control"
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0
    assert labels_in(path) == expected and len(expected) == 3


def test_the_same_works_in_jupyterlab(tab, tmp_path):
    pytest.importorskip("jupyterlab")
    cell = (
        "import os\nfrom pyro_corrbm import LabellingProject\nprint('kernel', os.getpid())\n"
        "LabellingProject('work.corrbm', [f'Secret {n}' for n in range(30)], "
        "classes=['in', 'out'], find='in')"
    )
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)], metadata=kernel),
        tmp_path / "a.ipynb",
    )
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--ServerApp.token=secret", "--port=18888"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}

    def run_cell(address):
        tab.goto(f"{address.split('/lab')[0]}/lab/tree/a.ipynb?reset&token=secret")
        expect(tab.get_by_text("| Idle")).to_be_visible()
        tab.locator(".jp-Notebook .cm-content").first.press("Control+Enter")
        tab.get_by_role("combobox", name="Find a class").click()
        return int(re.search(r"kernel (\d+)", tab.locator(".jp-OutputArea").inner_text())[1])

    command, place = ("jupyterlab", *options), {"cwd": tmp_path, "env": os.environ | folders}
    with running(*command, **place) as (_, address):
        kernel = run_cell(address)
        expected = {answer(tab, "2"): "out"}
        undo(tab, answer(tab, "1"))
        expected[answer(tab, "ou", "Enter")] = "out"
        tab.locator(".jp-Notebook .cm-content").first.press("Control+s")
        expect(tab.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        tab.reload()
        expect(tab.locator(".corrbm header")).to_contain_text("2 of 30 texts labelled")
        tab.get_by_role("combobox", name="Find a class").click()
        expected[answer(tab, "2")] = "out"
        os.kill(kernel, signal.SIGKILL)
    notebook = nbformat.read(tmp_path / "a.ipynb", 4)
    assert "widget-view" in (outputs := json.dumps(notebook.cells[0].outputs)) and "Secret" not in outputs
    notebook.cells[0].outputs = []
    nbformat.write(notebook, tmp_path / "a.ipynb")
    with running(*command, **place) as (_, address):
        kernel = run_cell(address)
        expect(tab.locator(".corrbm header")).to_contain_text("3 of 30 texts labelled")
        expected[answer(tab, "1")] = "in"
        os.kill(kernel, signal.SIGKILL)
    assert labels_in(tmp_path / "work.corrbm") == expected and len(expected) == 4


def mounted(tab, project):
    """The page with no server between it and the project."""
    tab.expose_function("send", Page(project._file, project._learner, "").answer)
    tab.set_content("<meta name=viewport content='width=device-width'><body style='margin: 0'></body>")
    tab.add_style_tag(path=STATIC / "page.css")
    tab.add_script_tag(
        content=f"{(STATIC / 'page.js').read_text('utf-8')}\nmount(document.body, send).focus();",
        type="module",
    )
    shown_row(tab)


def test_several_labels_a_new_class_and_a_correction(tab, new_project):
    mounted(tab, project := new_project(several=True))
    first, second = answer(tab, "3", "1", "2", "2", "Enter"), answer(tab, "Enter", "0")
    tab.keyboard.type("dog\n")
    tab.keyboard.press("Tab")
    tab.keyboard.type("It barks.\n")
    expect(tab.get_by_role("option")).to_have_text(["dogIt barks."])
    third = answer(tab, "Enter", "Enter")
    tab.get_by_role("button", name="ant, cat").press("Enter")
    expect(tab.locator(".about")).to_contain_text("Its label: ant, cat")
    answer(tab, "1", "Enter")
    assert labels_in(project._file.path) == {first: ["cat"], second: [], third: ["dog"]}


def test_a_scale_of_digits_is_on_its_own_keys_and_raters_take_turns(tab, new_project):
    mounted(tab, project := new_project(classes=[0, 1, 2], ordered=True))
    answer(tab, "0")
    tab.get_by_label("Rater").fill("ben")
    tab.get_by_role("combobox").focus()
    expect(tab.get_by_role("heading", name="History")).to_have_count(0)
    answer(tab, "2")
    assert project.history()[["label", "rater"]].fillna("").to_numpy().tolist() == [[0, ""], [2, "ben"]]


def test_markup_stays_text_and_nothing_overflows_a_phone(tab, new_project):
    texts = [f"{MARKUP} {'x' * 500} {row}" for row in range(3)]
    project = new_project(
        pd.DataFrame({"text": texts, MARKUP: MARKUP}), [MARKUP, "b"], descriptions={"b": MARKUP}
    )
    tab.set_viewport_size({"width": 340, "height": 700})
    mounted(tab, project)
    answer(tab, "1")
    expect(tab.get_by_role("region", name="The text to label")).to_contain_text(MARKUP)
    assert tab.locator(".corrbm :is(img, b)").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340
