"""The posterior of a batch's class shares."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from .._core.runs import medians
from .._data.labels import Taxonomy
from .._data.order import ratings_of
from .._data.taxonomy import Path
from .._utils.checks import require_count, require_level
from .._utils.messages import listing
from .roll_up import lineages

UNCHANGED = "each class's texts are like its labelled ones"
RANDOM_AUDIT = "the audited texts are a random sample"
# A Dirichlet never draws 0, so a bound within this many texts of none or all is put there.
_AS_GOOD_AS_NONE = 0.1


class Estimate(NamedTuple):
    shares: np.ndarray  # [group, class]
    draws: np.ndarray  # [draw, group, class]
    n_audited: np.ndarray  # [group]
    cautions: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class ClassShares:
    """How common each class is where a batch of texts came from. ``estimate_shares`` makes these.

    ``shares[group]`` is the estimate for one group. An estimate without groups can be passed as
    ``class_shares=``. With several labels a text, the shares are of texts, and need not sum to 1.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels, or after :meth:`roll_up` the taxonomy's nodes.
    groups : CategoricalIndex of shape (n_groups,) or None
        It is ordered if the groups are numbers, dates that start with the year, or ordered categories.
    n_texts, n_audited : ndarray of shape (n_groups,)
        How many texts each group has, and how many of them were audited. Without groups, there is one.
    cautions : list of str
        The warnings that the estimate gave, which belong wherever it is published.
    is_ordered : bool
        Whether the classes have an order.
    """

    classes: np.ndarray
    groups: pd.CategoricalIndex | None
    n_texts: np.ndarray
    n_audited: np.ndarray
    cautions: list[str]
    _shares: np.ndarray  # [group, class]
    _draws: np.ndarray  # [draw, group, class]
    _taxonomy: Taxonomy | None
    _are_exclusive: bool = True
    is_ordered: bool = False

    @property
    def draws(self) -> np.ndarray:
        """``[draw, class]``, or ``[draw, group, class]``. One draw has one error for all groups."""
        return self._draws[:, 0] if self.groups is None else self._draws

    @property
    def assumption(self) -> str:
        """What the intervals rest on, as a sentence."""
        if self.n_audited.all():
            return (
                f"These shares assume that {RANDOM_AUDIT}{'' if self.groups is None else ' of each group'}."
            )
        if self.n_audited.any():
            return f"These shares assume that {RANDOM_AUDIT}, and in groups with none, that {UNCHANGED}."
        return f"These shares assume that {UNCHANGED}, so that only the mix of classes has changed."

    def __getitem__(self, group: Any) -> ClassShares:
        at = [self._position(group)]
        counts = {"n_texts": self.n_texts[at], "n_audited": self.n_audited[at]}
        return replace(self, groups=None, _shares=self._shares[at], _draws=self._draws[:, at], **counts)  # type: ignore[arg-type]

    __iter__ = None  # or Python would count up from shares[0]

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
        """Each class's share, with an equal-tailed interval.

        For a rare class the draws have a long tail, and the share then lies below their mean.

        Parameters
        ----------
        level : float, default=0.9
            The probability of each interval.

        Returns
        -------
        DataFrame
            The ``group``, if there are any, and ``label``, ``share``, ``lower`` and ``upper``. Its
            ``attrs`` hold the ``level``, the ``assumption`` and the ``cautions``.
        """
        share, (lower, upper) = self._shares, _interval(self._shares, self._draws, level)
        edge = _AS_GOOD_AS_NONE / self.n_texts[:, None]
        lower, upper = np.where(lower < edge, 0, lower), np.where(upper > 1 - edge, 1, upper)
        cells = {"share": share.ravel(), "lower": lower.ravel(), "upper": upper.ravel()}
        frame = self._frame(level, label=np.tile(self.classes, len(share)), **cells)
        if self.groups is not None:
            frame.insert(0, "group", self.groups.categories.repeat(len(self.classes)))
        return frame

    def difference(self, first: Any, second: Any, level: float = 0.9) -> pd.DataFrame:
        """The change in each class's share from one group to another.

        Parameters
        ----------
        first, second : group
            The result is the second's share less the first's.
        level : float, default=0.9
            The probability of each interval.

        Returns
        -------
        DataFrame
            ``label``, ``difference``, ``lower`` and ``upper``.
        """
        before, after = self._position(first), self._position(second)
        difference = self._shares[after] - self._shares[before]
        lower, upper = _interval(difference, self._draws[:, after] - self._draws[:, before], level)
        return self._frame(level, label=self.classes, difference=difference, lower=lower, upper=upper)

    def rating(self, level: float = 0.9, *, change: tuple[Any, Any] | None = None) -> pd.DataFrame:
        """Each group's mean rating. Numbers score as their values, and names as 1, 2, 3 and so on.

        Parameters
        ----------
        level : float, default=0.9
            The probability of each interval.
        change : pair of groups, optional
            Give instead the second's mean less the first's, as the ``difference`` with its interval.

        Returns
        -------
        DataFrame
            The ``group``, if there are any, and ``mean``, ``lower``, ``upper`` and ``median``.
        """
        if not self._are_exclusive:
            raise ValueError("A rating needs one label a text.")
        ratings = ratings_of(self.classes, self.is_ordered)
        means, draws = self._shares @ ratings, self._draws @ ratings
        if change is not None:
            positions = [self._position(group) for group in change]
            lower, upper = _interval(
                difference := np.diff(means[positions]), np.diff(draws[:, positions]), level
            )
            return self._frame(level, difference=difference, lower=lower, upper=upper)
        lower, upper = _interval(means, draws, level)
        groups = {} if self.groups is None else {"group": self.groups.categories}
        return self._frame(
            level, **groups, mean=means, lower=lower, upper=upper, median=medians(self._shares, ratings)
        )

    def checks_needed(self, width: float, level: float = 0.9) -> pd.Series:
        """About how many more random texts must be audited, for every interval to be at most this wide.

        Parameters
        ----------
        width : float
            From the lower bound to the upper, so 0.1 is about 5 points either way.
        level : float, default=0.9
            The probability of each interval.

        Returns
        -------
        Series
            By group. It is infinite if auditing all of a group would not do, and NaN without an audit.
        """
        require_level("width", width)
        spread = norm.isf((1 - level) / 2)
        now = np.square(np.subtract(*_interval(self._shares, self._draws, level)) / (2 * spread))
        texts, audited = self.n_texts[:, None], np.where(self.n_audited, self.n_audited, np.nan)[:, None]
        # The variance falls with 1/n, to that of counting all the texts.
        least, wanted = self._shares * (1 - self._shares) / texts, (width / (2 * spread)) ** 2
        reach = (wanted - least) / (now - least).clip(min=1e-12) * (1 / audited - 1 / texts) + 1 / texts
        more = np.where(
            now <= wanted, 0, np.where(wanted < least, np.inf, 1 / reach.clip(min=1e-12) - audited)
        )
        groups = ["all texts"] if self.groups is None else self.groups.categories
        return pd.Series(np.ceil(more.max(1)) + 0 * audited[:, 0], groups, name="checks")

    def roll_up(self, depth: int = 1, *, taxonomy: Taxonomy | None = None) -> ClassShares:
        """The shares of the taxonomy's nodes at one depth. A class above that depth stands for itself.

        Parameters
        ----------
        depth : int, default=1
            The top nodes have depth 1.
        taxonomy : mapping or Series, optional
            In place of the classifier's own; the baselines have none.

        Returns
        -------
        ClassShares
            Nodes that have the same name are labelled with their whole paths.
        """
        require_count("depth", depth)
        if not self._are_exclusive:
            raise ValueError(
                "roll_up adds up the classes' shares, which would count a text with several labels more than "
                "once. Give each text its labels' parents as labels too, and fit again."
            )
        if (taxonomy := self._taxonomy if taxonomy is None else taxonomy) is None:
            raise ValueError("roll_up needs a taxonomy, and these shares have none. Pass taxonomy=.")
        nodes: dict[Path, list[int]] = {}
        for position, lineage in enumerate(lineages(self.classes, taxonomy)):
            nodes.setdefault(lineage[:depth], []).append(position)
        uses = Counter(path[-1] for path in nodes)
        labels = [" / ".join(map(str, path)) if uses[path[-1]] > 1 else path[-1] for path in nodes]
        shares, draws = (
            np.stack([values[..., under].sum(-1) for under in nodes.values()], -1)
            for values in (self._shares, self._draws)
        )
        return replace(
            self,
            classes=np.array(labels, dtype=object),
            _shares=shares,
            _draws=draws,
            _taxonomy=None,
            is_ordered=False,
        )

    def to_arviz(self) -> Any:
        """The draws as the variable ``shares``, with the assumption among the posterior's attributes.

        Returns
        -------
        InferenceData on ArviZ 0.23, or xarray.DataTree on 1.x
        """
        from .arviz import shares_to_arviz  # xarray is slow to import

        groups = None if self.groups is None else self.groups.categories
        return shares_to_arviz(self.draws, self.classes, groups, " ".join([self.assumption, *self.cautions]))

    def __repr__(self) -> str:
        table = self.to_frame().round(dict.fromkeys(["share", "lower", "upper"], 3))
        return "\n".join([repr(table), *self._notes()])

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(float_format="{:.1%}".format, index=False, max_rows=60)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'

    def _notes(self) -> list[str]:
        return [f"The intervals are at 90%. {self.assumption}", *self.cautions]

    def _frame(self, level: float, **columns: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(columns)
        frame.attrs.update(level=level, assumption=self.assumption, cautions=self.cautions)
        return frame

    def _position(self, group: Any) -> int:
        if self.groups is None:
            raise ValueError("These shares have no groups. Pass groups= to estimate_shares.")
        names = self.groups.categories
        if isinstance(group, str) and isinstance(names, pd.DatetimeIndex | pd.PeriodIndex):
            names = names.astype(str)  # pandas would take "2025" for that year's first day or month
        if (position := names.get_indexer([group])[0]) < 0:
            raise ValueError(f"No text is in a group {group!r}. The groups are {listing(self.groups)}.")
        return int(position)


def _interval(estimate: np.ndarray, draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    require_level("level", level)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0).astype(float)
    # A skewed posterior's estimate may lie past a quantile, and an interval should hold it.
    return np.minimum(lower, estimate), np.maximum(upper, estimate)
