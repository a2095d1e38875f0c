import json
import math
import random

import ir_measures
import pytest
from file_fixtures import write_files
from typer.testing import CliRunner

from ir_engine import SourceError, UsageError, evaluate
from ir_engine.cli.app import app
from ir_engine.evaluation.qrels import read_corpus_records

TEXTS = {"1": "kite kite", "2": "a kite over the long wide hill", "3": "blue heron", "two words": "heron pond"}


def write_jsonl(path, texts):
    path.write_text("".join(json.dumps({"_id": id, "text": text}) + "\n" for id, text in texts.items()))


@pytest.fixture
def collection_directory(tmp_path):
    """The first query has its relevant document at rank 2, and the second has no hits."""
    collection_directory = tmp_path / "judged"
    collection_directory.mkdir()
    write_jsonl(collection_directory / "corpus.jsonl", TEXTS)
    write_jsonl(collection_directory / "queries.jsonl", {"1": "KITE", "2": "zebra", "unjudged": "heron"})
    (collection_directory / "qrels.tsv").write_text("query-id\tcorpus-id\tscore\n1\t2\t1\n1\t1\t0\n2\t3\t2\n")
    return collection_directory


EXPECTED = pytest.approx({"nDCG@10": 0.5 / math.log2(3), "MAP": 0.25, "MRR": 0.25, "R@100": 0.5})


def test_every_mode_is_scored_and_a_query_without_hits_counts(collection_directory):
    evaluation = evaluate(collection_directory)
    assert (evaluation.documents, evaluation.queries) == (4, 2)
    assert evaluation.scores == {"hybrid": EXPECTED, "keyword": EXPECTED, "theme": EXPECTED}


@pytest.mark.parametrize(
    "content", [b"1\t2\t1\n2\t3\t2", b"1 0 2 1\n2 0 3 2\n", "q\td\ts\r\n1\t2\t1\r\n\r\n2\t3\t2.0\r\n".encode("utf-16")]
)
def test_qrels_formats_and_encodings(collection_directory, content):
    (collection_directory / "qrels.tsv").unlink()
    (collection_directory / "qrels").mkdir()
    (collection_directory / "qrels" / "test.tsv").write_bytes(content)
    assert evaluate(collection_directory, "keyword")["keyword"] == EXPECTED


def test_a_query_that_is_in_the_corpus_does_not_find_itself(collection_directory):
    write_jsonl(collection_directory / "queries.jsonl", {"3": "blue heron"})
    (collection_directory / "qrels.tsv").write_text("3\ttwo words\t1\n")
    assert evaluate(collection_directory, "hybrid", collection_directory / "run")["hybrid"]["MRR"] == 1
    assert (collection_directory / "run").read_text().split()[:4] == ["3", "Q0", "two%20words", "1"]


def test_only_title_and_text_are_searched(collection_directory):
    records = [{"_id": id, "text": text} for id, text in TEXTS.items()]
    records[2] |= {"metadata": {"keywords": "zebra"}, "abstract": "zebra", "author": "zebra"}
    (collection_directory / "corpus.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert evaluate(collection_directory, "keyword")["keyword"] == EXPECTED
    records[2]["title"] = "zebra"
    (collection_directory / "corpus.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert evaluate(collection_directory, "keyword")["keyword"]["MRR"] == 0.75


def test_corpus_reader_equals_an_index_of_the_file(tmp_path, build, caplog):
    path = tmp_path / "corpus.jsonl"
    lines = ['{"_id": "1", "text": "café"}', "{broken", '{"_id": "2", "title": "heron", "text": ""}']
    path.write_text("\n".join([*lines, '{"_id": "1", "text": "repeated id"}']), "utf-16")
    records = list(read_corpus_records(path))
    assert "row 2" in caplog.text and "1 of 2" in caplog.text
    assert [record["id"] for record in records] == ["1", "2"]
    index = build(path, themes=0, phrases=False)
    assert records == [{"id": document.id, "title": document.title, "text": document.text} for document in index]


def test_query_with_only_zero_grades_scores_zero(collection_directory, build):
    (collection_directory / "qrels.tsv").write_text("1\t1\t1\nunjudged\t3\t0\n")
    evaluation = evaluate(collection_directory, "keyword")
    assert evaluation.queries == 2
    assert set(evaluation["keyword"].values()) == {0.5}
    tuning = build([{"id": id, "text": text} for id, text in TEXTS.items()]).tune(collection_directory, themes=[2])
    assert tuning.queries == 2 and max(point.hybrid for point in tuning.points) <= 0.5


def test_run_file_reproduces_the_score_and_replaces_only_a_run(collection_directory):
    for _ in range(2):
        evaluation = evaluate(collection_directory, run_file=collection_directory / "run")
    run = ir_measures.read_trec_run(str(collection_directory / "run"))
    (average_precision,) = ir_measures.calc_aggregate([ir_measures.AP], {"1": {"2": 1}, "2": {"3": 2}}, run).values()
    assert average_precision == evaluation["hybrid"]["MAP"]
    with pytest.raises(UsageError, match="not replaced"):
        evaluate(collection_directory, run_file=collection_directory / "qrels.tsv")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("qrels.tsv", None, "has no qrels.tsv"),
        ("corpus.jsonl", None, "has no corpus.jsonl"),
        ("qrels.tsv", "1\t2\t1\n1\t3\thigh\n", r"qrels.tsv, line 2"),
        ("corpus.jsonl", "", "no document to index in .*corpus.jsonl"),
        ("qrels.tsv", "9\t2\t1\n", "ids agree"),
        ("qrels.tsv", "1\t2\t0\n", "grade above 0"),
        ("qrels.tsv", "1\telsewhere\t1\n", "'elsewhere'"),
        ("queries.jsonl", '{"_id": "1", "text": "kite"}\n{"_id": "2"}\n', r"queries.jsonl, line 2"),
        ("queries.jsonl", '{"_id": 1, "text": "a"}\n{"_id": "1", "text": "b"}\n', "earlier query"),
    ],
)
def test_errors_name_the_file_and_cause(collection_directory, name, text, message):
    (collection_directory / name).unlink() if text is None else (collection_directory / name).write_text(text)
    with pytest.raises(SourceError, match=message):
        evaluate(collection_directory)


