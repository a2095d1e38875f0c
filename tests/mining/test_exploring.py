import itertools
import json
import random
from collections import Counter

import numpy as np
import pytest
from typer.testing import CliRunner

from ir_engine import Index, IREngineError
from ir_engine.cli.app import app
from ir_engine.errors import NotFoundError, UsageError
from ir_engine.lsa import cluster_model, labels
from ir_engine.lsa.labels import get_theme_labels
from ir_engine.mining import classification, projection

TOPICS = {
    "space": "heat shield,orbit,rockets,satellites,launch,capsule,gravity,telescope,comet,boosters",
    "cooking": "olive oil,onions,garlic,simmering,butter,pepper,saucepan,dough,vinegar,batteries",
    "sailing": "anchor,keel,harbour,rigging,tides,rudder,mast,jib,mooring,compass",
}
TERMS = {topic: terms.split(",") for topic, terms in TOPICS.items()}
WORDS = {topic: set(terms.replace(",", " ").split()) for topic, terms in TOPICS.items()}
AMBIGUOUS = {"space": "Mercury", "cooking": "mercury"}


def generate_records(count=150, seed=0):
    """Yield documents that cycle through three topics. Two of the topics use the word "mercury"."""
    generator = random.Random(seed)
    for record_index, topic in zip(range(count), itertools.cycle(TOPICS), strict=False):
        terms = generator.choices(TERMS[topic], [4, 3, 3, 2, 2, 1, 1, 1, 1, 1], k=10)
        if topic in AMBIGUOUS:
            terms.insert(generator.randrange(10), AMBIGUOUS[topic])
        yield {"id": f"{topic}-{record_index}", "title": terms[0], "text": ", the ".join(terms[1:]), "topic": topic}


def get_topic(id):
    return id.partition("-")[0]


def make_partly_labelled_records(labelled_count=60):
    return [
        record if position < labelled_count else record | {"topic": None}
        for position, record in enumerate(generate_records())
    ]


def split_words(terms):
    return [word for term in terms for word in term.split()]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return Index.build(tmp_path_factory.mktemp("exploring") / "index", make_partly_labelled_records(), themes=3)


def test_each_theme_has_distinct_surface_forms_of_one_topic(index):
    themes = index.themes()
    assert {get_topic(theme.documents[0]) for theme in themes} == set(TOPICS)
    assert sum(theme.share for theme in themes) == pytest.approx(1)
    for theme in themes:
        (topic,) = {get_topic(id) for id in theme.documents}
        theme_words = split_words(theme.terms)
        assert set(theme_words) <= WORDS[topic] | {"mercury"}
        assert len(theme_words) == len(set(theme_words))
        assert theme.label == ", ".join(theme.terms[:3]) == get_theme_labels(index.reader)[theme.number]
        assert theme.titles == tuple(index.get(id).title for id in theme.documents)
    assert {"heat shield", "olive oil"} <= {term for theme in themes for term in theme.terms}


def test_themes_of_a_word_a_text_and_a_document(index):
    assert "anchor" in index.themes("rudders")[0].terms
    assert "anchor" in index.themes(index.get("sailing-2"))[0].terms
    assert index.themes("anchor")[0].share > 0.9
    assert {get_topic(theme.documents[0]) for theme in index.themes("orbit and onions")} == {"space", "cooking"}
    with pytest.raises(NotFoundError, match="zebra"):
        index.themes("zebra")


def test_themes_are_independent_of_chunk_size(index, monkeypatch):
    monkeypatch.setattr(labels, "_CHUNK_SIZE", 7)
    for chunked, expected in zip(Index.open(index.path).themes(), index.themes(), strict=True):
        assert chunked.documents == expected.documents
        assert chunked.share == pytest.approx(expected.share, abs=1e-5)


def assert_one_cluster_per_topic(clusters, size):
    assert [cluster.size for cluster in clusters] == [len(cluster.members) for cluster in clusters] == [size] * 3
    for cluster in clusters:
        (topic,) = set(map(get_topic, cluster.members))
        assert set(split_words(cluster.terms[:3])) <= WORDS[topic]


@pytest.mark.parametrize("k", [None, 3])
def test_clusters_are_the_topics(index, k):
    assert_one_cluster_per_topic(index.clusters(k), 50)


def test_documents_outside_the_fitted_sample_are_assigned(index, monkeypatch):
    monkeypatch.setattr(cluster_model, "_MAX_FITTED_DOCUMENTS", 40)
    assert_one_cluster_per_topic(index.clusters(3), 50)


