"""A table of explanations, which a notebook shows as highlighted text."""

from __future__ import annotations

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from .._features.portable import folded
from .._features.terms import word_spans

_MARKING = {"text": str, "words": list, "effects": list}
# A longer text is shown as its start, and so many characters around each word's first place.
_WHOLE, _AROUND = 1500, 60
_LEFT = 'style="text-align: left; vertical-align: top"'


class Explanation(pd.DataFrame):
    """A DataFrame that falls back to the usual display once it no longer holds texts, words and effects."""

    @property
    def _constructor(self) -> type[Explanation]:
        return Explanation

    def _repr_html_(self) -> str | None:
        shown = self.head(pd.get_option("display.max_rows") or len(self))
        if not (self.columns.is_unique and len(shown) and all(map(_can_be_marked, shown.to_dict("records")))):
            return super()._repr_html_()
        lines = [_cells(line) for line in shown.to_dict("records")]
        head = "".join(f"<th {_LEFT}>{_literal(name)}</th>" for name in lines[0])
        body = ""
        for index, line in zip(shown.index, lines, strict=True):
            cells = "".join(f"<td {_LEFT}>{cell}</td>" for cell in line.values())
            body += f"<tr><th {_LEFT}>{_literal(index)}</th>{cells}</tr>"
        more = f"<p>The first {len(shown):,} of {len(self):,} rows.</p>" if len(shown) < len(self) else ""
        # The classes keep a notebook from typesetting what stands between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table class="dataframe">'
            f"<thead><tr><th></th>{head}</tr></thead><tbody>{body}</tbody></table>{more}</div>"
        )


def _can_be_marked(line: dict[Any, Any]) -> bool:
    typed = all(isinstance(line.get(name), kind) for name, kind in _MARKING.items())
    return typed and len(line["words"]) == len(line["effects"])


def _literal(value: object) -> str:
    if isinstance(value, list):
        return "<br>".join(map(_literal, value))
    if isinstance(value, float):
        return f"{value:.2f}"
    return f'<bdi style="white-space: nowrap">{escape(str(value))}</bdi>'  # so that lists stay in line


def _cells(line: dict[Any, Any]) -> dict[Any, str]:
    effects = dict(zip(line.pop("words"), line.pop("effects"), strict=True))
    text = f"<bdi>{_highlighted(line['text'], effects)}</bdi>"
    # A column's cell stands as name=value, which no word does.
    text += "".join(f"<br>{_marked(cell, own, effects)}" for cell, own in effects.items() if "=" in cell[1:])
    return {name: text if name == "text" else _literal(value) for name, value in line.items()}


def _marked(piece: str, effect: float, effects: dict[str, float]) -> str:
    colour = f"rgba(255, 170, 0, {0.15 + 0.55 * effect / max(effects.values()):.2f})"
    return f'<mark style="background: {colour}; color: inherit" title="{effect:+.2f}">{escape(piece)}</mark>'


def _highlighted(text: str, effects: dict[str, float]) -> str:
    effects = {folded(word): effect for word, effect in effects.items()}
    spans = {word: own for word, own in word_spans(text).items() if word in effects}
    # What each character is: left out (-2), plain (-1), or part of the word with that number.
    kinds = np.full(len(text), -2)
    kinds[: _WHOLE if len(text) <= _WHOLE else 2 * _AROUND] = -1
    for (start, end), *_ in spans.values():
        kinds[max(0, start - _AROUND) : end + _AROUND] = -1
    for number, own in enumerate(spans.values()):
        for start, end in own:
            if (kinds[start:end] == -1).any():
                kinds[start:end] = number
    starts, words, pieces = np.flatnonzero(np.diff(kinds, prepend=-3)).tolist(), list(spans), []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        piece = " … " if kinds[start] == -2 else escape(text[start:end])
        if kinds[start] >= 0:
            piece = _marked(text[start:end], effects[words[kinds[start]]], effects)
        pieces.append(piece)
    return "".join(pieces)
