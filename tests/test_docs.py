import re
from pathlib import Path

import pytest

import pyro_corrbm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    return re.findall(r"(?sm)^```python\n(.*?)^```", read(page))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_examples_run_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), start=1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(file))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in read(PAGES[0])] == []


def test_the_api_page_has_every_public_name():
    names = [*pyro_corrbm.__all__, *pyro_corrbm.priors.__all__, *pyro_corrbm.guides.__all__]
    for cls in (pyro_corrbm.BeliefClassifier, pyro_corrbm.Posterior):
        owners = [base for base in cls.__mro__ if base.__module__.startswith("pyro_corrbm")]
        names += [name for base in owners for name in vars(base) if not re.match("_|set_.*_request", name)]
    page = read(ROOT / "docs" / "api.md")
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []
