import csv
import io
import json
import tracemalloc
from contextlib import nullcontext

import openpyxl
import pandas as pd
import pytest
from tables_support import read_chunks

from pyro_corrbm import read_table
from pyro_corrbm._tables import grid, reading
from pyro_corrbm._tables.columns import name_rows
from pyro_corrbm._tables.source import Source
from pyro_corrbm._utils.layout import Layout

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = [
    ["Café, crème; “brûlée” €5", "NA"],
    ['She said "no"\nand left', "None"],
    ["a\ttab", "007"],
    ["null", "1.10"],
]


def delimited(rows, delimiter=",", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n", **dialect).writerows(rows)
    return buffer.getvalue()


def pairs(frame):
    return frame[["text", "label"]].to_numpy().tolist()


@pytest.fixture
def save(tmp_path):
    def save(content, name="file.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def workbook(formats=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            page = book.create_sheet(name)
            for row in rows:
                page.append(row)
        for cell, number_format in (formats or {}).items():
            page[cell].number_format = number_format
        book.save(tmp_path / "file.xlsx")
        return tmp_path / "file.xlsx"

    return workbook


TABLE = [["text", "label"], *ROWS]
CLEAN = delimited(TABLE)
FORMS = {
    "clean": CLEAN,
    "semicolons": delimited(TABLE, ";"),
    "tabs": delimited(TABLE, "\t"),
    "all quoted": delimited(TABLE, quoting=csv.QUOTE_ALL),
    "byte-order mark": delimited(TABLE, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "UTF-16": delimited(TABLE, "\t").encode("utf-16"),
    "UTF-16 big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "empty rows": delimited([[], TABLE[0], ["", ""], *ROWS[:2], [], ["  "], *ROWS[2:], [], []]),
    "title": "Tickets, May; final\n\n" + CLEAN,
    "padded title": delimited([["Tickets", ""], ["Exported by", "Anna"], *TABLE], ";"),
    "sep line": "sep=;\n" + delimited(TABLE, ";"),
    "spaces": delimited([[" TEXT ", " Label\u00a0"], *([text, f" {label} "] for text, label in ROWS)]),
    "space after the comma": delimited(TABLE, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "trailing separators": delimited([[*row, "", ""] for row in TABLE]),
    "columns swapped": delimited([row[::-1] for row in TABLE]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_csv_reads_like_the_clean_one(save, form):
    path = save(FORMS[form])
    frame = read_table(path)
    assert pairs(frame) == ROWS
    assert sorted(frame.columns) == ["label", "text"]
    assert [text for chunk in read_chunks(path, rows=3) for text in chunk.texts] == [row[0] for row in ROWS]


@pytest.mark.parametrize(
    ("name", "write", "first_row"),
    [
        ("FILE.TSV", lambda frame, path: frame.to_csv(path, sep="\t", index=False), 2),
        ("file.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True), 1),
        ("file.parquet", lambda frame, path: frame.astype({"Label": "category"}).to_parquet(path), 1),
        ("file.xlsx", lambda frame, path: frame.to_excel(path, index=False), 2),
    ],
)
def test_every_format_gives_the_same_table(tmp_path, name, write, first_row):
    write(pd.DataFrame(ROWS, columns=[" Text", "Label"]).assign(id=[5, 6, 7, 8]), tmp_path / name)
    frame = read_table(str(tmp_path / name))
    assert pairs(frame) == ROWS
    assert frame["id"].astype(int).tolist() == [5, 6, 7, 8]
    assert frame.index.tolist() == list(range(first_row, first_row + 4))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "é",
        "Größe",
        "£5",
        "€5 – “x”",
        "20°",
        "½ × §§§",
        "…",
        "it’s",
        "a\u00a0b",
        "Spaß… ü",
        "un café\u00a0» É” à",
    ],
)
@pytest.mark.parametrize("rows_before", [0, 700])
def test_an_accent_is_read_in_a_short_file_and_late_in_a_long_one(save, encoding, text, rows_before):
    path = save("text,label\n" + f"{'x' * 100},a\n" * rows_before + f"{text},b\n", encoding=encoding)
    with pytest.warns(UserWarning, match="1252 is assumed") if encoding == "cp1252" else nullcontext():
        assert read_table(path)["text"].iloc[-1] == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_huge_field_of_wide_characters_is_read_whole(save, encoding, shift):
    text = "x" * shift + "😊" * 140_000
    assert pairs(read_table(save(f"text,label\n{text},a\n", encoding=encoding))) == [[text, "a"]]


def test_the_index_holds_the_rows_that_a_spreadsheet_shows(save):
    assert read_table(save('Title\n\ntext,label\n"two\nlines",a\n\nlast,b\n')).index.tolist() == [4, 6]


def test_columns_can_be_named_and_others_are_kept(save):
    frame = read_table(save("id,Body,text,Topic\n007,hello,other,a\n"), text="body", label="TOPIC")
    assert frame.to_dict("records") == [
        {"id": "007", "text": "hello", "text_original": "other", "label": "a"}
    ]


def test_an_unlabelled_file_keeps_a_row_without_text(save):
    assert read_table(save("id,text\n1,hello\n,\n2,\n"), label=None)["text"].to_dict() == {2: "hello", 4: ""}


def test_a_header_alone_is_an_empty_table(save):
    assert pairs(read_table(save("text,label\n"))) == []
    [chunk] = read_chunks(save("id,Text\n"))
    assert (list(chunk.frame.columns), chunk.texts) == (["id", "Text"], [])


def test_json_numbers_stay_as_typed_and_keys_may_come_late(save):
    lines = '{"text": 1.50, "label": 1.10}\n\n{"label": 1.1, "text": "b", "x": 0.5}\n'
    lines += '{"text": "\\ud83d", "label": 7}'
    frame = read_table(save(lines, "file.jsonl"))
    assert pairs(frame) == [["1.50", "1.10"], ["b", "1.1"], ["?", "7"]]
    assert frame["x"].dropna().to_dict() == {3: 0.5}


def test_excel_numbers_read_as_shown_but_are_never_rounded(workbook):
    rows = [["text", "label"], ["a", 7], ["b", 1.1], ["c", 1.125], ["d_x000D_", 3.0]]
    frame = read_table(workbook(data=rows, formats={"B2": "000", "B3": "0.00", "B4": "0.00"}))
    assert pairs(frame) == [["a", "007"], ["b", "1.10"], ["c", "1.125"], ["d\r", "3"]]


def test_excel_title_empty_rows_and_a_note_beside_the_table(workbook):
    rows = [["Tickets"], [], [None, "Text", "Label"], [None, "a", "x"], [], [None, "b", "y", "check this"]]
    frame = read_table(workbook(notes=[["Read me"]], data=rows))
    assert pairs(frame) == [["a", "x"], ["b", "y"]]
    assert (frame.index.tolist(), frame.iloc[1, -1]) == ([4, 6], "check this")


def test_choosing_among_sheets(workbook):
    path = workbook(train=[TABLE[0], ["a", "x"]], test=[TABLE[0], ["b", "y"]])
    assert pairs(read_table(path, sheet="test")) == [["b", "y"]]
    with pytest.warns(UserWarning, match="reading sheet 'train'"):
        assert pairs(read_table(path)) == [["a", "x"]]
    with pytest.raises(ValueError, match=r"no sheet named 'dev'.*'train', 'test'"):
        read_table(path, sheet="dev")
    with pytest.raises(ValueError, match="Columns found: 'text', 'label'"):
        read_table(path, text="body")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "f.csv",
            "Title\nbody;topic\na, b;x\nc;y\n",
            "no column named 'text'. Columns found: 'body', 'topic'",
        ),
        ("f.csv", "text,topic\na,x\n", "no column named 'label'. Columns found: 'text', 'topic'"),
        ("f.csv", "", "Columns found: none"),
        ("f.csv", "text,Text,label\na,b,x\n", "2 columns named 'text'"),
        ("f.csv", 'text,label\na,x\n"open,y\nb,z\n', "row 3: a field opens a quote"),
        ("f.csv", 'text,label\n"open,y\n"b",z\n', "row 2: a field opens a quote"),
        ("f.csv", "text,label\na,x\nb, c,y\n", "row 3: 3 fields, but the header has 2"),
        ("f.csv", "text,label\na,\n ,y\nb\n", "no text in row 3, and no label in rows 2, 4"),
        ("f.jsonl", '{"text": "a", "label": null}\n{"text": "b"}', "no label in rows 1, 2"),
        ("f.jsonl", '{"text": "a", "label": "x"}\n{"text": ', "row 2: not one JSON object"),
        ("f.jsonl", '[{"text": "a", "label": "x"}]', "row 1: each line must hold one JSON object"),
        ("f.jsonl", '{"text": "a", "text": "b", "label": "x"}', "row 1: the key 'text' is repeated"),
        ("f.jsonl", '{"text": "a", "label": ["x", ["y"]]}', "row 1: 'label' must hold one value"),
        ("f.xlsx", CLEAN, "not an xlsx workbook"),
        ("f.parquet", CLEAN, "not a Parquet file"),
        ("f.xls", CLEAN, "Save it as .csv"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_broken_file_is_refused_with_its_cause(save, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(save(content, name))


def test_wrong_arguments_are_refused(save, tmp_path):
    with pytest.raises(FileNotFoundError, match="no file at"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="has no sheets"):
        read_table(save(CLEAN), sheet="data")
    with pytest.raises(ValueError, match="cannot both"):
        read_table(save(CLEAN), label="Text")
    with pytest.raises(ValueError, match="no encoding 'klingon'"):
        read_table(save(CLEAN), encoding="klingon")


def test_labels_differing_in_case_are_reported_and_kept(save):
    with pytest.warns(UserWarning, match=r"letter case.*'Spam' \(rows 2, 5\) and 'spam' \(row 4\)\.$"):
        frame = read_table(save("text,label\na,Spam\nb,ham\nc,spam\nd,Spam\n"))
    assert frame["label"].tolist() == ["Spam", "ham", "spam", "Spam"]


def test_conflicting_repeats_are_reported_and_kept(save):
    with pytest.warns(UserWarning, match=r"conflicting.*: 'x' \(row 2\) and 'y' \(row 5\)\.$"):
        frame = read_table(save("text,label\na,x\nb,x\nb,x\na ,y\n"))
    assert len(frame) == 4


def test_long_lists_of_rows_are_cut():
    assert name_rows(range(2, 9), limit=2) == "rows 2, 3 and 5 more"


def test_chunks_keep_the_users_rows_and_columns(save):
    chunks = read_chunks(save("ID, Text ,n,n\n007, a ,NA,\n008, ,1,2\n009,c,,\n"), rows=2)
    assert [chunk.texts for chunk in chunks] == [[" a ", ""], ["c"]]
    assert list(chunks[1].frame.columns) == ["ID", " Text ", "n", "n"]
    assert chunks[0].frame.to_numpy().tolist() == [["007", " a ", "NA", ""], ["008", " ", "1", "2"]]


def test_an_empty_text_keeps_its_row_in_a_file_of_one_column(save, workbook, tmp_path):
    texts = ["Hello, you; there", "", "last"]
    pd.DataFrame({"text": [texts[0], None, texts[2]]}).to_parquet(tmp_path / "file.parquet")
    for path in [
        save("text\nHello, you; there\n\nlast\n\n\n"),
        save("\n\n".join(json.dumps({"text": text or None}) for text in texts), "file.jsonl"),
        workbook(data=[["text"], [texts[0]], [], [texts[2]], [None]]),
        tmp_path / "file.parquet",
    ]:
        assert read_chunks(path)[0].texts == texts
    assert read_chunks(save('text\na\n""\n'))[0].texts == ["a", ""]


def test_a_value_is_not_mistaken_for_the_header(save):
    with pytest.raises(ValueError, match="Columns found: 'message', 'kind'"):
        read_chunks(save("message,kind\nlook,image\nhello,text\nbye,text\n"))


@pytest.mark.parametrize(
    ("name", "header", "line"), [("f.csv", "id,text\n", "1,{}\n"), ("f.jsonl", "", '{{"text": "{}"}}\n')]
)
def test_streaming_holds_a_small_part_of_the_file(save, name, header, line, monkeypatch):
    path = save(header + line.format("word " * 400 + "é") * 5000, name)
    monkeypatch.setattr(grid, "CHUNK_ROWS", 100)
    tracemalloc.start()
    rows = sum(len(texts) for _, texts in reading.read_chunks(Source(path), Layout(["text"], [])))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 5000
    assert peak < path.stat().st_size / 3
