import doctest
import inspect
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from cli_support import corrbm

import pyro_corrbm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHANGELOG, STUDIES = ROOT / "CHANGELOG.md", ROOT / "analysis" / "README.md"
RELEASED = sorted((ROOT / "tests" / "data" / "released-examples").glob("*.md"))


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page, language="python"):
    return re.findall(rf"(?sm)^```{language}\n(.*?)^```", read(page))


def run(page, sources):
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(sources, start=1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_examples_run_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(page, examples(page))


@pytest.mark.parametrize("page", [page for page in RELEASED if examples(page)], ids=lambda page: page.stem)
def test_the_released_examples_still_run(page, tmp_path, monkeypatch):
    released, current = examples(page), {example for today in PAGES for example in examples(today)}
    while released and released[-1] in current:  # earlier ones stay, as they set up those that follow
        released.pop()
    if not released:
        pytest.skip("Today's docs have the same examples.")
    monkeypatch.chdir(tmp_path)
    run(page, released)


def test_the_released_commands_still_run(tmp_path, monkeypatch, tiny_encoder):
    released = examples(ROOT / "tests" / "data" / "released-examples" / "cli.md", "sh")
    if set(released) <= set(examples(ROOT / "docs" / "cli.md", "sh")):
        pytest.skip("Today's docs have the same commands.")
    monkeypatch.chdir(tmp_path)
    for file, content, line in re.findall(
        r"(?s)cat > (\S+) <<'END'\n(.*?)END\n|([^\n]+)\n", "".join(released)
    ):
        if file:
            Path(file).write_text(content)
        else:
            corrbm(*shlex.split(line)[1:], "--encoder", tiny_encoder)


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG, STUDIES], ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(file))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in read(PAGES[0])] == []


def test_the_site_lists_every_page():
    nav = str(tomllib.loads(read(ROOT / "zensical.toml"))["project"]["nav"])
    assert [page.name for page in PAGES[1:] if repr(page.name) not in nav] == []


def test_the_code_and_the_notebooks_name_pages_that_exist():
    for file in [
        *ROOT.glob("pyro_corrbm/**/*.py"),
        *ROOT.glob("analysis/*.py"),
        *ROOT.glob("notebooks/*.ipynb"),
    ]:
        for page in re.findall(r"(?:docs|analysis)/[\w-]+\.md", read(file)):
            assert (ROOT / page).exists(), f"{file.name} names {page}"


def test_the_manual_has_at_most_20000_words_outside_the_reference():
    assert sum(len(read(page).split()) for page in [*PAGES, CHANGELOG] if page.name != "api.md") <= 20_000


def test_each_table_stands_once_outside_the_readme():
    names = re.findall(r"<!-- table: (\S+) -->", "".join(map(read, [*PAGES[1:], STUDIES])))
    assert [name for name in names if names.count(name) > 1] == []


def test_the_changelog_and_the_citation_have_this_version():
    assert f"\n## {pyro_corrbm.__version__}\n" in read(CHANGELOG)
    assert f"\nversion: {pyro_corrbm.__version__}\n" in read(ROOT / "CITATION.cff")


def test_the_reference_has_every_public_name():
    listed = re.findall(r"(?m)^::: pyro_corrbm\.(\w+)", read(ROOT / "docs" / "api.md"))
    assert sorted(listed) == sorted(pyro_corrbm.__all__)


def test_the_docstrings_examples_give_what_they_say(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {name: getattr(pyro_corrbm, name) for name in pyro_corrbm.__all__}
    rows = corpus.few_shot(2)
    known = names | {
        "test": corpus.test,
        "clf": pyro_corrbm.BeliefClassifier().fit(rows["text"], rows["label"]),
    }
    owners = [
        *names.values(),
        *(member for owner in names.values() for _, member in inspect.getmembers(owner)),
    ]
    docstrings = {
        inspect.getdoc(owner) or ""
        for owner in owners
        if str(getattr(owner, "__module__", "")).startswith("pyro_corrbm")
    }
    runner = doctest.DocTestRunner()
    for docstring in sorted(docstrings):
        runner.run(doctest.DocTestParser().get_doctest(docstring, dict(known), docstring[:40], None, 0))
    assert runner.tries > 20 and runner.failures == 0
