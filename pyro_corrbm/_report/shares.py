"""The report of ``corrbm shares``."""

from __future__ import annotations

from pathlib import Path

from .. import plots
from .._posterior.class_shares import ClassShares
from .rendering import write_page

_MOST_GROUPS = 200  # with a table each; the file of --out has all


def write_shares_report(
    shares: ClassShares,
    level: float,
    path: Path,
    title: str,
    weighted: bool,
    compared: tuple[str, str] | None,
) -> None:
    groups = [] if shares.groups is None else shares.groups.tolist()
    in_sequence = shares.groups is not None and shares.groups.ordered
    parts = {group: shares[group] for group in groups[:_MOST_GROUPS]} or {None: shares}
    if compared is None and (len(groups) == 2 or (in_sequence and len(groups) > 2)):
        compared = groups[0], groups[-1]
    changes = None if compared is None else shares.difference(*compared, level)
    write_page(
        "shares.html",
        path,
        title=title,
        level=f"{100 * level:g}%",
        shares=shares,
        weighted=weighted,
        n_groups=len(groups),
        figure=plots.shares(shares, level) if in_sequence or len(groups) <= _MOST_GROUPS else None,
        tables=[
            (group, part, part.to_frame(level).sort_values("share", ascending=False).to_dict("records"))
            for group, part in parts.items()
        ],
        compared=compared,
        changes=None
        if changes is None
        else changes.sort_values("difference", key=abs)[::-1].to_dict("records"),
    )
