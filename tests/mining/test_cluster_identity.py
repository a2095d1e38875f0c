"""The corpus's clusters keep their numbers until the themes are fitted again."""

import random
import subprocess
import sys

import pytest

from ir_engine import Index
from ir_engine.lsa import cluster_model

SYLLABLES = [consonant + vowel for consonant in "bdgkmprt" for vowel in "aiou"]


def make_records(count, seed, topic_count=7):
    """Return records of overlapping, equally large topics, for which a new fit gives other numbers."""
    generator = random.Random(seed)
    words = [f"{first}{second}x" for first in SYLLABLES for second in SYLLABLES]
    return [
        {"id": f"{seed}-{number}", "text": " ".join(generator.choices(words[number % topic_count * 15 :][:25], k=12))}
        for number in range(count)
    ]


def get_assignments(index):
    return {id: cluster.number for cluster in Index.open(index.path).clusters() for id in cluster.members}


@pytest.mark.parametrize("sample_size", [100, 20_000])
def test_members_keep_their_cluster_through_deletions_additions_and_merges(build, monkeypatch, sample_size):
    monkeypatch.setattr(cluster_model, "_MAX_FITTED_DOCUMENTS", sample_size)
    index = build(make_records(280, 0), themes=12, phrases=False)
    clusters, expected = index.clusters(), get_assignments(index)
    assert len(clusters) > 3
    assert [cluster.size for cluster in clusters] == sorted((cluster.size for cluster in clusters), reverse=True)
    first_segment = index.reader.segments[0].ref.file
    for step in range(1, 13):
        deleted_id = clusters[0].members[step]
        del expected[deleted_id]
        (record,) = make_records(1, step)
        assert not index.delete(deleted_id).refitted
        assert not index.add([record]).refitted
        assignments = get_assignments(index)
        assert assignments == expected | {record["id"]: assignments[record["id"]]}
        assert [cluster.label for cluster in index.clusters()] == [cluster.label for cluster in clusters]
        expected = assignments
    assert first_segment not in index.reader.manifest.files  # A merge has dropped the deleted documents.
    index.refit()
    assert len(list(index.path.glob("*.model"))) == 1
    sizes = [cluster.size for cluster in index.clusters()]
    assert (sizes, sum(sizes)) == (sorted(sizes, reverse=True), len(index))


def test_new_process_gets_the_same_clusters(build):
    index = build(make_records(280, 0), themes=12, phrases=False)
    first, *others = index.clusters()
    index.delete(first.members[:10])
    script = "import sys, ir_engine; print([c.members for c in ir_engine.Index.open(sys.argv[1]).clusters()])"
    output = subprocess.check_output([sys.executable, "-c", script, index.path], text=True)
    assert output.strip() == str([first.members[10:], *(cluster.members for cluster in others)])


def test_cluster_without_members_keeps_its_number(build):
    index = build(make_records(280, 0), themes=12, phrases=False)
    clusters = index.clusters()
    emptied = clusters[-2]
    assert not index.delete(emptied.members).refitted
    expected = [(cluster.number, 0 if cluster is emptied else cluster.size) for cluster in clusters]
    assert [(cluster.number, cluster.size) for cluster in index.clusters()] == expected
    assert [(island.number, island.size) for island in index.atlas().islands] == expected
    assert index.clusters()[-2].terms == ()
    assert index.search("", cluster=emptied.number).total == 0
