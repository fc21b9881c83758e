"""Encodings, surveys, lists, numbers and other programs' files, and columns that are only carried through."""

import json
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables_support import read_chunks, write_chunks

from pyro_corrbm import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="in.csv"):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def labelled(labels, name="in.csv"):
    frame = pd.DataFrame({"text": [f"text {row}" for row in range(len(labels))], "label": labels})
    if name.endswith(".jsonl"):
        return saved(frame.to_json(orient="records", lines=True), name)
    {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}[name[3:]](name, index=False)
    return name


def copied(source, target):
    write_chunks((chunk.frame for chunk in read_chunks(source)), target)
    return target


def text_of(name):
    with open(name, encoding="utf-8") as file:
        return file.read()


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("in.csv", 'text,label\n"a\nb",Stäbe\n'.encode() + "c,Stäbe\n".encode("cp1252"), "row 3"),
        ("in.csv", "text,label\nGrüße,a\nGrü".encode()[:-1] + b",a\n", "row 3"),
        ("in.csv", b"text,label\n\xe4,a\n" + "карта,b\n".encode(), "row 2"),
        ("in.jsonl", '{"text": "€5"}\n'.encode() + b'{"text": "\xe4"}\n', "row 2"),
        ("in.json", '[{"text": "é"},\n'.encode() + b'{"text": "\xe4"}]', "line 2"),
    ],
)
def test_one_bad_byte_is_named_and_garbles_no_other_row(name, content, place):
    with pytest.raises(ValueError, match=f"{place} has bytes that are not utf-8.*--encoding"):
        read_table(saved(content, name))


def test_an_encoding_that_is_assumed_is_named_and_one_that_is_given_is_used():
    with pytest.warns(UserWarning, match="Windows-1252 is assumed.*--encoding"):
        assert (
            read_table(saved("text,label\n„Gruß“ für 5 €,a\n".encode("cp1252")))["text"][2]
            == "„Gruß“ für 5 €"
        )
    for written, given in ("cp1251", "cp1251"), ("shift_jis",) * 2, ("iso2022_jp",) * 2, ("utf-8", "cp1251"):
        assert (
            read_table(saved("text,label\nМоя карта,a\n".encode(written)), encoding=given)["text"][2]
            == "Моя карта"
        )
    with pytest.raises(ValueError, match="row 2 has bytes that are not cp1251"):
        read_table(saved(b"text,label\n\x98,a\n"), encoding="cp1251")


