import pandas as pd
import pytest
from tables_support import read_descriptions, read_similarity, read_taxonomy

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MATRIX = pd.DataFrame([[1, -0.25], [0.5, 1]], index=["007", "NA"], columns=["007", "NA"], dtype=float)


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "file.csv").write_text(content, encoding="utf-8")
        return tmp_path / "file.csv"

    return save


def test_one_file_holds_both_taxonomy_and_descriptions(save):
    path = save("Classes\n Label ;Parent;Description\n007 ; spies;Bond, James\nNA;;\n007;spies;Bond, James\n")
    assert read_taxonomy(path) == {"007": ("spies",), "NA": ()}
    assert read_descriptions(path) == {"007": "Bond, James"}


@pytest.mark.parametrize(
    "content",
    [
        "kingdom,family,label\nanimal,feline,cat\nplant,,oak\n",
        "```csv\nkingdom,family,label\nanimal,feline,cat\nplant,,oak\n```\n",
        "label,parent,grandparent\ncat,feline,animal\noak,plant,\n",
        "label,parent\ncat,feline\nfeline,animal\nanimal,animal\noak,plant\nplant,\n",
    ],
)
def test_ancestors_run_from_the_root(save, content):
    taxonomy = read_taxonomy(save(content))
    assert (taxonomy["cat"], taxonomy["oak"]) == (("animal", "feline"), ("plant",))
    assert "```" not in taxonomy


def test_doubtful_taxonomy_columns_are_reported(save):
    with pytest.warns(UserWarning, match=r"not from \['id'\]"):
        assert read_taxonomy(save("id,label,parent\n1,cat,feline\n")) == {"cat": ("feline",)}
    with pytest.warns(UserWarning, match="'family' is read as the level above 'kingdom'"):
        read_taxonomy(save("label,family,kingdom\ncat,feline,animal\ndog,canine,animal\n"))


@pytest.mark.parametrize(
    "content",
    [
        "label,007,NA\n007,1,-0.25\nNA,0.5,1\n",
        ";007;NA\n007;1,0;-0,25\nNA;0,5;1,0\n",
        ',007,NA\n007,1,"−0,25"\nNA,"0,5",1\n',
        "Similarity, May\n\n\t NA \t007\t\n007\t-0,25\t1\t\n\n NA\t1\t5e-1\t\n",
    ],
)
def test_similarity_is_matched_by_label(save, content):
    pd.testing.assert_frame_equal(read_similarity(save(content)), MATRIX)


@pytest.mark.parametrize(("name", "method"), [("file.xlsx", "to_excel"), ("file.parquet", "to_parquet")])
def test_similarity_as_pandas_saves_it(tmp_path, name, method):
    getattr(MATRIX, method)(tmp_path / name)
    pd.testing.assert_frame_equal(read_similarity(tmp_path / name), MATRIX)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_taxonomy, "label,parent\na,x\nb,x\na,y\n", "'a' different ancestors in rows 2, 4"),
        (read_taxonomy, "label,parent\na,b\nb,a\n", "form a loop"),
        (read_taxonomy, "label,parent\n,x\n", "no label in row 2"),
        (read_taxonomy, "label,parent\n", "no rows"),
        (read_taxonomy, "label,description\na,x\n", "no column named 'parent'"),
        (read_descriptions, "label,description\na,x\na,y\n", "'a' different descriptions in rows 2, 3"),
        (read_descriptions, "label,parent\na,x\n", "Columns found: 'label', 'parent'"),
        (read_similarity, ",a,b\na,1,high\nb,0,1\n", "row 2, column 'b': 'high' is not a number"),
        (read_similarity, ",a,b\na,1,0\nb,,1\n", "row 3, column 'a': '' is not a number"),
        (read_similarity, ",a,b\na,1,0\nb,0,1\na,1,1\n", "'a' different similarities in rows 2, 4"),
        (read_similarity, ",a,b,b\na,1,0,0\nb,0,1,1\n", "repeats the column 'b'"),
        (read_similarity, ",a,b\na,1,0\nc,0,1\n", r"header: \['b'\].*first column: \['c'\]"),
        (read_similarity, ",a,b\na,1,0,5\nb,0,5,1\n", "row 2: 4 fields"),
        (read_similarity, "", "not a matrix"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(save, read, content, message):
    with pytest.raises(ValueError, match=message):
        read(save(content))


def test_parents_differing_in_case_are_reported_and_kept(save):
    with pytest.warns(UserWarning, match=r"'Pets' \(row 2\) and 'pets' \(row 3\)"):
        assert read_taxonomy(save("label,parent\ncat,Pets\ndog,pets\n")) == {
            "cat": ("Pets",),
            "dog": ("pets",),
        }


def test_a_file_with_no_description_at_all_is_refused(save):
    with pytest.raises(ValueError, match="nothing in its column 'description'"):
        read_descriptions(save("label,description\ncat,\ndog, \n"))
