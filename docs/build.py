"""python docs/build.py [serve]: build the manual in site/ with Zensical, or serve it.

The pages are written to read well in the repository, so they link to files outside docs/. Zensical sees only
one folder and has no hooks, so this script first gathers them all in build/docs/.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "build" / "docs"
OUTSIDE = {"CHANGELOG.md": "changelog.md", "analysis/README.md": "studies.md"}


class PlainNames(griffe.Extension):
    """Docstrings mark names with Sphinx's roles, which Markdown does not know."""

    def on_instance(self, *, obj: griffe.Object, **context: object) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r":(class|meth|func|attr|mod):(?=`)", "", obj.docstring.value)


def for_site(markdown: str) -> str:
    """With links within one folder, and without the marks between which the studies write their tables."""
    for path, page in OUTSIDE.items():
        markdown = markdown.replace(f"](../{path}", f"]({page}")
    return re.sub(
        r"(?m)^<!-- (table: .*|end) -->$|(?<=\]\()(\.\./(?=notebooks/)|(\.\./)?docs/)", "", markdown
    )


def gather() -> None:
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    shutil.copytree(ROOT / "notebooks", PAGES / "notebooks", ignore=shutil.ignore_patterns(".*"))
    for path, page in OUTSIDE.items():
        shutil.copy(ROOT / path, PAGES / page)
    for file in PAGES.glob("*.md"):
        file.write_text(for_site(file.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    gather()
    arguments = sys.argv[1:] or ["build", "--clean", "--strict"]
    sys.exit(subprocess.call([sys.executable, "-m", "zensical", *arguments], cwd=ROOT))
