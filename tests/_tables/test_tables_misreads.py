"""Files that are easy to misread, each with its right value."""

import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest
from tables_support import read_chunks, read_similarity, read_taxonomy

from pyro_corrbm import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAME = pd.DataFrame(
    {"text": ["Still not here", "Lid is cracked, é", "No box"], "label": ["007", "NA", "007"]}
)
PAIRS = FRAME.to_numpy().tolist()
CSV = FRAME.to_csv(index=False)


def pairs(path, **options):
    return read_table(path, **options)[["text", "label"]].to_numpy().tolist()


def texts(path, **options):
    return [text for chunk in read_chunks(path, rows=2, **options) for text in chunk.texts]


@pytest.fixture
def save(tmp_path):
    def save(content, name="file.csv", merged=()):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            book, path = openpyxl.Workbook(), path.with_suffix(".xlsx")
            for row in content:
                book.active.append(row)
            for span in merged:
                book.active.merge_cells(span)
            book.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


STRAY = (
    'text\tlabel\n"Late again\tdelay\nWrong colour, sadly\tcolour\nI wanted the 15"\tsize\nNo box\tdamage\n'
)


@pytest.mark.parametrize("delimiter", "\t;,")
def test_two_stray_quotes_do_not_swallow_the_rows_between(save, delimiter):
    with pytest.raises(ValueError, match="row 2: a quote opens here and joins 3 lines"):
        read_table(save(STRAY.replace("\t", delimiter)))


def test_stray_quotes_are_only_suspected_where_other_fields_are_quoted(save):
    with pytest.warns(UserWarning, match="opens in row 2 joins several lines"):
        assert len(pairs(save(STRAY + '"a\ttab"\tx\n'))) == 3
    with pytest.warns(UserWarning, match="opens in row 3 joins several lines"):
        assert len(texts(save('text\nFine\n"Late\nI wanted the 15"\n'))) == 2


@pytest.mark.parametrize("text", ["Hi, team\nplease help", "Dear all,\nhello", "I paid 1,200\nfor it"])
def test_a_letter_with_line_breaks_is_one_text(save, text):
    assert pairs(save(f'text,label\n"{text}",a\n')) == [[text, "a"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("", "text,label\n"),
        ("\ufeff", '\ufeff"Text","Label"\n'),
        ("Tickets for May\n\n", "\nTickets for June\n\ntext,label\n"),
        ("Exported on,2024-05-01\n", "Exported on,2024-06-01\ntext,label\n"),
    ],
)
def test_exports_that_were_joined_have_one_header(save, first, second):
    path = save(first + CSV + second + FRAME.to_csv(index=False, header=False))
    assert pairs(path) == 2 * PAIRS and len(texts(path)) == 6


@pytest.mark.parametrize("method", ["to_excel", "to_parquet", "to_json"])
def test_a_second_header_is_left_out_in_every_format(tmp_path, method):
    path = tmp_path / {"to_excel": "f.xlsx", "to_parquet": "f.parquet", "to_json": "f.json"}[method]
    joined = pd.DataFrame([*PAIRS, ["text", "label"], *PAIRS], columns=FRAME.columns)
    getattr(joined, method)(path, **{} if method == "to_json" else {"index": False})
    assert pairs(path) == 2 * PAIRS


def test_a_second_header_in_another_order_is_refused_and_a_lone_name_is_kept(save):
    with pytest.raises(ValueError, match="row 5 is a second header"):
        read_table(save(CSV + "label,text\nx,Hello\n"))
    assert pairs(save("text,label\ntext,a\nb,label\n")) == [["text", "a"], ["b", "label"]]
    with pytest.warns(UserWarning, match="header again in row 3"):
        assert texts(save("text\na\nText\nb\n")) == ["a", "Text", "b"]
    assert read_similarity(save(",0,1\n0,1,0\n1,0,1\n")).shape == (2, 2)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("0", "0.0"),
        ("7", "007"),
        ("late parcel", "late\u00a0 parcel"),
        ("damage", "damage\u200b"),
        ("A1", "Ａ1"),
    ],
)
def test_labels_that_look_alike_are_named_and_kept(save, one, other):
    with pytest.warns(UserWarning, match="differ only in letter case") as caught:
        assert pairs(save(f"text,label\na,{one}\nb,{other}\n")) == [["a", one], ["b", other]]
    assert f"{one!r} (row 2) and {other!r} (row 3)" in str(caught[0].message)


def test_codes_with_other_decimals_do_not_look_alike_and_an_invisible_label_is_none(save):
    assert len(pairs(save("te\u200bxt,label\na,1.1\nb,1.10\nc,1\nd,10\ne,-1\n"))) == 5
    with pytest.raises(ValueError, match="no label in row 2"):
        read_table(save("text,label\na,\u200b\n"))


LOOKUPS = [["text", "label"], ["a", "x"], ["b", "#N/A"], ["c", "#REF!"], ["d", "#NV"]]


