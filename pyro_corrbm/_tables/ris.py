"""RIS, in which reference managers and literature databases export a search."""

import re

from .grid import Table, table_of
from .header import HeaderFinder
from .source import Source

# Each column, and the fields in which databases put it.
_FIELDS = {
    "title": ("title", "primary_title", "short_title"),
    "abstract": ("abstract", "notes_abstract"),
    "authors": ("authors", "first_authors"),
    "year": ("year", "publication_year", "date"),
    "journal": ("journal_name", "secondary_title", "alternate_title3", "alternate_title1"),
    "keywords": ("keywords",),
    "doi": ("doi",),
    "url": ("urls",),
    "id": ("accession_number", "id"),
    "type": ("type_of_reference",),
}


def read(file: Source, _: HeaderFinder) -> Table:
    """A record's ``text`` is its title and its abstract."""
    import rispy

    # A word processor changes a tag's spaces and dash, and the parser would take it for the last field's.
    content = re.sub(
        r"(?m)^([A-Z][A-Z\d])[ \xa0]{2}[-–—][ \xa0]?", r"\1  - ", file.decoded("".join(file.lines()))
    )
    # As lists, since the parser would drop all but the first paragraph of an abstract.
    repeated = [*rispy.LIST_TYPE_TAGS, "AB", "N2"]
    try:
        records = rispy.loads(content, list_tags=repeated, skip_unknown_tags=False)
    except KeyError as error:
        raise ValueError(f"{file} has a line without a tag just after a record's TY line.") from error
    begun = len(re.findall(r"(?im)^\s*TY\s*-( |$)", content))
    if not records or len(records) != begun:
        raise ValueError(
            f"{file} is cut short or is not RIS: only {len(records):,} of its {begun:,} records are whole. "
            "Each must start with a line 'TY  - ' and end with a line 'ER  - '."
        )

    def cells(record: dict[str, str | list[str]]) -> list[str]:
        def field(key: str) -> str:
            own = record.get(key, "")
            return (
                own if isinstance(own, str) else (" " if "abstract" in key else "; ").join(filter(None, own))
            )

        title, abstract, *others = (next(filter(None, map(field, keys)), "") for keys in _FIELDS.values())
        return ["\n\n".join(filter(None, [title, abstract])), title, abstract, *others]

    return table_of(["text", *_FIELDS], enumerate(map(cells, records), start=1))