def test_query_clusters_partition_the_hits(index):
    clusters = index.clusters(query="mercury")
    assert sorted(id for cluster in clusters for id in cluster.members) == sorted(index.search("mercury", 100).ids)
    assert [len(set(map(get_topic, cluster.members))) for cluster in clusters] == [1, 1]
    assert index.clusters(query="zebra") == []
    assert [cluster.members for cluster in index.clusters(5, query="id:space-0")] == [("space-0",)]


def test_clusters_of_words(index):
    clusters = [set(split_words(cluster.members)) - {"mercury"} for cluster in index.clusters(3, words=True)]
    assert sorted(map(sorted, clusters)) == sorted(map(sorted, WORDS.values()))


def test_categories_are_assigned_to_the_documents_that_lack_them(index):
    classifier = index.categorize("Topic")
    assert classifier.categories == dict.fromkeys(TOPICS, 20)
    assert (classifier.accuracy, classifier.baseline, classifier.tested) == (1, pytest.approx(1 / 3), 60)
    assert sorted(assignment.id for assignment in classifier.assignments) == sorted(
        record["id"] for record in make_partly_labelled_records()[60:]
    )
    assert all(
        assignment.category == get_topic(assignment.id) and 0.6 < assignment.confidence < 1
        for assignment in classifier.assignments
    )
    predictions = classifier.classify("Fry the onion in butter")
    assert predictions[0].category == "cooking"
    assert sum(prediction.confidence for prediction in predictions) == pytest.approx(1)
    assert [prediction.confidence for prediction in classifier.classify("zebra")] == pytest.approx([1 / 3] * 3)


def test_a_sample_of_the_examples_keeps_rare_categories(build, monkeypatch):
    monkeypatch.setattr(classification, "_SAMPLE_SIZE", 5)
    monkeypatch.setattr(classification, "_SAMPLE_SIZE_PER_CATEGORY", 4)
    classifier = build(
        [record for position, record in enumerate(generate_records()) if record["topic"] != "sailing" or position < 9]
    ).categorize("topic")
    assert classifier.tested < 20
    assert classifier.classify("anchor and keel")[0].category == "sailing"


@pytest.mark.parametrize(
    "make_record",
    [
        lambda text, label: {"text": text, "label": label},
        # No column is a known name for text, so the label is part of the body.
        lambda text, label: {"remark": text, "label": label},
        lambda text, label: {"remark": text, "about": {"label": label}},
    ],
)
def test_labels_unrelated_to_the_text_cannot_be_learned(build, make_record):
    generator = random.Random(1)
    index = build([make_record(record["text"], generator.choice(["red", "green"])) for record in generate_records(300)])
    classifier = index.categorize(next(name for name in index.reader.fields if "label" in name))
    assert classifier.accuracy < 0.62
    assert classifier.classify("orbit rockets red")[0].confidence < 0.7


def test_duplicates_do_not_inflate_cross_validated_accuracy(build):
    generator = random.Random(2)
    texts = [(f"w{position}a w{position}b w{position}c", generator.choice("xy")) for position in range(100)] * 3
    index = build([{"id": position, "text": text, "label": label} for position, (text, label) in enumerate(texts)])
    assert index.categorize("label").accuracy < 0.7


def test_category_values_ignore_case_and_spacing(build):
    spellings = [str, str, str, str.upper, " {} ".format, lambda topic: [topic], lambda topic: " "]
    records = [
        record | {"topic": spellings[position % 7](record["topic"])}
        for position, record in enumerate(generate_records(84))
    ]
    classifier = build(records).categorize("topic")
    assert classifier.categories == dict.fromkeys(TOPICS, 24)
    assert len(classifier.assignments) == 12


def test_numbers_and_several_values_are_categories(build):
    field_values = {"space": 1, "cooking": 2.0, "sailing": ["sea", "wind"]}
    classifier = build(
        [record | {"topic": field_values[record["topic"]]} for record in generate_records(60)]
    ).categorize("topic")
    assert classifier.categories == {"1": 20, "2": 20, "sea": 20, "wind": 20}
    assert classifier.accuracy == 1
    assert {prediction.category for prediction in classifier.classify("anchor keel")[:2]} == {"sea", "wind"}