@pytest.mark.parametrize("content", [LOOKUPS, "\n".join(map(",".join, LOOKUPS))], ids=["xlsx", "csv"])
def test_a_failed_lookup_is_an_empty_label(save, content):
    with pytest.raises(ValueError, match=r"no label in rows 3, 4, 5.*#N/A counts as empty"):
        read_table(save(content))
    assert read_table(save(content), unlabelled=True)["label"].isna().tolist() == [False, True, True, True]


def test_a_failed_formula_is_no_text_parent_or_count(save):
    assert texts(save([["id", "text"], [1, "#VALUE!"], [2, "b"]])) == ["", "b"]
    with pytest.warns(UserWarning, match="#N/A in row 3"):
        assert read_taxonomy(save([["label", "parent"], ["a", "x"], ["b", "#N/A"]])) == {"a": ("x",), "b": ()}
    with pytest.raises(ValueError, match="row 2, column 'yes': '#DIV/0!' is a failed formula"):
        read_table(save([["text", "yes"], ["a", "#DIV/0!"]]), label=None, numbers=["yes"])


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table"])
def test_every_layout_of_pandas_json_is_a_table(save, orient, indent):
    path = save(FRAME.set_axis([10, 2, 1]).to_json(orient=orient, indent=indent), "file.json")
    assert pairs(path) == PAIRS and texts(path) == FRAME["text"].tolist()


def test_other_json_that_holds_one_table_is_read(save):
    records = FRAME.to_dict("records")
    for document in FRAME.to_dict("list"), {"count": 3, "tags": ["a"], "items": records}:
        assert pairs(save(json.dumps(document), "f.json")) == PAIRS
    assert pairs(save("\n".join(map(json.dumps, records)), "f.json")) == PAIRS
    assert pairs(save(json.dumps(records[0] | {"spans": records}), "f.json")) == PAIRS[:1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.jsonl", FRAME.to_json(), "row 1: 'text' must hold one value"),
        ("f.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "several tables: 'train', 'test'"),
        ("f.json", '{"text": ["a", "b"], "label": ["x"]}', "different lengths"),
        ("f.json", '[{"text": "a"},\n{"text"', "not JSON .*line 2"),
        ("f.json", '["a", "b"]', "row 1: .* one JSON object"),
        ("f.json", '{"body": {"0": "a"}}', "Columns found: 'body'. .* --text-column"),
        ("f.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "cut short"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_is_no_table_is_refused(save, name, content, message):
    with pytest.raises(ValueError, match=message):
        texts(save(content, name))


@pytest.mark.parametrize(
    "content",
    [
        "Exported on,2024-05-01\nkind,text\nx,a\ny,b\n",
        "Report;Tickets\nBy;Support\nid;text\n1;a\n2;b\n",
        [["Source:", "Help desk"], ["kind", "text"], ["x", "a"], ["y", "b"]],
    ],
)
def test_a_title_may_be_as_wide_as_the_table(save, content):
    assert texts(save(content)) == ["a", "b"]


def test_rows_that_are_taken_for_a_title_are_named(save):
    with pytest.warns(UserWarning, match="row 3 is taken for the header.* title and left out: rows 1, 2"):
        assert texts(save("Still not here\nLid is cracked\nText\nTorn in transit\n", "f.txt")) == [
            "Torn in transit"
        ]
    with pytest.warns(UserWarning, match="left out: row 1"):
        assert pairs(save("Came late,007\n" + CSV)) == PAIRS


def test_each_cell_of_a_merged_range_has_its_value(save):
    rows = [
        ["Classes"],
        ["parent", "label"],
        ["shipping", "delay"],
        [None, "lost"],
        ["product", "lid"],
        [None, "size"],
    ]
    assert read_taxonomy(save(rows, merged=["A1:B1", "A3:A4", "A5:A7"])) == {
        "delay": ("shipping",),
        "lost": ("shipping",),
        "lid": ("product",),
        "size": ("product",),
    }
    assert pairs(save([["text", "label"], ["a", "x"], ["b"]], merged=["B2:B3"])) == [["a", "x"], ["b", "x"]]
    with pytest.raises(ValueError, match="no label in row 2"):  # a heading across the table is no class
        read_table(save([["text", "label"], ["Part one"], ["a", "x"]], merged=["A2:B2"]))


@pytest.mark.parametrize(
    ("values", "doubt"),
    [
        ("12 7 12 3", "it holds numbers"),
        ("k l m n", "no two labels share"),
        ("on off on off", "more than one 'group'"),
    ],
)
def test_a_column_that_is_unlike_a_level_is_named(save, values, doubt):
    rows = zip(
        ["delay,shipping", "lost,shipping", "lid,product", "size,product"], values.split(), strict=True
    )
    with pytest.warns(UserWarning, match=f"the column 'extra' is read as a level, though .*{doubt}"):
        read_taxonomy(save("\n".join(["label,group,extra", *map(",".join, rows)])))
    assert read_taxonomy(save("major,label\n1,11\n1,12\n2,21\n"))["21"] == ("2",)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "xlsx"])
def test_standard_input_and_gzip_give_the_same_table(save, monkeypatch, suffix, packed):
    file = io.BytesIO()
    {
        "csv": lambda: FRAME.to_csv(file, index=False, sep=";", encoding="utf-16"),
        "jsonl": lambda: FRAME.to_json(file, orient="records", lines=True),
        "json": lambda: FRAME.to_json(file, orient="records", indent=1),
        "parquet": lambda: FRAME.to_parquet(file),
        "xlsx": lambda: FRAME.to_excel(file, index=False),
    }[suffix]()
    content = gzip.compress(file.getvalue()) if packed else file.getvalue()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert pairs("-") == pairs("/dev/stdin") == pairs(save(content, f"f.{suffix}{'.GZ' * packed}")) == PAIRS
    with pytest.raises(ValueError, match="<stdin> has no column"):
        read_table("-", text="body")


def test_a_folder_of_parquet_parts_is_one_table(save, tmp_path):
    save("", "parts/_SUCCESS")
    for number, row in zip([2, 10, 11], range(3), strict=True):
        FRAME[row : row + 1].assign(note="x" if row else None).to_parquet(
            tmp_path / f"parts/part-{number}.parquet"
        )
    assert pairs(tmp_path / "parts") == PAIRS and read_table(tmp_path / "parts").index.tolist() == [1, 2, 3]
    FRAME.to_parquet(tmp_path / "keyed.parquet", partition_cols=["label"])
    assert sorted(pairs(tmp_path / "keyed.parquet")) == sorted(PAIRS)
    for split in ("train", "test"):
        FRAME.to_parquet(tmp_path / f"parts/{split}-00000.parquet")
    with pytest.raises(ValueError, match="several splits: 'test', 'train'"):
        read_table(tmp_path / "parts")


def test_a_month_in_parquet_is_a_month(tmp_path):
    FRAME.assign(label=pd.period_range("2025-01", periods=3, freq="M")).to_parquet(tmp_path / "f.parquet")
    assert read_table(tmp_path / "f.parquet")["label"].tolist() == ["2025-01", "2025-02", "2025-03"]


def test_a_folder_with_a_subfolder_for_each_class_is_a_table(save, tmp_path):
    save("Größe\r\nzwei\r\n".encode(), "mail/size/10.txt")
    save("One".encode("utf-16"), "mail/size/9")
    save(b"\0", "mail/size/.DS_Store")
    save("Late", "mail/007/a.TXT")
    assert pairs(tmp_path / "mail") == [["Late", "007"], ["One", "size"], ["Größe\nzwei", "size"]]
    assert texts(tmp_path / "mail/007") == ["Late"]
    save("", "mail/007/b.txt")
    with pytest.raises(ValueError, match=r"no text in row 007/b\.txt"):
        read_table(tmp_path / "mail")
    with pytest.raises(ValueError, match="one subfolder for each class, but it holds 'mail"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "body,channel\nStill not here,email\nLid is cracked,text\nTorn up,phone call\n",
        "1,Still not here\n2,Lid is cracked\n3,Text\n4,Torn in transit\n",
    ],
)
def test_a_row_of_data_is_no_header(save, content):
    with pytest.raises(ValueError, match="no column named 'text'"):
        texts(save(content))


