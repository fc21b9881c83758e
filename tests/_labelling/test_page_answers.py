import socket
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest
import uvicorn

from pyro_corrbm._labelling.page import Page
from pyro_corrbm._labelling.server import application, listening


def page_of(project):
    page = Page(project._file, project._learner, "")
    return lambda action, tab="one", **given: page.answer(
        {"action": action, "tab": tab, "rater": tab, "arguments": given}
    )


def test_two_raters_get_different_texts_and_undo_their_own(new_project):
    ask = page_of(project := new_project())
    rows = [ask("open", tab)["text"]["row"] for tab in ("ana", "ben", "ana")]
    assert rows[0] == rows[2] != rows[1]
    for tab, row in zip(("ana", "ben"), rows, strict=False):
        ask("decide", tab, row=row, classes=[0], offered=3)
    assert ask("undo", "ana")["text"]["row"] == rows[0]
    assert project.to_frame()["rater"].tolist() == ["ben"]


def test_a_random_text_has_no_suggestions_even_when_it_is_opened_again(new_project):
    ask, shown = page_of(project := new_project()), []
    project._learner.status["choice"] = {"rows": list(range(40)), "likeliest": [[2, 0, 1]] * 40}
    text = ask("open")["text"]
    for _ in range(8):
        shown.append(text)
        text = ask("decide", row=text["row"], classes=[1], offered=3)["text"]
    again = [ask("open", row=own["row"])["text"] for own in shown]
    for texts in (shown, again):
        assert [(own["random"], own["likeliest"]) for own in texts] == (
            [(False, [2, 0, 1])] * 3 + [(True, [])]
        ) * 2


def test_passing_over_a_labelled_text_keeps_its_label_and_a_second_look_clears_a_suspect(new_project):
    ask = page_of(project := new_project())
    ask("decide", row=4, classes=[1], offered=3)
    project._learner.status["suspects"] = [1]
    assert [own["row"] for own in ask("decide", row=4, classes=None, offered=3)["panel"]["suspects"]] == [4]
    assert ask("open", "two", row=4)["text"]["classes"] == [1]
    assert not ask("decide", "two", row=4, classes=[2], offered=3)["panel"]["suspects"]
    assert project.history()["label"].tolist() == ["bee", "cat"]
    assert project.to_frame()["label"].tolist() == ["cat"]


@pytest.mark.parametrize(
    "given", [{"row": 40}, {"row": "1"}, {"classes": [3]}, {"classes": [0, 1]}, {"classes": []}]
)
def test_a_bad_decision_is_an_error_and_is_not_recorded(given, new_project):
    answer = page_of(project := new_project())("decide", **{"row": 0, "classes": [0], "offered": 3} | given)
    assert answer.keys() == {"error"} and project.history().empty


def test_downloaded_labels_hold_no_formula(new_project):
    (project := new_project(["=SUM(A1)"], ["@a", "b"])).record([0], ["@a"], rater="+ana")
    assert "0,'=SUM(A1),'@a,'+ana," in page_of(project)("labels")["content"]


def test_a_port_in_use_gives_a_later_one_on_the_loopback_address():
    with socket.create_server(("127.0.0.1", 0)) as taken, listening(taken.getsockname()[1]) as own:
        assert own.getsockname()[0] == "127.0.0.1" and own.getsockname()[1] > taken.getsockname()[1]


def test_the_server_needs_its_token_and_its_own_host_and_origin(new_project):
    project, listener = new_project(), listening(0)
    app, port = application(Page(project._file, project._learner, ""), "secret"), listener.getsockname()[1]
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
    (thread := threading.Thread(target=server.run, args=[[listener]])).start()

    def status(address, method="POST", **headers):
        body = '{"action": "decide", "tab": "", "arguments": {"row": 0, "classes": [0], "offered": 3}}'
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, address, body if method == "POST" else None, headers)
            return connection.getresponse().status

    try:
        assert {status(own, method) for own in ("/", "/?token=%C3%A9") for method in ("GET", "POST")} == {403}
        assert status("/?token=secret", Host=f"example.invalid:{port}") == 403
        for origin in ("http://example.invalid", "http://127.0.0.1:1", "null"):
            assert status("/?token=secret", Origin=origin) == 403
        assert status("/../page.py?token=secret", "GET") == 404 and project.history().empty
        assert (
            status("/?token=secret", Origin=f"http://127.0.0.1:{port}") == 200 and len(project.history()) == 1
        )
    finally:
        server.should_exit = True
        thread.join()
