"""Two stray quotes, such as an opening one and a mark for inches, join the rows between into one text."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from .._utils.messages import warn
from ._cells import name_rows
from ._source import Source

HOW_TO_QUOTE = 'Put double quotes around the whole text, and write a quote inside it twice ("").'


@dataclass
class StrayQuotes:
    """It judges each record of several lines by how much those look like rows."""

    source: Source
    delimiter: str
    spaced: bool
    width: int
    doubtful: list[int] = field(default_factory=list)

    def check(self, number: int, lines: list[str]) -> None:
        if self.width == 1:
            whole = self.source.suffix == ".txt" or re.search(r'\d"$', lines[-1])
            if whole or (
                all(re.match(r'"?[A-Z].*[^,\n]$', line) for line in lines) and not self._quotes_well
            ):
                self.doubtful.append(number)
            return
        first = lines[0].rstrip("\n").removesuffix(",")  # a letter's first line ends so
        counts = [self._separators(line) for line in [first, *lines[1:]] if line.strip()]
        fit = [count == self.width - 1 or (self.delimiter == "\t" and count > 0) for count in counts]
        if any('""' in line for line in lines):  # its writer knew the rules
            return
        plain = all(fit) and (len(fit) > 2 or self.delimiter == "\t")
        if plain and not self._quotes_well:
            raise ValueError(
                f"{self.source.path}, row {number}: a quote opens here and joins {len(lines)} lines into one "
                f"text, though each looks like a row. {HOW_TO_QUOTE} If they are one text, "
                "put double quotes around another field too."
            )
        if plain or (fit[0] and fit[-1] and not self._quotes_well):
            self.doubtful.append(number)

    def report(self) -> None:
        if self.doubtful:
            warn(
                f"{self.source.path}: a quote that opens in {name_rows(self.doubtful)} joins several lines "
                f"into one text, though they look like rows. If it is a stray one, mend it. {HOW_TO_QUOTE}"
            )

    def _separators(self, line: str) -> int:
        """In a sentence, a space follows a comma, or it stands within a number."""
        if self.spaced or self.delimiter == "\t":
            return line.count(self.delimiter)
        return len(re.findall(rf"{self.delimiter}(?! )", re.sub(r"[ $£€]\d{1,3}(,\d{3})+\b", "", line)))

    @cached_property
    def _quotes_well(self) -> bool:
        """Whether some field is quoted within one line, which shows that the writer knew the rules."""
        quoted = re.compile(rf'(^|{self.delimiter} ?)"(?:[^"]|"")*+"({self.delimiter}|$)')
        return any(map(quoted.search, self.source.lines()))
