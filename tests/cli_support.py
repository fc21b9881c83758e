"""Running ``corrbm`` in this process, since a new one would spend seconds importing torch."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pandas as pd
import pytest

from pyro_corrbm._cli import main

SUBJECTS = ["arms_control", "genetics", "nuclear_fuels", "reactor_engineering"]


class Outcome(NamedTuple):
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), keep_default_na=False, na_values=[""])


def corrbm(*arguments, status=0):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([*map(str, arguments), "--quiet"])
    assert stop.value.code == status, err.getvalue()
    return Outcome(out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The one line with which the command fails."""
    outcome = corrbm(*arguments, status=1)
    [line] = [line for line in outcome.err.splitlines() if not line.startswith("warning: ")]
    assert line.startswith("error: ") and not outcome.out
    return line


def subjects(rows):
    return rows[rows["label"].isin(SUBJECTS)].reset_index(drop=True)


def saved(rows, path):
    rows.to_csv(path, index=False)
    return path
