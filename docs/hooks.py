"""For MkDocs: the pages are written to read well in the repository too."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

_ROOT = Path(__file__).parents[1]


def on_files(files: Any, config: Any) -> Any:
    """The notebooks can be downloaded from the site."""
    for path in sorted(_ROOT.glob("notebooks/*.ipynb")):
        files.append(File.generated(config, f"notebooks/{path.name}", abs_src_path=str(path)))
    files.append(File.generated(config, "changelog.md", abs_src_path=str(_ROOT / "CHANGELOG.md")))
    return files


def on_page_markdown(markdown: str, **context: Any) -> str:
    """Without the marks between which the studies write their tables."""
    return re.sub(r"(?m)^<!-- (table: .*|end) -->$|(?<=\]\()(\.\./(?=notebooks/)|docs/)", "", markdown)


def on_page_content(html: str, **context: Any) -> str:
    """Docstrings mark names with Sphinx's roles, which Markdown does not know."""
    return re.sub(r":(class|meth|func|attr):(?=<code>)", "", html)
