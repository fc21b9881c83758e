"""What a command tells its user: notes, warnings and failures, one plain line each on standard error."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn


class _Stopped(BaseException):
    """Not a KeyboardInterrupt, which fine-tuning would survive and then save over the old model."""


def note(message: object) -> None:
    from tqdm import tqdm

    tqdm.write(" ".join(str(message).splitlines()), file=sys.stderr)  # above any progress bar


@contextmanager
def plain_messages() -> Iterator[None]:
    """Run a command with no traceback and no source paths, and give each warning once."""
    given: set[str] = set()

    def show_warning(message: Warning | str, *details: object, **more: object) -> None:
        if str(message) not in given:
            given.add(str(message))
            note(f"warning: {message}")

    try:
        with warnings.catch_warnings(), _signals_as_exceptions():
            warnings.showwarning = show_warning
            yield
    except _Stopped as stop:
        note("error: Interrupted.")
        sys.exit(128 + stop.args[0])
    except BrokenPipeError:
        note("error: Standard output was closed before the last result.")
        raise  # Typer then exits, and keeps Python from flushing to the pipe again.
    except Exception as error:
        if os.environ.get("CORRBM_TRACEBACK"):
            raise
        if isinstance(error, ValueError | OSError):
            note(f"error: {error}")
        else:
            note(f"error: {type(error).__name__}: {error} (set CORRBM_TRACEBACK=1 to see where)")
        sys.exit(1)


def until_stopped() -> suppress:
    """For work whose normal end is Ctrl-C."""
    return suppress(_Stopped)


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    """By default SIGTERM ends Python on the spot, which would leave temporary files behind."""

    def stop(number: int, frame: object) -> NoReturn:
        raise _Stopped(number)

    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):
            handlers.callback(signal.signal, number, signal.signal(number, stop))
        yield


@contextmanager
def naming_truncated(index: Any, where: str = "") -> Iterator[None]:
    """Name truncated texts by their rows in the user's file, in place of their positions."""
    rows: list[object] = []
    with collecting_truncated(index, rows):
        yield
    warn_of_truncated(rows, len(index), where)


@contextmanager
def collecting_truncated(index: Any, rows: list[object]) -> Iterator[None]:
    from .._utils.messages import TruncationWarning

    def collect(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, TruncationWarning):
            rows.extend(index[message.rows])
        else:
            show(message, *details, **more)

    with warnings.catch_warnings(action="always", category=TruncationWarning):
        show, warnings.showwarning = warnings.showwarning, collect
        yield


def warn_of_truncated(rows: list[object], texts: int, where: str = "") -> None:
    from .._tables.columns import name_rows

    if distinct := dict.fromkeys(rows):
        problem = f"{len(distinct)} of {texts} texts were truncated to the encoder's limit."
        warnings.warn(f"{problem} See {name_rows(distinct)}{where}.", stacklevel=2)
