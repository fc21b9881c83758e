import csv
import json
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables_support import read_chunks, write_chunks

from pyro_corrbm import read_table
from pyro_corrbm._tables import excel, writing
from pyro_corrbm._tables.delimited import CsvStyle
from pyro_corrbm._utils.outputs import Output

SUFFIXES = [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n=2"]


def copy(source, target, **options):
    write_chunks((chunk.frame for chunk in read_chunks(source, **options)), target)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_reads_back(tmp_path, suffix):
    texts = ['é, "q";\tz\nnext', "bell\x07 _x0041_ _x000D_", "#N/A"]
    frame = pd.DataFrame({"text": texts, "label": ["NA", "007", "1.10"], "p": [np.nan, 0.5, 1.5]})
    write_chunks([frame[:1], frame[1:]], tmp_path / f"out{suffix}")
    result = read_table(tmp_path / f"out{suffix}")
    assert list(result.columns) == ["text", "label", "p"]
    assert (result["text"].tolist(), result["label"].tolist()) == (texts, ["NA", "007", "1.10"])
    assert [float(value) for value in result["p"].iloc[1:]] == [0.5, 1.5]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_table_without_rows_keeps_its_header(tmp_path, suffix):
    write_chunks([pd.DataFrame(columns=["id", "text"])], tmp_path / f"out{suffix}")
    [chunk] = read_chunks(tmp_path / f"out{suffix}")
    assert (list(chunk.frame.columns), chunk.texts) == (["id", "text"], [])


def test_standard_output_gets_csv_with_one_header(capsys):
    frame = pd.DataFrame({"text": ["é\rb", None], "p": np.array([0.1, np.nan], dtype="float32")})
    writing.write_chunks([frame[:1], frame[1:]], None, CsvStyle())
    assert capsys.readouterr().out == 'text,p\n"é\nb",0.1\n,\n'


@pytest.mark.parametrize(("suffix", "delimiter"), [(".csv", ","), (".tsv", "\t")])
def test_delimited_text_never_starts_a_formula(tmp_path, suffix, delimiter):
    harmless = ["-3.5", "+2", "-1e-05", "-3,5", "-", "a=b"]
    write_chunks([pd.DataFrame({"=head": FORMULAS + harmless})], tmp_path / f"out{suffix}")
    with (tmp_path / f"out{suffix}").open(newline="") as file:
        fields = [field for [field] in csv.reader(file, delimiter=delimiter)]
    assert fields == [f"'{text}" for text in ["=head", *FORMULAS]] + harmless


def test_excel_text_is_stored_as_text_and_numbers_as_numbers(tmp_path):
    moment = datetime(2024, 5, 1, 12)
    values = [*FORMULAS, -3.5, moment, moment.replace(tzinfo=UTC), 10**17 + 1]
    write_chunks([pd.DataFrame({"=head": values})], tmp_path / "out.xlsx")
    cells = [
        (cell.value, cell.data_type) for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    ]
    assert cells[:-4] == [(text, "s") for text in ["=head", *FORMULAS]]
    assert cells[-4:] == [
        (-3.5, "n"),
        (moment, "d"),
        ("2024-05-01 12:00:00+00:00", "s"),
        (str(10**17 + 1), "s"),
    ]


def test_what_excel_cannot_hold_is_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"Row 3 of out.xlsx .* 32,767 characters"):
        write_chunks([pd.DataFrame({"text": ["x" * 32_767, "x" * 32_768]})], tmp_path / "out.xlsx")
    monkeypatch.setattr(excel, "MAX_ROWS", 2)
    with pytest.raises(ValueError, match="at most 2 rows"):
        write_chunks([pd.DataFrame({"text": ["a", "b"]})], tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_parquet_columns_keep_their_types(tmp_path):
    table = pa.table({"text": ["a", None], "id": [None, 2**60 + 1], "tags": [None, ["x"]]})
    pq.write_table(table, tmp_path / "in.parquet")
    copy(tmp_path / "in.parquet", tmp_path / "out.parquet", rows=1)
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == table.to_pylist()
    copy(tmp_path / "in.parquet", tmp_path / "out.jsonl", rows=1)
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == table.to_pylist()


def test_json_values_survive_even_when_their_type_changes(tmp_path):
    records = [{"text": "a", "x": None}, {"text": "b", "x": 1.5}, {"text": "c", "x": {"k": [0.5, True]}}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    copy(tmp_path / "in.jsonl", tmp_path / "out.jsonl", rows=1)
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == records
    copy(tmp_path / "in.jsonl", tmp_path / "out.parquet", rows=1)
    assert pq.read_table(tmp_path / "out.parquet")["x"].to_pylist() == [None, "1.5", '{"k": [0.5, true]}']


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_no_column_is_lost_to_a_repeated_name(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_chunks([pd.DataFrame([["a", "b", "c"]], columns=["text", "", ""])], path)
    assert list(read_table(path, label=None).columns) == ["text", "column_2", "column_3"]
    with pytest.raises(ValueError, match="two columns named 'n'"):
        write_chunks([pd.DataFrame([[1, 2]], columns=["n", "n"])], path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_interruption_leaves_the_old_file(tmp_path, suffix):
    def interrupted():
        yield pd.DataFrame({"text": ["a"]})
        raise KeyboardInterrupt

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_chunks(interrupted(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.xls", "End its name in one of .csv"),
        ("absent/out.csv", "there is no folder"),
        ("folder.csv", "it is a folder"),
        ("folder.csv/../in.csv", "one of the inputs"),
    ],
)
def test_a_bad_output_is_refused_early(tmp_path, name, message):
    (tmp_path / "in.csv").touch()
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(ValueError, match=message):
        Output(tmp_path / name, SUFFIXES, [tmp_path / "in.csv"], overwrite=True)
