"""Checks of single options."""

import math
from collections.abc import Iterable
from numbers import Integral, Real

#: The limit for whatever holds a number for each pair of classes, or for each text and class.
MOST_PAIRED_CLASSES = 2000


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def require_positive(name: str, value: object, *, auto: bool = False) -> None:
    if auto and is_auto(value):
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        alternative = " or 'auto'" if auto else ""
        raise ValueError(f"{name} must be a positive number{alternative}; got {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def require_level(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1; got {value!r}.")


def column_names(option: str, value: object) -> tuple[str, ...]:
    names = () if value is None else [value] if isinstance(value, str) else value
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a column's name or a list of names; got {value!r:.80}.")
    return tuple(map(str, names))


def require_few_classes(count: int, what: str) -> None:
    if count > MOST_PAIRED_CLASSES:
        raise ValueError(
            f"There are {count:,} classes, but the limit with {what} is {MOST_PAIRED_CLASSES:,}, beyond "
            "which its tables would take too much memory."
        )
