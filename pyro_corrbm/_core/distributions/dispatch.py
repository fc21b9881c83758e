"""Recognising the distributions that have shortcuts."""

from __future__ import annotations

from typing import Any, TypeGuard, TypeVar

from torch.distributions import Distribution

Family = TypeVar("Family", bound=Distribution)


def draws_like(distribution: Any, family: type[Family]) -> TypeGuard[Family]:
    """Whether it is of that family, and no subclass that draws in a way of its own."""
    return isinstance(distribution, family) and type(distribution).rsample is family.rsample