@pytest.fixture
def topic_index(build):
    """Twelve topics, which two themes cannot separate."""
    generator = random.Random(0)
    texts = (" ".join(f"t{position % 12}w{generator.randrange(30)}" for _ in range(12)) for position in range(240))
    return build([{"id": position, "text": text} for position, text in enumerate(texts)], themes=2, phrases=False)


def test_tuning_on_judged_queries_finds_and_applies_a_better_number(topic_index, tmp_path):
    write_jsonl(tmp_path / "queries.jsonl", {str(topic): f"t{topic}w1" for topic in range(12)})
    (tmp_path / "qrels.tsv").write_text("".join(f"{position % 12}\t{position}\t1\n" for position in range(240)))
    tuning = topic_index.tune(tmp_path, themes=[12])
    assert ([point.themes for point in tuning.points], tuning.best, tuning.applied) == ([2, 12], 12, False)
    assert len(topic_index.themes()) == 2
    assert topic_index.tune(tmp_path, themes=[12], apply=True).applied
    assert len(topic_index.themes()) == 12


def test_held_out_queries_are_not_in_their_documents(topic_index, build):
    tuning = topic_index.tune(themes=[12])
    assert (tuning.queries, tuning.judged) == (240, False)
    assert all(0 < point.hybrid < 0.6 for point in tuning.points)  # A query left in its document would score 1.
    with pytest.raises(UsageError, match="judged queries"):
        build(["too short"]).tune()


def test_ranking_commands(collection_directory, build):
    path = str(build([{"id": id, "text": text} for id, text in TEXTS.items()]).path)

    def run_command(*arguments, exit_code=0):
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == exit_code, result.output
        return result.stdout

    assert json.loads(run_command("eval", str(collection_directory), "--mode", "hybrid", "--json"))["scores"] == {
        "hybrid": EXPECTED
    }
    assert "0.315" in run_command("eval", str(collection_directory))
    assert [hit["id"] for hit in json.loads(run_command("similar", "3", "-i", path, "--json"))["hits"]] == ["two words"]
    assert "Shared: heron" in run_command("compare", "grey heron", "--id", "3", "-i", path)
    assert json.loads(run_command("compare", "--id", "3", "--id", "3", "-i", path, "--json"))["similarity"] == 1
    run_command("compare", "heron", "-i", path, exit_code=2)
    assert "Keep" in run_command("tune", "--judged", str(collection_directory), "-i", path)


def test_the_corpus_may_be_a_subdirectory(collection_directory, build):
    (collection_directory / "corpus.jsonl").unlink()
    write_files(collection_directory / "site", {f"pages/{id}.txt": text for id, text in TEXTS.items()})
    write_files(collection_directory / "runs", {"a.txt": "kite", "b.txt": "kite"})
    with pytest.raises(SourceError, match="could be the corpus: runs, site"):
        evaluate(collection_directory)
    (collection_directory / "qrels.tsv").write_text("1\tsite/pages/2.txt\t1\n2\tsite/pages/3.txt\t2\n")
    evaluation = evaluate(collection_directory, "keyword")
    assert (evaluation.documents, evaluation["keyword"]) == (4, EXPECTED)
    write_jsonl(collection_directory / "queries.jsonl", {"1": "pages", "2": "pages"})  # Only the paths have it.
    index = build(collection_directory / "site", phrases=False)
    tuning = index.tune(collection_directory, themes=[2])
    assert (tuning.queries, tuning.judged) == (2, True)
    assert all(point.hybrid > 0 for point in tuning.points)