@pytest.mark.parametrize("k", [None, 2])
def test_senses_follow_the_contexts(index, k):
    senses = index.senses("mercury", k)
    assert [(sense.uses, sense.share) for sense in senses] == [(50, 0.5)] * 2
    for sense in senses:
        (topic,) = {get_topic(use.id) for use in sense.examples}
        assert set(split_words(sense.terms)) <= WORDS[topic]
        for use in sense.examples:
            document = index.get(use.id)
            assert use.word == AMBIGUOUS[topic]
            assert use.before + use.word + use.after in f"{document.title} {document.text}"
    planet, metal = senses.which("A launch into orbit around Mercury"), senses.which("butter, garlic and onions")
    assert (get_topic(planet.examples[0].id), get_topic(metal.examples[0].id)) == ("space", "cooking")
    mixed_text = "mercury orbit rockets" + " and so on" * 20 + " onions garlic mercury"
    assert (senses.which(mixed_text, 0), senses.which(mixed_text, len(mixed_text))) == (planet, metal)
    with pytest.raises(NotFoundError, match="neither"):
        senses.which("zebra")


def test_a_few_sentences_are_enough_for_senses_and_clusters(build):
    country = [
        "Jordan is a kingdom in the Middle East whose capital is Amman.",
        "The king of Jordan met the president of Syria at the border.",
        "Refugees from Syria crossed the border into Jordan.",
        "Petra, in the desert of Jordan, draws tourists to the kingdom.",
        "The government of Jordan in Amman raised fuel prices.",
        "Israel and Jordan share water from the river along their border.",
    ]
    player = [
        "Michael Jordan scored 45 points for the Chicago Bulls.",
        "Jordan won six NBA championships with the Bulls.",
        "The basketball star Jordan retired after the season.",
        "Jordan hit the winning shot in the final game of the season.",
        "Nike sold basketball shoes named after Michael Jordan.",
        "Jordan averaged 30 points a game.",
    ]
    index = build(country + player)
    senses = index.senses("Jordan")
    assert [sense.uses for sense in senses] == [6, 6]
    assert {senses.which(text) for text in [*country, "a trip to Amman"]}.isdisjoint(
        senses.which(text) for text in [*player, "Jordan dunked for the Bulls"]
    )
    assert sorted("".join(sorted(cluster.members)) for cluster in index.clusters(2)) == ["abcdef", "ghijkl"]


def test_senses_of_a_phrase(index):
    uses = [use for sense in index.senses("heat shields") for use in sense.examples]
    assert {use.word for use in uses} == {"heat shield"}
    with pytest.raises(NotFoundError):
        index.senses("shield heat")


def test_one_long_document_can_contain_both_senses(build):
    texts = sorted(generate_records(60), key=lambda record: record["topic"])
    senses = build([" ".join(record["text"] for record in texts), "keel"]).senses("mercury", 2)
    assert senses.which("orbit rockets mercury launch") != senses.which("onions garlic mercury butter")


@pytest.mark.parametrize("max_points", [2000, 60])
def test_atlas_clusters_do_not_overlap(index, monkeypatch, max_points):
    monkeypatch.setattr(projection, "_MAX_POINTS", max_points)
    atlas, clusters = Index.open(index.path).atlas(), index.clusters()
    assert [(island.number, island.label, island.size) for island in atlas.islands] == [
        (cluster.number, cluster.label, cluster.size) for cluster in clusters
    ]
    assert min(max_points, 150) - 3 <= len(atlas.points) <= max_points
    assert all(point.id in clusters[point.cluster].members for point in atlas.points)
    positions = np.array([complex(point.x, point.y) for point in atlas.points])
    assert ((positions.real > 0) & (positions.real < 1) & (positions.imag > 0) & (positions.imag < 1)).all()
    point_clusters = np.array([point.cluster for point in atlas.points])
    distances = np.abs(positions[:, None] - positions) + np.eye(len(positions))
    assert distances.min() > 0.005
    assert distances[point_clusters[:, None] != point_clusters].min() > distances.min(axis=1).max()


def test_results_exclude_deleted_documents_and_their_words(build):
    index = build(list(generate_records()), themes=3)
    index.add(
        [{"id": f"space-x{position}", "text": "quasar quasar orbit", "topic": "secret"} for position in range(30)]
    )
    index.refit()
    assert "quasar" in repr(index.themes())
    index.delete([f"space-x{position}" for position in range(30)])
    output = repr([index.themes(), index.clusters(), index.clusters(words=True), index.atlas(), index.senses("orbit")])
    assert "quasar" not in output
    assert "space-x" not in output
    assert index.categorize("topic").categories == {"cooking": 50, "sailing": 50, "space": 50}
    with pytest.raises(NotFoundError):
        index.senses("quasar")


