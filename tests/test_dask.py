"""The classifier, the exported predictor and shares on a local cluster of two worker processes."""

import os
import runpy
import shutil
import signal
from collections import defaultdict

import cloudpickle
import dask
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import quick
from distributed import Client, LocalCluster

from pyro_corrbm import Encoder

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def client():
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": pages,
        "memory_limit": None,
    }
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def models(tiny_encoder, corpus, tmp_path_factory):
    """The encoder's folder is gone, and no worker can import the predictor."""
    folder, rows = tmp_path_factory.mktemp("driver"), corpus.few_shot(4)
    encoder = Encoder(shutil.copytree(tiny_encoder, folder / "encoder"), precision="float32")
    classifier = quick.dirichlet(encoder=encoder, words=2.0, cv=2, progress=False)
    classifier.fit(rows["text"], rows["label"]).export(folder / "export")
    shutil.rmtree(folder / "encoder")
    predictor = runpy.run_path(folder / "export" / "predictor.py")["Predictor"]()
    return {"classifier": classifier, "predictor": predictor}


@pytest.fixture(scope="module")
def table(corpus):
    at, rows = np.arange(400), corpus.test.sample(400, replace=True, random_state=0).reset_index(drop=True)
    return rows.assign(
        year=2024 + (at > 170), weight=1 + at % 3, label=rows["label"].where(at % 4 + at // 300 == 0)
    )


@pytest.fixture
def rows(table, tmp_path):
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path / "texts")
    return dd.read_parquet(tmp_path / "texts")


@pytest.mark.parametrize("name", ["predictor", "classifier"])
def test_each_worker_loads_once_and_gives_the_answers_of_one_process(name, client, models, table):
    def predict(pickled, texts):
        model = cloudpickle.loads(pickled)
        loaded = model._head if name == "predictor" else model._fitted.encoder.runtime._session()
        vars(os).setdefault("held_by_the_test", []).append(loaded)  # or another could get its id
        return os.getpid(), id(loaded), model.predict_proba(texts)

    pickled, workers = cloudpickle.dumps(models[name]), list(client.nthreads())
    tasks = [
        client.submit(predict, pickled, table["text"][50 * at : 50 * at + 50], workers=[workers[at % 2]])
        for at in range(8)
    ]
    results, loads = client.gather(tasks), defaultdict(set)
    for process, loaded, _ in results:
        loads[process].add(loaded)
    assert [len(own) for own in loads.values()] == [1, 1] and os.getpid() not in loads
    expected = models[name].predict_proba(table["text"])
    np.testing.assert_allclose(np.vstack([proba for *_, proba in results]), expected, atol=1e-5)


def test_labels_and_shares_are_those_of_one_process_though_a_worker_is_killed(
    client, models, table, rows, tmp_path
):
    def labelled(part, model):
        return part.assign(predicted=model.predict(part["text"]))

    def summary(part, model):
        if 200 in part.index and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return [
            model.estimate_shares(part["text"], part["year"], part["label"], part["weight"], partial=True)
        ]

    classifier, sent = models["classifier"], {name: dask.delayed(model) for name, model in models.items()}
    meta = {**rows.dtypes, "predicted": str}
    parts = [dask.delayed(summary)(part, sent["classifier"]) for part in rows.to_delayed()]
    total, *frames = dask.compute(
        dask.bag.from_delayed(parts).sum(),
        *(rows.map_partitions(labelled, own, meta=meta) for own in sent.values()),
    )
    assert (tmp_path / "killed").exists()
    assert [frame["predicted"].tolist() for frame in frames] == [
        classifier.predict(table["text"]).tolist()
    ] * 2
    expected = classifier.estimate_shares(table["text"], table["year"], table["label"], table["weight"])
    found = classifier.estimate_shares(total)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), atol=1e-4)
    assert found.n_audited.sum() == 75 and found.n_texts.tolist() == [171, 229]
