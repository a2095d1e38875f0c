"""A real scheduler and two worker processes must give the results of one machine, even if a worker is killed."""

import json
import random
from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks.dask_cluster import start_cluster
from ir_engine import Index, IREngineError, find_duplicates
from ir_engine.cli import main
from ir_engine.indexing.writer import IndexWriter
from ir_engine.util import executor, progress

QUERIES = ["w0t1x w0t2x", "w3t5x", "green tea", '"green tea" w1t1x']


@pytest.fixture(autouse=True)
def use_small_batches(monkeypatch):
    monkeypatch.setattr(IndexWriter, "batch_bytes", 30_000)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    rng = random.Random(0)
    texts = []
    for index in range(1500):
        topic = int(6 * rng.random() ** 2)
        words = [f"w{topic}t{int(60 * rng.random() ** 2)}x" for _ in range(30)]
        texts.append(f"{rng.choice(texts)} too" if index % 25 == 24 else f"We drank green tea. {', '.join(words)}")
    path = tmp_path_factory.mktemp("cluster") / "corpus.jsonl"
    path.write_text("".join(json.dumps({"id": index, "text": text}) + "\n" for index, text in enumerate(texts)))
    return path


@pytest.fixture
def local_index(build, corpus):
    return build(corpus, themes=6)


@pytest.fixture
def cluster(tmp_path):
    with start_cluster(tmp_path, 2) as cluster:
        yield cluster


def list_groups(report):
    return [(group.kept, [(copy.id, copy.similarity) for copy in group.copies]) for group in report.groups]


def assert_same_results(index, local_index):
    for query in QUERIES:
        actual, expected = index.search(query, 50, "keyword"), local_index.search(query, 50, "keyword")
        assert actual.ids
        assert (actual.ids, actual.scores) == (expected.ids, expected.scores)
    assert index.phrases() == local_index.phrases() != []
    vectors = [each.reader.read_vectors(each.reader.list_doc_ids()) for each in (index, local_index)]
    assert np.abs(vectors[0] - vectors[1]).max() < 0.02  # One or two quantization steps.


def kill_during(process, step_label):
    """Kill `process` when the build step `step_label` first reports progress."""

    @contextmanager
    def report_step(label, total):
        yield lambda amount: process.kill() if label == step_label else None

    return progress.watch_progress(report_step)


def test_a_cluster_gives_the_results_of_one_machine(build, corpus, local_index, cluster, tmp_path, monkeypatch):
    from distributed import Client

    monkeypatch.chdir(corpus.parent)  # The workers run elsewhere, so a relative path has to be resolved for them.
    with Client(cluster.address, set_as_default=False) as client:
        index = build(corpus.name, themes=6, scheduler=client)
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(task_counts) == 2
    assert min(task_counts.values()) > 5
    assert_same_results(index, local_index)
    expected = list_groups(find_duplicates(corpus))
    assert len(expected) > 40
    assert list_groups(find_duplicates(corpus.name, scheduler=cluster.address, scratch=tmp_path)) == expected
    assert list_groups(index.duplicates(scheduler=cluster.address, scratch=tmp_path)) == expected
    arguments = ["index", corpus.name, "-i", str(tmp_path / "cli"), "--themes", "6", "--scheduler", cluster.address]
    monkeypatch.setattr("sys.argv", ["ir-engine", *arguments])
    with pytest.raises(SystemExit) as exit_info:
        main()
    assert not exit_info.value.code
    assert_same_results(Index.open(tmp_path / "cli"), local_index)


@pytest.mark.parametrize("step_label", ["Indexing", "Computing the SVD"])
def test_killing_a_worker_changes_nothing(build, corpus, local_index, cluster, step_label):
    with kill_during(cluster.workers[0], step_label):
        index = build(corpus, themes=6, scheduler=cluster.address)
    assert cluster.workers[0].poll() is not None
    assert_same_results(index, local_index)
    assert len(list(index.path.iterdir())) == len(list(local_index.path.iterdir()))


def test_losing_the_scheduler_leaves_the_old_index(build, corpus, cluster):
    old_index = build(["red kite"])
    with kill_during(cluster.scheduler, "Indexing"), pytest.raises(IREngineError, match="nothing was changed"):
        Index.build(old_index.path, corpus, replace=True, scheduler=cluster.address)
    assert Index.open(old_index.path).search("kite").ids == ["a"]
    assert old_index.add([{"text": "heron"}]).documents == 2


def test_losing_every_worker_is_an_error_and_leaves_the_old_index(build, corpus, cluster, monkeypatch):
    monkeypatch.setattr(executor, "NO_WORKERS_TIMEOUT_SECONDS", 1)
    old_index = build(["red kite"])

    class AllWorkers:
        def kill(self):
            for process in cluster.workers:
                process.kill()

    with kill_during(AllWorkers(), "Indexing"), pytest.raises(IREngineError, match=r"nothing was changed.*no workers"):
        Index.build(old_index.path, corpus, replace=True, scheduler=cluster.address)
    assert Index.open(old_index.path).search("kite").ids == ["a"]
    assert old_index.add([{"text": "heron"}]).documents == 2
