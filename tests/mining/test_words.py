import errno
import json
import random
import re
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
from typer.testing import CliRunner

from ir_engine import Index, IREngineError, NotFoundError, UsageError
from ir_engine.cli.app import app
from ir_engine.mining.words import ppmi
from ir_engine.util import progress

SPACES = ["ppmi", "random", "lsa"]
TOPICS = {
    "space": "orbit rockets satellite capsule launch gravity comet lunar thruster module",
    "cooking": "garlic butter saucepan onions simmering pepper crème recipe flour oven",
    "sailing": "anchor harbour mast rudder keel tide regatta hull galley voyage",
}
WORDS = {topic: words.split() for topic, words in TOPICS.items()}


def generate_records(count=150, seed=0):
    generator = random.Random(seed)
    for record_index in range(count):
        topic = list(WORDS)[record_index % 3]
        text = " and the ".join(generator.choices(WORDS[topic], k=8))
        suffix = ". The new heat shield is for the " + generator.choice(WORDS[topic]) if topic == "space" else ""
        yield {"id": f"{seed}-{record_index}", "text": text + suffix, "shelf": "attic"}


@pytest.fixture
def index(build):
    return build(list(generate_records()), themes=3)


def get_texts(entries):
    return [entry.text for entry in entries]


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("hash", [None, "lsh", "fly"])
def test_neighbours_are_surface_forms_of_the_same_topic(build, space, hash):
    neighbours = build(list(generate_records()), themes=8).words("Onion", 5, space=space, hash=hash)
    assert len(neighbours) == 5
    assert set(get_texts(neighbours)) <= set(WORDS["cooking"]) - {"onions"}
    assert [entry.similarity for entry in neighbours] == sorted(
        (entry.similarity for entry in neighbours), reverse=True
    )


@pytest.mark.parametrize("space", SPACES)
def test_phrases_are_queries_and_neighbours(index, space):
    vectors = index.word_space(space)
    assert vectors.counts[vectors.words.index("heat shield")] == 50
    assert "heat shield" in get_texts(index.words("orbit", 20, space=space))
    assert "heat shield" not in get_texts(index.words("Heat Shields", 20, space=space))
    assert vectors.similarity("heat shield", "orbit") > vectors.similarity("heat shield", "garlic") + 0.2


def test_neighbours_exclude_unrelated_words(index):
    assert set(get_texts(index.words("anchor", 1000))) == set(WORDS["sailing"]) - {"anchor"}
    assert "crème" in get_texts(index.words("garlic", 1000))


def test_word_sequence_gets_the_mean_vector(index):
    space = index.word_space()
    assert space.similarity("anchor of garlic", "anchor") == pytest.approx(0.5**0.5, abs=1e-3)
    assert {"anchor", "garlic"}.isdisjoint(get_texts(space.nearest("anchor of garlic", 30)))


def count_windows(documents):
    counts = Counter()
    for words in documents:
        for position, word in enumerate(words):
            for other_position, other in enumerate(words):
                if 0 < abs(position - other_position) <= 5:
                    counts[word, other] += 6 - abs(position - other_position)
    return counts


@pytest.fixture
def index_and_counts(build):
    """An index of documents of many lengths, and their window counts."""
    generator = random.Random(1)
    documents = [generator.choices(WORDS["sailing"], k=generator.randrange(14)) for _ in range(40)]
    index = build([" of the ".join(words) for words in documents], themes=0, phrases=False)
    return index, count_windows(documents)


def test_ppmi_space_equals_reference_implementation(index_and_counts):
    index, counts = index_and_counts
    space = index.word_space()
    matrix = np.array([[counts[word, other] for other in space.words] for word in space.words], float)
    expected = np.outer(matrix.sum(axis=1), matrix.sum(axis=0)) / matrix.sum()
    weights = np.log(np.maximum(matrix / expected, 1)) * np.sqrt(matrix)
    left, singular_values, _ = np.linalg.svd(weights / np.linalg.norm(weights, axis=1, keepdims=True))
    vectors = left * np.sqrt(singular_values)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(space.vectors @ space.vectors.T, vectors @ vectors.T, atol=2e-3)


def test_traces_account_for_the_whole_random_vector(index_and_counts):
    index, counts = index_and_counts
    space = index.word_space("random", 8)
    dimension_words = [get_texts(space.trace(dimension, k=99)) for dimension in range(8)]
    assert Counter(word for words in dimension_words for word in words) == dict.fromkeys(WORDS["sailing"], 2)
    sums = np.array([sum(counts["mast", word] for word in words) for words in dimension_words])
    np.testing.assert_allclose(space.unweighted().vector("mast"), sums / np.linalg.norm(sums), atol=1e-6)
    for dimension, words in enumerate(dimension_words):
        traced = {context.text: context.weight for context in space.trace(dimension, "masts", 99)}
        assert traced == {word: counts["mast", word] for word in words}


