"""Clusters, themes and lists of ids as filters of a search."""

import json
import random
import subprocess
import sys
from collections import Counter

import pytest

from ir_engine import Index, NotFoundError, UsageError
from ir_engine.web import create_app

TOPICS = {
    "space": "orbit rocket launch satellite lunar booster payload shuttle telescope comet",
    "food": "flour butter oven dough recipe sugar yeast pastry garlic saucepan",
    "sport": "goalie referee stadium league striker penalty coach tournament trophy midfield",
    "law": "statute verdict plaintiff appeal jury witness tribunal attorney contract lawsuit",
}


def make_records(count_per_topic=40, seed=0, prefix=""):
    generator = random.Random(seed)
    return [
        {
            "id": f"{prefix}{topic}{number}",
            "text": " ".join(generator.choices(words.split(), k=8) + ["report"] * (number % 2)),
            "topic": topic,
            "year": 2000 + number % 5,
        }
        for number in range(count_per_topic)
        for topic, words in TOPICS.items()
    ]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    records = make_records()
    records.append(records[0] | {"id": "copy"})
    return Index.build(tmp_path_factory.mktemp("subsets") / "index", records, themes=8, phrases=False)


@pytest.fixture(params=["cluster", "theme", "within"])
def subset(request, index):
    """The keyword argument of a subset that contains "space0"."""
    if request.param == "cluster":
        return {"cluster": next(cluster.number for cluster in index.clusters() if "space0" in cluster.members)}
    if request.param == "theme":
        return {"theme": index.themes(index.get("space0"))[0].number}
    return {"within": ["law3", "copy", "space0", "food1", "space7", "space2", "space9", "space5"]}


def test_empty_query_lists_members_in_order(index):
    for cluster, island in zip(index.clusters(), index.atlas().islands, strict=True):
        results = index.search("", len(index), cluster=cluster.number)
        assert tuple(results.ids) == cluster.members
        assert (results.total, island.number, island.size) == (cluster.size, cluster.number, cluster.size)
    for theme in index.themes():
        assert tuple(index.search("", 5, theme=theme.number).ids) == theme.documents
    assert index.search("", within=iter(["law3", "food1", "law3"])).ids == ["law3", "food1"]
    assert index.search("orbit", within=[]).ids == []


def test_document_is_a_member_of_its_strongest_theme(index):
    members = {theme.number: index.search("", len(index), theme=theme.number).ids for theme in index.themes()}
    for document in index:
        assert document.id in members[index.themes(document)[0].number]
    assert max(map(len, members.values())) < len(index)


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "theme"])
@pytest.mark.parametrize("query", ["", "*", "year:>2000", "orbit", "report jury", "rocket OR lunar -comet"])
def test_pages_totals_facets_and_export_agree(index, subset, query, mode):
    members = set(index.search("", len(index), **subset).ids)
    matches = members & set(index.search(query or "*", len(index), "keyword").ids)
    results = index.search(query, len(index), mode, **subset)
    assert matches == {hit.id for hit in results if not hit.by_theme}
    assert set(results.ids) <= members
    assert results.total == len(matches) > 0
    pages = [index.search(query, 7, mode, offset=offset, **subset).ids for offset in range(0, len(results), 7)]
    assert [id for page in pages for id in page] == results.ids
    years = Counter(index.get(id).extras["year"] for id in matches)
    assert results.facets("year") == years
    counts = index.count_facets(query, where={"year": ["2001"]}, **subset)["year"]
    assert Counter(counts) == Counter({str(year): count for year, count in years.items()})
    lines = "".join(index.stream_export(query, "jsonl", mode, **subset)).splitlines()
    assert [json.loads(line)["id"] for line in lines] == results.ids


def test_sorting_and_folding_keep_the_subset(index, subset, tmp_path):
    members = index.search("", len(index), **subset).ids
    hits = index.search("", len(index), sort="-year", **subset)
    assert hits.ids == sorted(members, key=lambda id: (-index.get(id).extras["year"], id))
    folded = index.search("", len(index), fold=True, **subset)
    assert len(folded) < len(members)
    assert sorted(id for hit in folded for id in (hit.id, *hit.copies)) == sorted(members)
    assert index.export("", tmp_path / "hits.csv", **subset) == len(members)


def test_subset_changes_no_score(index, subset):
    members = set(index.search("", len(index), **subset).ids)
    expected = [(hit.id, pytest.approx(hit.score)) for hit in index.search("orbit", len(index)) if hit.id in members]
    results = index.search("orbit", len(index), **subset)
    assert [(hit.id, hit.score) for hit in results] == expected
    assert results.understood == "orbit"


def test_subsets_intersect(index):
    members = index.clusters()[0].members
    within = [members[3], index.clusters()[1].members[0], members[1]]
    assert index.search("", cluster=0, within=within).ids == [members[1], members[3]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cluster": 99}, NotFoundError, "no cluster 99"),
        ({"theme": 8}, NotFoundError, "no theme 8"),
        ({"cluster": -1}, UsageError, "cluster"),
        ({"theme": "space"}, UsageError, "theme"),
        ({"within": "law3"}, UsageError, "list of document ids"),
        ({"within": ["absent"]}, NotFoundError, "absent"),
    ],
)
def test_invalid_subset_is_reported(index, options, error, message):
    with pytest.raises(error, match=message):
        index.search("orbit", **options)


def test_only_within_works_without_themes(build):
    index = build(["red fox", "red hen"], themes=0, phrases=False)
    assert index.search("red", within=["b"]).ids == ["b"]
    for name in ("cluster", "theme"):
        with pytest.raises(UsageError, match="without themes"):
            index.search("red", **{name: 0})


@pytest.mark.parametrize("name", ["cluster", "theme"])
def test_api_and_command_line_agree_with_python(index, name, tmp_path):
    expected = index.search("", len(index), **{name: 1}).ids
    client = create_app(index).test_client()
    assert [hit["id"] for hit in client.get(f"/api/search?{name}=1&k=1000").json["hits"]] == expected
    assert [json.loads(line)["id"] for line in client.get(f"/api/export?{name}=1").text.splitlines()] == expected
    assert client.get(f"/api/search?{name}=99").status_code == 404
    path = tmp_path / "hits.jsonl"
    command = [sys.executable, "-m", "ir_engine", "search", f"--{name}=1", "-i", index.path, "--json", "--export", path]
    assert json.loads(subprocess.check_output(command))["total"] == len(expected)
    assert [json.loads(line)["id"] for line in path.read_text().splitlines()] == expected


def test_ordinary_search_does_not_import_mining(index):
    script = "import sys, ir_engine; ir_engine.Index.open(sys.argv[1]).search('orbit'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, index.path], text=True).split()
    assert "ir_engine.search.searcher" in modules
    assert "ir_engine.mining" not in modules