def test_titles_of_other_kinds(save):
    assert texts(save("Exported on,2024-05-01\nid,text\n1,a\n2,Text\n")) == ["a", "Text"]
    assert texts(save("Exported by,Support\nid,text\nT-1,坏了\n")) == ["坏了"]
    assert texts(save("Tickets for May\n\ntext\na\n")) == ["a"]
    joined = "May export,2024-05-31\ntext,label\na,x\nJune export,2024-06-30\ntext,label\nb,x\n"
    assert pairs(save(joined)) == pairs(save("id,text,label\n1,a,x\nticket,text,label\n3,b,x\n"))


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"Late again,delay\nWrong colour,\nI wanted the 15",size\n',
        'id,text\n101,"Late again\n102,100 days and no parcel\n103,I wanted the 15"\n',
        'text\tlabel\tnote\n"Late again\tdelay\nI wanted the 15"\tsize\tx\n',
    ],
)
def test_stray_quotes_are_found_among_uneven_rows(save, content):
    with pytest.raises(ValueError, match="row 2: a quote opens"):
        texts(save(content))


def test_two_lines_that_may_be_one_text_are_read_with_a_warning(save):
    with pytest.warns(UserWarning, match="opens in row 2"):
        assert texts(save('label,text\nx,"Still not here\nThanks,Support"\n')) == [
            "Still not here\nThanks,Support"
        ]


def test_a_heading_over_some_columns_is_no_class(save):
    with pytest.raises(ValueError, match="no label in row 2"):
        read_table(save([["text", "label", "note"], ["May"], ["a", "x"]], merged=["A2:B2"]))


def test_parquet_parts_may_differ_in_their_names_and_types(tmp_path):
    FRAME.astype("category").to_parquet(tmp_path / "a.pq")
    FRAME.to_parquet(tmp_path / "b.parquet.gz", compression="gzip")
    assert pairs(tmp_path) == 2 * PAIRS
    FRAME.assign(label=["train", "test", "train"]).to_parquet(tmp_path / "keyed", partition_cols=["label"])
    assert len(pairs(tmp_path / "keyed")) == 3
