"""The page in a notebook. Texts travel as messages and never as state, so a saved notebook holds none."""

from typing import Any

from anywidget import AnyWidget
from IPython.display import display

from .page import STATIC, Page


class LabellingWidget(AnyWidget):
    _esm = (STATIC / "page.js").read_text("utf-8")
    _css = (STATIC / "page.css").read_text("utf-8")


def show(page: Page, in_words: str) -> None:
    def answer(widget: LabellingWidget, request: dict[str, Any], buffers: object) -> None:
        widget.send({"id": request["id"], "answer": page.answer(request)})

    widget = LabellingWidget()
    widget.on_msg(answer)
    view = {"model_id": widget.model_id, "version_major": 2, "version_minor": 1}
    display({"application/vnd.jupyter.widget-view+json": view, "text/plain": in_words}, raw=True)
