import pytest

from pyro_corrbm import read_table

RIS = """Provider: A database

TY  - JOUR
TI\xa0 – Nudges in café queues
AU  - First author
AU  - Second author
AB  - One paragraph
that goes on.
AB  - Another.
PY  - 2019
ER  -

TY  - CONF
T1  - Only a title
AB  -
N2  - And a note.
ER  -
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_record_is_its_title_and_its_whole_abstract(encoding, newline, tmp_path):
    (file := tmp_path / "search.RIS").write_text(RIS, encoding, newline=newline)
    table = read_table(file, label=None)
    assert table["text"].tolist() == [
        "Nudges in café queues\n\nOne paragraph that goes on. Another.",
        "Only a title\n\nAnd a note.",
    ]
    assert table.loc[1, ["authors", "year"]].tolist() == ["First author; Second author", "2019"]


@pytest.mark.parametrize(
    "content", [RIS.removesuffix("ER  -\n"), RIS.replace("ER  -\n\n", ""), "text\nA table\n"]
)
def test_no_record_is_lost_silently(content, tmp_path):
    (file := tmp_path / "search.ris").write_text(content, "utf-8")
    with pytest.raises(ValueError, match="cut short or is not RIS"):
        read_table(file, label=None)
