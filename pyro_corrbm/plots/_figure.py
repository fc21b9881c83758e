"""What all the figures share."""

from io import BytesIO

from matplotlib.figure import Figure

MODEL, REFERENCE, ALERT = "#0072b2", "#999999", "#d55e00"


class _SelfDisplayingFigure(Figure):
    def _repr_png_(self) -> bytes:
        # Jupyter learns to show a plain Figure only once pyplot has made one.
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """A figure that pyplot does not track, so that it shows once in Jupyter and needs no closing."""
    return _SelfDisplayingFigure(figsize=(width, height), layout="constrained")


def readable(label: object, most: int = 32) -> str:
    """The user's words on one short line, and not parsed as mathematics."""
    words = " ".join(str(label).split())
    if len(words) > most:  # long labels often differ only at the end
        words = f"{words[: most // 2]}…{words[-((most - 1) // 2) :]}"
    return words.replace("$", r"\$")
