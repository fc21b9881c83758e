"""The ``corrbm`` command.

Each command imports torch and pandas inside its function, so that ``--help`` does not wait for them.
"""

import atexit
import gc
from collections.abc import Sequence

import typer

from . import demo, evaluate, fit, label, labelling, predict, shares
from .console import plain_messages
from .options import with_option_groups

app = typer.Typer(
    help="Text classification that says how sure it is.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    demo.demo,
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    label.label,
    labelling.suggest,
    labelling.check,
    shares.shares,
    fit.export,
):
    app.command()(plain_messages()(with_option_groups(command)))


def main(arguments: Sequence[str] | None = None) -> None:
    # The libraries' imports make a million objects, and searching those for garbage takes about a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(arguments, prog_name="corrbm")
