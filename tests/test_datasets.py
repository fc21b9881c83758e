import dataclasses
import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pooch
import pytest

from pyro_corrbm import datasets
from pyro_corrbm.datasets._loaders import _SOURCES

BANKING = {
    "train.csv": 'text,category\n"Two\nlines, and a comma",card\nNA,fee\n',
    "test.csv": "text,category\nIs £1 a fee?,fee\n",
}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the network: it serves what a test puts in it, by URL, once."""
    served = {}

    def download(self, url, output_file, *args, **kwargs):
        if url not in served:
            raise ConnectionError("no network")
        Path(output_file).write_bytes(served.pop(url).encode())

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download)
    return served


@pytest.fixture
def pin(monkeypatch, tmp_path):
    """Makes a loader expect the given files, in a temporary cache."""
    monkeypatch.setenv("CORRBM_DATA", str(tmp_path))

    def pin(loader, files, cached=True):
        checksums = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
        monkeypatch.setitem(_SOURCES[loader], "sha256", checksums)
        if cached:
            (tmp_path / loader).mkdir()
            for name, text in files.items():
                (tmp_path / loader / name).write_bytes(text.encode())

    return pin


def banking_url(name):
    return (
        "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/"
        f"57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/{name}"
    )


def rows(table):
    assert list(table) == ["text", "label"]
    return table.to_numpy().tolist()


def test_files_are_downloaded_once(pin, server, tmp_path):
    pin("banking77", BANKING, cached=False)
    server.update({banking_url(name): text for name, text in BANKING.items()})
    first, second = datasets.banking77(), datasets.banking77()
    assert rows(first.train) == rows(second.train) == [["Two\nlines, and a comma", "card"], ["NA", "fee"]]
    assert rows(first.test) == [["Is £1 a fee?", "fee"]]
    assert sorted(path.name for path in (tmp_path / "banking77").iterdir()) == ["test.csv", "train.csv"]
    (tmp_path / "usual").touch()
    assert (tmp_path / "banking77" / "test.csv").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_download_with_a_bad_checksum_is_refused_and_not_kept(pin, server, tmp_path):
    pin("banking77", BANKING, cached=False)
    server[banking_url("train.csv")] = "text,category\nsomething else,card\n"
    with pytest.raises(ValueError, match=r"SHA256 hash .*train\.csv.* does not match"):
        datasets.banking77()
    assert not list((tmp_path / "banking77").iterdir())


def test_a_damaged_file_is_never_read_and_is_replaced_when_possible(pin, server, tmp_path):
    pin("banking77", BANKING)
    (tmp_path / "banking77" / "train.csv").write_text("text,category\n")
    with pytest.raises(OSError, match=r"train\.csv fails its checksum"):
        datasets.banking77()
    server[banking_url("train.csv")] = BANKING["train.csv"]
    assert len(datasets.banking77().train) == 2


def test_without_a_network_the_error_says_what_to_do(pin):
    pin("banking77", BANKING, cached=False)
    with pytest.raises(OSError, match=r"train\.csv is absent.*https://.*CORRBM_DATA.*no network"):
        datasets.banking77()


def test_clinc150_parts(pin):
    parts = {name: [[f"{name} text", "timer"]] for name in ("train", "val", "test")}
    parts |= {f"oos_{name}": [[f"odd {name} text", "oos"]] for name in ("train", "val", "test")}
    domains = {"utility": ["timer", "alarm"], "travel": ["visa"]}
    pin("clinc150", {"data_full.json": json.dumps(parts), "domains.json": json.dumps(domains)})
    data = datasets.clinc150()
    assert rows(data.train) == parts["train"]
    assert rows(data.validation) == parts["val"]
    assert rows(data.test) == parts["test"]
    assert rows(data.out_of_scope) == parts["oos_test"]
    assert rows(data.validation_out_of_scope) == parts["oos_train"] + parts["oos_val"]
    assert data.taxonomy == {"alarm": "utility", "timer": "utility", "visa": "travel"}


def oai_page(papers):
    records = "".join(
        f"<record><metadata><arXiv><categories>{listed}</categories><abstract>{text}</abstract></arXiv>"
        "</metadata></record>"
        for text, listed in papers
    )
    return f'<OAI-PMH xmlns="http://www.openarchives.org/OAI/2.0/"><ListRecords>{records}</ListRecords></OAI-PMH>'


def test_arxiv_recipe(pin):
    theory = [
        (f"  Strings &amp;\n branes {i}\n", "hep-th math.AG" if i < 20 else "hep-th") for i in range(80)
    ]
    geometry = [(f"Curves {i}", "math.AG") for i in range(80)]
    rare = [(f"Graphs {i}", "math.CO hep-th") for i in range(79)]
    dropped = ["This paper is Withdrawn.", "It was removed by arXiv staff.", "Twice.", " Twice. "]
    pages = [theory + [(text, "math.CO") for text in dropped], geometry + rare]
    pin("arxiv", {f"{i}.xml": oai_page(papers) for i, papers in enumerate(pages)})

    data = datasets.arxiv()

    assert data.test["label"].value_counts().to_dict() == {"hep-th": 24, "math.AG": 24}
    expected = [[f"Strings & branes {i}", "hep-th"] for i in range(80)] + [list(row) for row in geometry]
    assert sorted(rows(data.train) + rows(data.test)) == sorted(expected)
    assert rows(data.out_of_scope) == [[text, "math.CO"] for text, _ in rare]
    assert data.taxonomy == {"hep-th": "High Energy Physics", "math.AG": "Mathematics"}
    assert data.descriptions == {"hep-th": "High Energy Physics - Theory", "math.AG": "Algebraic Geometry"}
    assert data.similarity.loc["hep-th", "math.AG"] == pytest.approx(20 / np.sqrt(80 * 100), abs=1e-4)


def test_demo_is_split_within_each_class():
    data = datasets.demo()
    assert repr(data) == "Dataset('demo': 10 classes, 210 training and 90 test texts)"
    assert set(data.test["label"].value_counts()) == {9}
    assert set(data.train["text"]).isdisjoint(data.test["text"])
    assert set(data.taxonomy) == set(data.descriptions) == set(data.train["label"])
    assert rows(data.test) == rows(datasets.demo().test)
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.train = data.test


def test_few_shot_draws_nested_samples_of_the_training_rows():
    data = datasets.demo()
    two = data.few_shot(2)
    assert two["label"].value_counts().to_dict() == dict.fromkeys(data.taxonomy, 2)
    assert rows(two) == rows(data.train.loc[two.index]) == rows(data.few_shot(2, seed=0))
    assert set(two.index) < set(data.few_shot(5).index)
    assert set(two.index) != set(data.few_shot(2, seed=1).index)
    assert len(data.few_shot(1000)) == len(data.train)


@pytest.mark.parametrize("per_class", [0, -1, 2.5, True])
def test_few_shot_needs_a_count(per_class):
    with pytest.raises(ValueError, match="per_class must be a whole number"):
        datasets.demo().few_shot(per_class)


def fingerprint(table):
    return hashlib.sha256(json.dumps(rows(table)).encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    ("source", "n_classes", "n_parents", "parts"),
    [
        (
            "clinc150",
            150,
            10,
            {
                "train": (15000, "c23751ba6bab"),
                "test": (4500, "7d2dea1f1377"),
                "validation": (3000, "417db38f8bd5"),
                "out_of_scope": (1000, "ab32f76e888c"),
            },
        ),
        ("banking77", 77, 0, {"train": (10003, "074677cda84e"), "test": (3080, "84ab0a12d304")}),
        (
            "arxiv",
            35,
            10,
            {
                "train": (8767, "1012565e17c5"),
                "test": (3753, "e737164860bc"),
                "out_of_scope": (2418, "c9b93e8aa4e3"),
            },
        ),
    ],
    ids=["clinc150", "banking77", "arxiv"],
)
def test_benchmarks_keep_their_rows_and_order(source, n_classes, n_parents, parts):
    root = os.environ.get("CORRBM_DATA")
    if not root or not all(
        Path(root, source, file).expanduser().exists() for file in _SOURCES[source]["sha256"]
    ):
        pytest.skip(f"CORRBM_DATA does not name a cache that holds {source}")
    data = getattr(datasets, source)()
    tables = {name: getattr(data, name) for name in parts}
    assert {name: (len(table), fingerprint(table)) for name, table in tables.items()} == parts
    assert data.train["label"].nunique() == data.test["label"].nunique() == n_classes
    assert len(set((data.taxonomy or {}).values())) == n_parents
