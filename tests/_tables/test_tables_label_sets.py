import json

import numpy as np
import pandas as pd
import pytest

from pyro_corrbm import metrics, read_table

NAMES, EXPECTED = ["fees", "card", "pin"], [["card", "fees"], [], ["pin"], ["card"]]
FILES = {
    "separator": ("text,label\na,fees; card\nb,\nc,pin;\nd,card;card\n", {"label_separator": ";"}),
    "commas": ('text,label\na,"fees,card"\nb,[]\nc,pin\nd,card\n', {"label_separator": ","}),
    "json": ('text,label\na,"[""fees"", ""card""]"\nb,[]\nc,"[""pin""]"\nd,card\n', {}),
    "python": ("text\tlabel\na\t['fees', 'card']\nb\t\nc\t['pin']\nd\t['card']\n", {}),
    "ones": ("Wave 3\nid;Text;fees;card;pin\n1;a;1;1;0\n2;b;0;0;0\n\n3;c;0;0;1\n4;d;0;1.0;0\n", {}),
    "ticks": ("text,fees,card,pin\na,x,X,\nb,,,\nc,,, x\nd,,x,\n", {}),
    "ticks and a row of zeros": ("text,fees,card,pin\na,x,x,\nb,0,,\nc,,,x\nd,,x,\n", {}),
    "truth": (
        "text,female,fees,card,pin\na,1,TRUE,true,FALSE\nb,1,False,FALSE,FALSE\nc,0,FALSE,FALSE,TRUE\nd,0,FALSE,TRUE,FALSE\n",
        {"label_columns": ["Fees", "card", "pin"]},
    ),
    "ones and a row with one zero": ("text,fees,card,pin\na,1,1,0\nb,0,,\nc,.00,0,1.00\nd,0,1,0\n", {}),
    "checked": ("text,fees,card,pin\na,Checked,Checked,\nb,,,\nc,,,Checked\nd,,Checked,\n", {}),
    "braces": ('text,label\na,"{fees,card}"\nb,NA\nc,[pin]\nd,card\n', {"label_separator": ","}),
    "codes": ("text,c1,c2\na,fees,card\nb,,\nc,,pin\nd,card,\n", {"label_columns": ["c1", "c2"]}),
}
pytestmark = pytest.mark.filterwarnings("ignore:The labels of .* are taken from the columns")


@pytest.fixture
def read(tmp_path):
    def of(content, name="in.csv", **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return read_table(tmp_path / name, **options)["label"]

    return of


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_labels(read, form):
    found = read(FILES[form][0], **FILES[form][1])
    assert list(map(sorted, found)) == EXPECTED
    assert not metrics.label_table(found, classes=NAMES).isna().any(axis=None)


def test_lists_in_json_and_parquet_and_flags_in_a_workbook(read, tmp_path):
    rows = [{"text": text, "label": own} for text, own in zip("abcd", EXPECTED, strict=True)]
    assert read("\n".join(map(json.dumps, rows)), "in.jsonl").tolist() == EXPECTED
    pd.DataFrame(rows).to_parquet(tmp_path / "in.parquet")
    flags = metrics.label_table(EXPECTED, classes=sorted(NAMES)).astype(bool)
    flags.assign(text=list("abcd")).to_excel(tmp_path / "in.xlsx", index=False)
    assert [read_table(tmp_path / name)["label"].tolist() for name in ("in.parquet", "in.xlsx")] == [
        EXPECTED
    ] * 2


def test_a_code_that_was_added_halfway_was_not_asked_before(read):
    with pytest.warns(UserWarning, match="taken as not asked: 2 in 'pin'"):
        found = read("text,fees,card,pin\na,1,1,\nb,0,0,NA\nc,0,1,1\nd,1,0,0\n", label_columns=NAMES)
    np.testing.assert_array_equal(metrics.label_table(found, classes=NAMES)["pin"], [np.nan, np.nan, 1, 0])


def test_a_stray_zero_among_ticks_changes_nothing(read):
    found = read("text,fees,card,pin\nt,1,0,\n" + "a,1,1,\nb,,,\nc,,1,1\n" * 5)
    assert not metrics.label_table(found, classes=NAMES).isna().any(axis=None)


def test_an_empty_list_shows_several_labels_only_in_a_round(read):
    rows = "a,pin,fees\nb,[],pin\n"
    assert read(f"text,label,likeliest_1\n{rows}", unlabelled=True).tolist() == [["pin"], []]
    assert read(f"text,label,note\n{rows}", unlabelled=True).isna().tolist() == [False, True]


def test_numbered_codes_are_no_flags(read):
    found = read("text,c1,c2\na,1,12.0\nb,3,\nc,12,1.0\nd,1,\n", label_columns=["c1", "c2"])
    assert found.tolist() == [["1", "12"], ["3"], ["12", "1"], ["1"]]


def test_guessed_columns_are_named(read):
    with pytest.warns(UserWarning, match="columns 'fees', 'card', 'pin'. To choose, use --label-columns"):
        read(FILES["ones"][0])


def test_among_unlabelled_rows_only_an_empty_list_says_no_label(read):
    found = read("text,label\na,fees|pin\nb,\nc,[]\n", label_separator="|", unlabelled=True)
    assert found.isna().tolist() == [False, True, False] and found.dropna().tolist() == [["fees", "pin"], []]
    assert read("text,female,urban\na,1,1\nb,0,1\n", unlabelled=True).isna().all()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("text,label\na,fees|card\nb,fees\nc,card\n", {}, r"--label-separator '\|'"),
        ("text,label\na,fees|card\nb,fees;card\n", {"label_separator": "|"}, r"'fees;card' \(row 3\)"),
        ("text,a,b,c\nt,1,1,0\nu,0,2,0\nv,0,1,0\nw,1,0,1\nx,1,0,0\n", {}, "row 3: .* 'b' has '2'"),
        (
            "text,label\n" + "a,p|q\n" * 20 + "b,\n" * 5,
            {"label_separator": "|"},
            "rows 22, .*nobody has labelled",
        ),
        ("text,label\n,p|q\nb,p\n", {"label_separator": "|"}, "no text in row 2"),
        (
            "text,a,b,c\nt,1,2,2\nu,2,1,1\nv,2,2,2\nw,2,2,1\n",
            {"label_columns": ["a", "b", "c"]},
            "keep repeating",
        ),
        ('text,label\nt,"[0, 1, 1]"\nu,"[1, 0, 0]"\n', {}, "keep repeating '0', '1'"),
        ("text,a,b\nt,1,1\nu,,\nv,0,1\nw,1,0\n", {}, "nothing in the labels' columns in row 3"),
        ("text,a,b\nt,1,1\n", {"label_columns": ["a", "z"]}, "no column named 'z'"),
        ("text,a,b\nt,1,1\n", {"label_columns": ["a", "text"]}, "serve twice"),
    ],
)
def test_what_is_in_doubt_is_refused(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)