def test_clusters_include_added_documents_and_exclude_empty_ones(build):
    index = build(list(generate_records()), themes=3)
    index.add([{"id": "sailing-new", "text": "anchor and keel"}, {"id": "blank", "text": "?!"}])
    clusters = index.clusters(3)
    assert Counter(map(get_topic, clusters[0].members)) == {"sailing": 51}
    assert sum(cluster.size for cluster in clusters) == len(index) - 1
    assert index.themes(index.get("blank")) == []


def test_results_are_deterministic(build):
    first, second = (build(list(generate_records())) for _ in range(2))
    assert (first.themes(), first.clusters(), first.atlas()) == (second.themes(), second.clusters(), second.atlas())
    assert first.senses("mercury") == second.senses("mercury")


def test_identical_documents_are_one_cluster_and_one_sense(build):
    index = build(["red kite over the hill"] * 5)
    assert [cluster.size for cluster in index.clusters()] == [cluster.size for cluster in index.clusters(3)] == [5]
    assert [sense.uses for sense in index.senses("kite")] == [5]
    assert len({(point.x, point.y) for point in index.atlas().points}) == 5
    assert set(index.themes()[0].terms) <= {"red", "kite", "hill", "red kite"}


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda index: index.clusters(), "Too few documents"),
        (lambda index: index.clusters(3), "Ask for fewer"),
        (lambda index: index.clusters(0), "whole number"),
        (lambda index: index.clusters("many", words=True), "whole number"),
        (lambda index: index.clusters(query="kite", words=True), "not both"),
        (lambda index: index.senses("kite"), "Too few uses of 'kite'"),
        (lambda index: index.senses("zebra"), "No title or text contains 'zebra'"),
        (lambda index: index.senses("?!"), "one word"),
        (lambda index: index.categorize("size"), "Choose one of: colour"),
        (lambda index: index.categorize("title"), "Choose one of: colour"),
        (lambda index: index.categorize("colour"), "Too few examples"),
        (lambda index: index.themes(7), "not int"),
    ],
)
def test_invalid_requests_raise_descriptive_errors(build, operation, message):
    index = build([{"text": "red kite", "colour": "red"}, {"text": "blue heron", "colour": "blue"}])
    with pytest.raises(IREngineError, match=message):
        operation(index)


def test_field_with_too_many_values_is_rejected(build):
    with pytest.raises(UsageError, match="600 different values"):
        build([{"text": "kite", "serial": position} for position in range(600)]).categorize("serial")


def test_keyword_only_index_raises_usage_error(build):
    index = build(list(generate_records(9)), themes=0, phrases=False)
    for operation in (index.themes, index.clusters, index.atlas, lambda: index.senses("orbit")):
        with pytest.raises(UsageError, match="without themes"):
            operation()


def run_command(index, *arguments, exit_code=0):
    result = CliRunner().invoke(app, [*arguments, "-i", str(index.path)])
    assert result.exit_code == exit_code, result.output
    return result.stdout if exit_code == 0 else result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["themes"], "heat shield"),
        (["themes", "keel", "--documents"], "sailing-"),
        (["themes", "--id", "cooking-1"], "olive oil"),
        (["clusters"], "olive oil"),
        (["clusters", "mercury", "-k", "2"], "cooking-"),
        (["clusters", "--words", "-k", "3"], "rudder"),
        (["categorize", "topic"], "space-60"),
        (["categorize", "topic", "--text", "onions"], "cooking"),
        (["senses", "mercury"], "Mercury"),
        (["senses", "mercury", "--text", "mercury in orbit"], "space-"),
    ],
)
def test_commands_print_text_and_json(index, arguments, expected):
    assert expected in run_command(index, *arguments)
    assert expected in json.dumps(json.loads(run_command(index, *arguments, "--json")))


def test_commands_classify_a_text_in_json(index):
    output = json.loads(run_command(index, "senses", "mercury", "--text", "mercury in orbit", "--json"))
    assert "orbit" in output["senses"][output["which"]]["terms"]
    output = json.loads(run_command(index, "categorize", "topic", "--text", "onions", "--json"))
    assert output["guesses"][0]["category"] == "cooking"
    assert "zebra" in run_command(index, "senses", "zebra", exit_code=1)