def test_a_phrase_has_the_contexts_around_it(build):
    index = build([f"tide {word}. A heat shield. Keel" for word in WORDS["cooking"] * 3])
    space = index.word_space("random", 16)
    traced = {
        entry.text: entry.weight for dimension in range(16) for entry in space.trace(dimension, "heat shield", 99)
    }
    assert traced == {"keel": 150, "tide": 120} | dict.fromkeys(WORDS["cooking"], 15)


def test_an_updated_random_space_equals_a_fresh_build(build):
    live_records = {record["id"]: record for record in generate_records(400)}
    live_records["rare"] = {"id": "rare", "text": "wombat anchor"}
    index = build(list(live_records.values()), themes=0, phrases=False)
    space = index.word_space("random", 64)
    assert "wombat" not in space
    for commit in range(1, 9):  # Enough commits for segments to merge.
        added = [*generate_records(12, commit), {"id": f"0-{commit}", "text": "wombat burrow garlic"}]
        index.add(added)
        deleted_ids = [f"0-{100 + commit}", f"{commit}-3"]
        index.delete(deleted_ids)
        live_records = {
            id: record
            for id, record in (live_records | {record["id"]: record for record in added}).items()
            if id not in deleted_ids
        }
        space = index.word_space("random", since=space)
    expected = build(list(live_records.values())[::-1], themes=0, phrases=False).word_space("random", 64)
    assert "wombat" in space
    assert space.words == expected.words
    assert np.array_equal(space.vectors, expected.vectors)


def test_an_updated_random_space_follows_a_refit_and_its_new_phrases(index):
    space = index.word_space("random", 64)
    index.add({"id": f"n{word}", "text": f"Add the olive oil to the {word}"} for word in WORDS["cooking"])
    index.delete(["0-0", "0-1"])
    index.refit()
    space = index.word_space("random", since=space)
    assert {"olive oil", "heat shield"} <= set(space.words)
    assert np.array_equal(space.vectors, Index.open(index.path).word_space("random", 64).vectors)
    with pytest.raises(UsageError, match="Only a random space"):
        index.word_space("ppmi", since=space)


@pytest.mark.parametrize("space", SPACES)
def test_spaces_exclude_deleted_words_and_spellings(build, space):
    index = build([*generate_records(), {"id": "x", "text": "wombat anchors " * 60}], themes=8)
    assert {"wombat", "anchors"} <= set(index.word_space(space).words)
    index.delete(["x"])
    assert {"wombat", "anchors"}.isdisjoint(index.word_space(space).words + get_texts(index.content_words(None)))
    assert "anchor" in index.word_space(space).words


def test_pruning_bounds_the_counts_and_keeps_the_topics(index, monkeypatch):
    unpruned = index.word_space(dimensions=100).vectors
    monkeypatch.setattr(ppmi, "_MAX_NONZEROS", 250)
    pruned = index.word_space(dimensions=101)
    assert not np.allclose(pruned.vectors @ pruned.vectors.T, unpruned @ unpruned.T, atol=0.01)
    assert set(get_texts(pruned.nearest("anchor", 3))) < set(WORDS["sailing"])


def test_content_words_rank_by_burstiness(build):
    # Every tenth document is long, and half of those are about zebras.
    long_texts = {0: "the note " * 20 + "zebra " * 8, 10: "the note " * 24}
    index = build(
        [long_texts.get(record_index % 20, "the" if record_index % 2 else "note") for record_index in range(200)]
    )
    ranking = index.content_words(None)
    assert (ranking[0].text, ranking[0].documents, ranking[0].count) == ("zebra", 10, 80)
    assert ranking[0].rarity == pytest.approx(np.log2(20))
    assert set(get_texts(ranking[1:])) == {"the", "note"}
    assert ranking[1].burstiness < 0.1
    assert index.content_words(1) == ranking[:1]


def test_export_round_trips_and_preserves_other_files(index, tmp_path):
    space, path = index.word_space(), tmp_path / "vectors.txt"
    index.word_space("random").export(path)
    space.export(path)
    header, *lines = (line.split(" ") for line in path.read_text("utf-8").splitlines())
    assert header == [str(len(space)), str(space.dimensions)]
    assert [line[0] for line in lines] == [word.replace(" ", "_") for word in space.words]
    np.testing.assert_allclose(np.array([line[1:] for line in lines], float), space.vectors, atol=1e-6)
    path.write_text("my notes\n")
    for target in (path, tmp_path, tmp_path / "missing" / "vectors.txt", path / "below"):
        with pytest.raises(UsageError, match=re.escape(str(target))):
            space.export(target)
    assert path.read_text() == "my notes\n"


