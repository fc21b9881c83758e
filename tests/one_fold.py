"""Imported by modules whose subject is not validation, so that their fits take a third of the time."""

import pytest

from pyro_corrbm._training import plan as _fitting


@pytest.fixture(scope="module", autouse=True)
def one_fold():
    folds = _fitting.held_out_folds
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_fitting, "held_out_folds", lambda *args: folds(*args)[:1])
        yield
