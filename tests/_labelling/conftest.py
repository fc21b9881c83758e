import pytest

from pyro_corrbm import LabellingProject
from pyro_corrbm._labelling.learner import Learner


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    """Projects whose model never answers, so that no process starts and every text is random."""
    monkeypatch.setattr(Learner, "ask", lambda self, **request: self.status)
    monkeypatch.setattr(Learner, "wait", lambda self, is_ready, **request: self.status)

    def make(texts=40, classes=("ant", "bee", "cat"), name="work.corrbm", **options):
        texts = [f"Text number {row}" for row in range(texts)] if isinstance(texts, int) else texts
        return LabellingProject(tmp_path / name, texts, classes=classes, **options)

    return make
