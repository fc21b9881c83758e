"""A template as one HTML file that needs no other file, no network and no script."""

from __future__ import annotations

import re
import warnings
from base64 import b64encode
from io import StringIO
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from .._utils.atomic import replacing
from .._version import __version__
from .wording import number

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_page(template: str, path: Path, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, image_address=_image_address)
    page = environment.get_template(template).render(version=__version__, **values)
    with replacing(path.expanduser()) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _image_address(figure: Figure) -> str:
    """SVG with its words left as text, since the browser has fonts for scripts that matplotlib lacks."""
    buffer = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=200)
    return "data:image/svg+xml;base64," + b64encode(_NOT_IN_XML.sub("", buffer.getvalue()).encode()).decode()
