"""Whether a search has found enough of what it seeks, by the texts that were drawn at random alone."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._project_file import ProjectFile

#: The recall and the confidence that the page aims at.
TARGET = 0.95


class Reading(NamedTuple):
    """The different texts that have been read, in order."""

    found: np.ndarray  # bool [text]
    drawn: np.ndarray  # bool [text]: whether it was an even draw from all that were then unread
    pile: int
    earlier: int = 0  # the texts up to the last that was imported, or read before texts were added

    @classmethod
    def of(cls, file: ProjectFile) -> Reading:
        """A text is a find if any rater says so. A skipped one is none, until it has a label."""
        finds = [own.row for own in file.standing.values() if file.settings["find"] in own.classes]
        rows = file.first_copies[[own.row for own in file.live.values()]]
        first = np.sort(np.unique(rows, return_index=True)[1])
        rows, times = rows[first], np.array(list(file.live), int)[first]
        # Draws go by digest. Those past a gap may have been picked out from a batch.
        drawn, digests = np.isin(rows, list(file.drawn)) & np.isin(rows, file.front(rows)), file.digests[rows]
        # Draws say nothing of texts that came later, and for a while those get more than their share of them.
        is_earlier = times <= file.settings["decisions_before_last_texts"]
        if (drawn & is_earlier).any():
            drawn &= digests > digests[drawn & is_earlier].max()
        is_earlier |= np.isin(times, [own.id for own in file.live.values() if own.action == "import"])
        earlier = int(np.flatnonzero(is_earlier).max(initial=-1)) + 1
        return cls(np.isin(rows, file.first_copies[finds]), drawn, len(file.sample_order), earlier)

    def evidence(self, recall: float) -> float:
        """The log of the least likelihood ratio against any total of which the finds would fall short.

        Against a total R, the rival is the most finds that fall short of it. Under R that ratio is a
        martingale, whatever is read between the draws. So by Ville's inequality it ever reaches 1/α with
        a probability of at most α.
        """
        target, finds = Fraction(recall).limit_denominator(10_000), int(self.found.sum())
        totals = np.arange(int(finds / target) + 1, finds + self.pile - len(self.found) + 1)
        rivals = (totals * target.numerator - 1) // target.denominator
        before = (self.found.cumsum() - self.found)[self.drawn]
        unread, found = self.pile - np.flatnonzero(self.drawn), self.found[self.drawn]

        def log_likelihood(total: int) -> float:
            return float(np.log(np.where(found, total - before, unread - total + before)).sum())

        # Among totals that are as far from their rivals, the ratio grows with the total.
        least = np.unique(totals - rivals, return_index=True)[1]
        return min((log_likelihood(rivals[at]) - log_likelihood(totals[at]) for at in least), default=np.inf)

    def reaches(self, recall: float, confidence: float) -> bool:
        return bool(self.evidence(recall) >= -np.log1p(-confidence))

    @property
    def has_run_dry(self) -> bool:
        """Whether, were the target missed, random reading would probably find more than the last texts did.

        This decides only when the draws begin. It affects how much is read, and not whether a stop is safe.
        """
        from scipy.stats import hypergeom

        finds, unread = int(self.found.sum()), self.pile - len(self.found)
        missed = int(finds / TARGET) + 1 - finds
        # Each run of last texts that starts just after a find, and the finds within it.
        recent = self.found[self.earlier :]
        lengths = len(recent) - 1 - np.append(np.flatnonzero(recent)[::-1], -1)
        within = np.arange(len(lengths))
        chances = hypergeom.cdf(within, unread + lengths, missed + within, lengths)
        return unread < missed or bool((chances[lengths > 0] < 0.5).any())