def test_a_given_encoding_does_not_garble_a_mixed_file_silently():
    path = saved("text,label\nx,Brennstäbe\n".encode() + "y,Brennstäbe\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="some lines look like UTF-8"):
        read_table(path, encoding="cp1252")


def test_a_total_of_numeric_labels_is_no_class():
    with pytest.raises(ValueError, match="row 5 holds the total"):
        read_table(saved(b"text,label\nx,1\ny,2\nz,2\nTotal,5\n"))
    assert len(read_table(saved(b"text,label\nx,1\ny,2\nz,2\nTotal,1\n"))) == 4


def test_a_folders_texts_take_the_encoding_too(tmp_path):
    (tmp_path / "mail/cards").mkdir(parents=True)
    saved("Моя карта".encode("cp1251"), "mail/cards/1.txt")
    assert read_table("mail", encoding="cp1251")["text"].tolist() == ["Моя карта"]
    with pytest.warns(UserWarning, match="mail is not UTF-8"):
        read_table("mail")


SURVEY = [
    ["Response ID", "What went wrong?", "Which topic?"],
    ['{"ImportId":"_recordId"}', '{"ImportId":"QID1_TEXT"}', '{"ImportId":"QID2"}'],
    ["R_0", "It came late.", "delivery"],
    ["R_1", "I paid twice.", "billing"],
]


@pytest.mark.parametrize(("name", "method"), [("in.csv", "to_csv"), ("in.xlsx", "to_excel")])
def test_a_surveys_further_header_rows_are_no_texts(name, method):
    frame = pd.DataFrame(SURVEY, columns=["ResponseId", "Q1", "Q2"])
    getattr(frame, method)(name, index=False)
    assert read_table(name, text="Q1", label="Q2")["label"].to_dict() == {4: "delivery", 5: "billing"}
    assert read_chunks(name, "Q1")[0].texts == ["It came late.", "I paid twice."]
    for second in SURVEY[0], ["", "Open-Ended Response", "Response"]:
        getattr(pd.DataFrame([second, *SURVEY[2:]], columns=frame.columns), method)(name, index=False)
        with pytest.warns(UserWarning, match="row 2 is taken for a second line of the header"):
            assert read_table(name, text="Q1", label="Q2")["label"].tolist() == ["delivery", "billing"]


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx", "in.jsonl", "in.parquet"])
@pytest.mark.parametrize("cell", ["fees#card", "Card, fees"])
def test_several_labels_in_a_cell_are_refused_unless_they_are_declared(name, cell):
    labelled(["fees", "card", cell], name)
    with pytest.raises(ValueError, match=r"several labels in one cell.*\(row [34]\).*--classes"):
        read_table(name)
    assert read_table(name, classes=[cell])["label"].iloc[2] == cell


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.parquet"])
def test_a_list_of_one_label_is_that_label_and_an_empty_list_is_none(name):
    found = read_table(labelled([["fees"], [], ["007"]], name), unlabelled=True)["label"]
    assert found.fillna("none").tolist() == ["fees", "none", "007"]
    with pytest.raises(ValueError, match=r"no label in row [23]"):
        read_table(name)


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx", "in.jsonl", "in.parquet"])
@pytest.mark.parametrize("cell", ['{"choices": ["x", "y"]}', "['x' 'y']"])
def test_a_longer_list_is_several_labels_unless_it_is_declared(name, cell):
    assert read_table(labelled(["fees", cell], name))["label"].tolist() == [["fees"], ["x", "y"]]
    assert read_table(name, classes=[cell])["label"].tolist() == ["fees", cell]


def test_a_named_column_of_labels_is_never_silently_absent():
    saved("text,category\na,x\n")
    with pytest.raises(ValueError, match=r"no column named 'categroy'\. Columns found: 'text', 'category'"):
        read_table("in.csv", label="categroy", unlabelled=True)
    with pytest.warns(UserWarning, match="no column named 'verdict', so no row has a label"):
        assert read_table("in.csv", label="verdict", unlabelled=True)["label"].isna().all()
    assert read_table("in.csv", unlabelled=True)["label"].isna().all()


def weights(cells, mark):
    lines = [f'text {row}{mark}"{cell}"' for row, cell in enumerate(cells.split("|"))]
    return read_table(saved("\n".join([f"text{mark}w", *lines])), label=None, numbers=["w"])["w"].tolist()


@pytest.mark.parametrize(
    ("cells", "mark", "expected"),
    [
        ("1.250|980,5|12.400", ";", [1250, 980.5, 12400]),
        ("1,250|980.5|1,000,000", ",", [1250, 980.5, 1e6]),
        ("1.250|2.375|1", ",", [1.25, 2.375, 1]),
        ("1.250|0.5", ";", [1.25, 0.5]),
        ("1 250,5|0.5|12,5 %|1e3|１２．５", ";", [1250.5, 0.5, 0.125, 1000, 12.5]),
    ],
)
def test_a_columns_other_numbers_tell_thousands_from_decimals(cells, mark, expected):
    assert weights(cells, mark) == expected


@pytest.mark.parametrize(("cells", "mark"), [("1.250|7", ";"), ("1.251|980", ","), ("1.250|0,5|0.5", ",")])
def test_a_mark_that_stays_ambiguous_is_refused(cells, mark):
    with pytest.raises(ValueError, match=r"row 2, column 'w': '1\.25.' .* thousands or decimals"):
        weights(cells, mark)


def test_quotes_are_kept_in_a_file_that_never_quotes():
    texts = ['"Great" is not the word', '"Fine"', '"Never closed']
    assert (
        read_table(saved("text\tlabel\n" + "".join(f"{t}\ta\n" for t in texts), "in.tsv"))["text"].tolist()
        == texts
    )
    assert read_chunks(saved("\n".join(["text", *texts]), "in.txt"))[0].texts == texts


def workbook(rows, formats, replacements=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in formats.items():
        book.active[cell].number_format = number_format
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("in.xlsx", "w") as changed:
        for name in plain.namelist():
            content = plain.read(name).decode()
            for old, new in replacements:
                content = content.replace(old, new)
            changed.writestr(name, content)
    return "in.xlsx"


STRICT = [
    ("schemas.openxmlformats.org/spreadsheetml/2006/main", "purl.oclc.org/ooxml/spreadsheetml/main"),
    ("schemas.openxmlformats.org/officeDocument/2006/rel", "purl.oclc.org/ooxml/officeDocument/rel"),
]


@pytest.mark.parametrize("replacements", [STRICT, [("</fills>", "<fill/></fills>")], [(' r="', ' x="')]])
def test_other_programs_workbooks_are_read_with_their_formats(replacements):
    workbook([["text", "label"], ["a", 7], ["b", 0.5]], {"B2": "000", "B3": "0%"}, replacements)
    assert read_table("in.xlsx").to_numpy().tolist() == [["a", "007"], ["b", "50%"]]


def test_a_workbooks_numbers_and_dates_keep_their_form():
    values, formats = [0.125, datetime(2024, 5, 1), 7, 1234.5], ["0.0%", "dd/mm/yyyy", "000", "#,##0.00"]
    rows = [["text", *"abcd", "id"], ["x", *values, 4242]]
    workbook(
        rows, dict(zip(["B2", "C2", "D2", "E2"], formats, strict=True)), [("4242", "123456789012345679")]
    )
    cells = openpyxl.load_workbook(copied("in.xlsx", "out.xlsx")).active[2][1:5]
    assert ([cell.value for cell in cells], [cell.number_format for cell in cells]) == (values, formats)
    assert text_of(copied("in.xlsx", "out.csv")).endswith(
        "x,12.5%,2024-05-01,007,1234.5,123456789012345679\n"
    )
    expected = ["x", 0.125, "2024-05-01", "007", 1234.5, 123456789012345679]
    assert list(json.loads(text_of(copied("in.xlsx", "out.jsonl"))).values()) == expected
    assert read_table("in.xlsx", label=None).iloc[0, 1:3].tolist() == values[:2]


@pytest.mark.parametrize(("value", "code"), [(-0.25, "h:mm"), (-5, "yyyy-mm-dd")])
def test_a_negative_time_keeps_its_number(value, code):
    workbook([["text", "late"], ["x", value]], {"B2": code}, [])
    assert pd.read_csv(copied("in.xlsx", "out.csv"))["late"].tolist() == [value]


def test_long_decimals_stay_apart_and_json_stays_json():
    ids = [Decimal("123456789012345678"), Decimal("123456789012345679")]
    pq.write_table(pa.table({"text": ["a", "b"], "id": ids, "x": [0.1 + 0.2, -float("inf")]}), "in.parquet")
    page = openpyxl.load_workbook(copied("in.parquet", "out.xlsx")).active
    assert [cell.value for cell in page["B"][1:]] == list(map(str, ids)) and page["C2"].value == 0.1 + 0.2
    lines = text_of(copied("in.parquet", "out.jsonl")).splitlines()
    assert lines[1] == '{"text": "b", "id": 123456789012345679, "x": "-Infinity"}'
    line = '{"text": "a", "n": 0.123456789012345678, "more": {"k": [1.10]}}\n'
    assert text_of(copied(saved(line, "in.jsonl"), "again.jsonl")) == line
    assert read_table("in.jsonl", label=None)["n"][1] == Decimal("0.123456789012345678")


@pytest.mark.parametrize("moment", [datetime(9999, 12, 31, 1), pd.Timestamp("2024-05-01 01:02:03.123456789")])
def test_sparks_times_come_out_unchanged(moment):
    table = pa.Table.from_pandas(pd.DataFrame({"text": ["a", "b"], "until": [moment, None]}))
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert pq.read_table(copied("in.parquet", "out.parquet"))["until"].to_pylist() == [moment, None]
    assert text_of(copied("in.parquet", "out.csv")) == f"text,until\na,{moment}\nb,\n"


def test_arrows_views_are_strings():
    pytest.importorskip("pyarrow", "21", "Earlier ones cannot write views.")
    views = {
        "text": pa.array(["a", None], pa.string_view()),
        "label": pa.array([["x"], []], pa.list_(pa.string_view())),
    }
    pq.write_table(pa.table(views), "in.parquet")
    assert read_table("in.parquet", unlabelled=True).to_numpy().tolist() == [["a", "x"]]
    assert pq.read_table(copied("in.parquet", "out.parquet")).to_pylist() == pa.table(views).to_pylist()


@pytest.mark.parametrize("folder", ["lake", "lake/year=2025"])
def test_a_delta_table_is_refused(tmp_path, folder):
    for name in "_delta_log", "year=2025":
        (tmp_path / "lake" / name).mkdir(parents=True)
    pd.DataFrame({"text": ["deleted"], "label": "x"}).to_parquet("lake/year=2025/part-0.parquet")
    with pytest.raises(ValueError, match="stored as Delta, whose files keep deleted"):
        read_table(folder)
