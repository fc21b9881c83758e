"""Which rows come next: the model's latest choice, with the random sample woven in."""

from collections.abc import Collection, Sequence

import numpy as np

from .._project_file import ProjectFile
from .recall import Reading

#: The texts among which a choice is made, since one among more would be slow.
CANDIDATES = 6000
_ONE_IN = 4  # as in label_next, whose sample a fit knows again


def next_rows(file: ProjectFile, chosen: Sequence[int], count: int, held: Collection[int] = ()) -> list[int]:
    """The random ones join ``file.drawn``. Other raters are looking at the rows that are ``held``."""
    with file.transaction(write=True):
        decided = [row for row, _ in file.standing]
        is_open = np.ones(len(file.digests), bool)
        is_open[file.first_copies[[*decided, *held]]] = False
        sample = file.sample_order[is_open[file.sample_order]]
        slots = np.arange(min(count, len(sample)))
        if file.settings["find"] is None:
            is_random = (len(decided) + len(held) + 1 + slots) % _ONE_IN == 0
        else:
            is_random = np.full(len(slots), not follows_the_model(file))
        # The sample is drawn first, so that the choice has no say in it.
        is_open[sample[: is_random.sum()]] = False
        picks = [row for row in chosen if is_open[row] and row not in file.drawn][: np.sum(~is_random)]
        is_random |= (~is_random).cumsum() > len(picks)
        rows = np.empty(len(slots), int)
        rows[~is_random], rows[is_random] = picks, sample[~np.isin(sample, picks)][: is_random.sum()]
        file.draw(rows[is_random].tolist())
        if len(rows) == count:
            return rows.tolist()
        # Copies of the texts come last, so that every row can have a label.
        return [*rows.tolist(), *np.setdiff1d(np.arange(len(is_open)), [*rows, *decided, *held]).tolist()][
            :count
        ]


def follows_the_model(file: ProjectFile) -> bool:
    with file.transaction():
        if file.settings["find"] is None:
            return len(file.classes) > 1
        return search_is_led(file, Reading.of(file))


def search_is_led(file: ProjectFile, reading: Reading) -> bool:
    """A search needs a find or a description to go by, and ends with the draws that its test needs."""
    description = file.classes[file.settings["find"]].description
    return bool(reading.found.any() or description) and not reading.has_run_dry
