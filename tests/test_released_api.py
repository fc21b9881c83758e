import json
from pathlib import Path

from public_surface import public_surface

RELEASED = json.loads((Path(__file__).parent / "data" / "released-api.json").read_text())


def breaks(old, new):
    """Whether a call that fitted the old parameters could fail or mean something else with the new."""
    positional = [parameter for parameter in old if "POSITIONAL" in parameter]
    added = [parameter for parameter in new if parameter not in old]
    return (
        new[: len(positional)] != positional
        or not set(old) <= set(new)
        or any(parameter.endswith("required") and "VAR_" not in parameter for parameter in added)
    )


def test_every_released_name_parameter_and_flag_is_still_there():
    surface = public_surface()
    assert [name for name in RELEASED if name not in surface] == []
    assert [name for name, old in RELEASED.items() if breaks(old, surface[name])] == []


def test_the_check_sees_a_break():
    x, y = "x POSITIONAL_OR_KEYWORD required", "y POSITIONAL_OR_KEYWORD 1"
    assert not breaks([x], [x, y])
    assert all(breaks([x, y], new) for new in ([x], [y, x], [x, y, "z KEYWORD_ONLY required"]))