@pytest.mark.parametrize(
    "content",
    [
        "",
        "3 2\n1 2\n2 3\n",  # An edge list.
        "2 2\na 0 1\nb 1 0\n",  # An adjacency matrix.
        "2 2\nking 0.31 1.7\nqueen 0.2 -0.4\n",  # Another tool's vectors.
        "1 2\nking 0.6 0.8\nmy notes\n",
        "2 2\nking 0.6 0.8\n",
        "2024 12\n",
    ],
)
def test_export_preserves_files_that_resemble_an_export(index, tmp_path, content):
    path, link = tmp_path / "data.txt", tmp_path / "link.txt"
    path.write_text(content)
    link.symlink_to(path)
    for target in (path, link):
        with pytest.raises(UsageError, match="not an export"):
            index.word_space().export(target)
    assert path.read_text() == content


def test_export_preserves_index_files(index):
    for path in list(index.path.iterdir()):
        with pytest.raises(UsageError):
            index.word_space().export(path)
    index.check()


def test_failed_export_preserves_the_previous_file(index, tmp_path):
    path = tmp_path / "output" / "vectors.txt"
    path.parent.mkdir()
    space = index.word_space()
    index.word_space("random").export(path)
    expected = path.read_bytes()

    def raise_disk_full(amount):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        progress.watch_progress(lambda label, total: nullcontext(raise_disk_full)),
        pytest.raises(IREngineError, match="space"),
    ):
        space.export(path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], expected)


@pytest.mark.parametrize(
    ("word", "message"),
    [("zebra", "'zebra' is in no title"), ("attic", "no title"), ("the", "Stopwords"), ("?!", "no word")],
)
def test_unknown_word_error_names_the_cause(index, word, message):
    with pytest.raises(NotFoundError, match=message):
        index.words(word)


def test_errors_distinguish_rare_and_unfitted_words(build):
    index = build([*generate_records(400), {"id": "x", "text": "wombat anchor"}])
    with pytest.raises(NotFoundError, match="too rare"):
        index.words("wombat")
    index.add([{"id": "y", "text": "wombat anchor quokka quokka"}])
    assert "wombat" in index.word_space()
    with pytest.raises(NotFoundError, match="refit"):
        index.words("quokka", space="lsa")


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("documents", [["kite"], ["", "the", "kite", "?!"], ["the of"]])
def test_too_small_corpus_raises_usage_error(build, documents, space):
    index = build(documents)
    with pytest.raises(UsageError, match=r"too little text|no content words"):
        index.word_space(space)
    index.delete([document.id for document in index])
    for operation in (lambda: index.word_space(space), lambda: index.words("kite", space=space), index.content_words):
        with pytest.raises(IREngineError):
            operation()


@pytest.mark.parametrize(
    "options",
    [{"k": 0}, {"space": "glove"}, {"hash": "md5"}, {"dimensions": 1}, {"space": "lsa", "dimensions": 2}],
)
def test_invalid_arguments_are_rejected(index, options):
    with pytest.raises(UsageError):
        index.words("orbit", **options)


def test_words_command(index, tmp_path):
    def run_command(*arguments):
        return CliRunner().invoke(app, ["words", "-i", str(index.path), *arguments])

    def run_json_command(*arguments):
        return json.loads(run_command(*arguments, "--json").stdout)

    neighbours = run_json_command("heat", "shield", "-k", "3", "--space", "random", "--hash", "lsh")["neighbours"]
    assert [entry["text"] for entry in neighbours] == get_texts(
        index.words("heat shield", 3, space="random", hash="lsh")
    )
    assert index.words("anchor")[0].text in run_command("anchor").stdout
    ranking = run_json_command("--content", "-k", "1000")
    assert [word["text"] for word in ranking["content"] + ranking["function"]] == get_texts(index.content_words(None))
    assert "more)" in run_command("--content", "-k", "2").stdout
    assert len(run_json_command("--trace", "1", "--dimensions", "4", "-k", "3")["contexts"]) == 3
    assert run_json_command("--export", str(tmp_path / "out.txt"))["words"] == len(index.word_space())
    assert run_command("zebra").exit_code == 1
    for arguments in ([], ["orbit", "--content"], ["--trace", "0", "--space", "lsa"], ["--trace", "1000"]):
        assert run_command(*arguments).exit_code == 2
