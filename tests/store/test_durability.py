"""Updates equal a fresh build, and no failure leaves anything but the old index or the new.

`python -m benchmarks.durability` runs the same trials at full size.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_engine import Index, IREngineError
from ir_engine.store import commit
from tests.store import durability_trials as trials
from tests.store.durability_trials import SMALL_MODEL, WRITES, Trial, make_records, read_records

IDS = st.lists(st.integers(0, 25).map(str), min_size=1, max_size=12, unique=True)
STEPS = st.tuples(st.sampled_from(["add"] * 5 + ["delete"] * 2 + ["refit"]), IDS, st.integers(0, 9))


@settings(max_examples=8)
@given(st.lists(STEPS, min_size=8, max_size=16), st.sampled_from([0, 4]))
def test_any_writes_give_the_keyword_results_of_a_fresh_build(build, tmp_path, steps, themes):
    expected = {row["id"]: row for row in make_records(range(12))}
    index = build(list(expected.values()), themes=themes, phrases=False)
    for kind, ids, seed in steps:
        if kind == "add":
            index.add(make_records(ids, seed))
            expected |= dict(zip(ids, make_records(ids, seed), strict=True))
        elif kind == "delete":
            index.delete(ids)
            expected = {id: row for id, row in expected.items() if id not in ids}
        else:
            index.refit()
        trials.check_against_fresh_build(index, expected, tmp_path / "fresh")


def test_a_long_run_of_writes_with_merges(tmp_path):
    assert set(trials.run_random_steps(tmp_path, 40)) == {"add", "delete", "refit"}


@pytest.fixture(scope="module", params=WRITES)
def trial(request, tmp_path_factory):
    """Making one also checks the order of its syncs."""
    return Trial(tmp_path_factory.mktemp("trial"), request.param)


def test_a_power_cut_after_every_storage_call(trial):
    assert set(trial.run_power_cuts(1)) == {"old state", "new state"}


def test_an_error_at_every_storage_call(trial):
    assert set(trial.run_errors()) == {"old state", "new state"}


def test_a_full_disk_at_every_write(trial):
    assert trial.run_full_disk()["old state"] > 0


@pytest.mark.parametrize("omitted_suffix", [".segment", ".vectors", ".tmp", "."])
def test_the_trials_would_notice_a_missing_sync(tmp_path, omitted_suffix):
    trial = Trial(tmp_path, "add")
    calls = trial.clean.calls
    calls[:] = [call for call in calls if not (call.kind == "sync_path" and call.name.endswith(omitted_suffix))]
    with pytest.raises(AssertionError, match="not synced"):
        trial.clean.check_order({call.name for call in calls if call.kind == "create_file"})
    with pytest.raises((AssertionError, IREngineError)):
        trial.run_power_cuts(10)


def test_a_killed_writer(tmp_path):
    assert trials.run_kills(tmp_path, 2).total() == 2


def test_a_damaged_file_gives_a_clear_error_or_unchanged_results(tmp_path):
    assert trials.run_damage(tmp_path, 60)["clear error"] > 40


def test_readers_racing_a_writer_see_only_commits_in_order(tmp_path):
    assert trials.run_racing_readers(tmp_path, 15).total() >= 30


def test_writers_take_turns_and_lose_nothing(build):
    path = build(make_records(range(20)), **SMALL_MODEL).path
    writers = [Index.open(path) for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda id: writers[id % 3].add(make_records([id])), range(20, 32)))
    assert set(read_records(Index.open(path))) == set(map(str, range(32)))


def test_a_lock_timeout_names_its_cause(build, monkeypatch):
    monkeypatch.setattr(commit, "LOCK_TIMEOUT_SECONDS", 0)
    index = build(["otter"], **SMALL_MODEL)
    with commit.lock_for_writing(index.path), pytest.raises(IREngineError, match="Another process is writing"):
        index.delete("a")
    assert Index.open(index.path).search("otter").ids == ["a"]


def test_an_interrupted_write_changes_nothing(build):
    def interrupted():
        yield from make_records(range(5), 1)
        raise KeyboardInterrupt

    index = build(make_records(range(20)), **SMALL_MODEL)
    before = trials.read_state(index.path)
    with pytest.raises(KeyboardInterrupt):
        index.add(interrupted())
    assert trials.read_state(index.path) == before
    assert not trials.list_unreferenced_files(index.path)


@pytest.mark.parametrize("other_count", [0, 30])  # With many, the deletion brings on no merge or refit.
def test_deleted_documents_are_gone_from_everything(build, other_count):
    texts = {"a": "otter river", "b": "otter sea", "copy": "otter river", "c": "heron"}
    texts |= {f"z{n}": f"heron river number{n}" for n in range(other_count)}
    rows = [{"id": id, "text": text, "shelf": "gone" if "otter" in text else "kept"} for id, text in texts.items()]
    index = build(rows)
    assert index.suggest("ottar") == "otter" and index.duplicates().groups
    assert index.delete(["a", "b", "copy"]).refitted == (not other_count)
    for mode in ("keyword", "theme", "hybrid"):
        assert index.search("otter", mode=mode).ids == []
        assert not {"a", "b", "copy"} & set(index.search("otter river sea heron", 100, mode).ids)
    assert index.search("otter heron").facets("shelf") == {"kept": 1 + other_count}
    assert index.suggest("ottar") is None and index.complete("ott") == []
    assert not {"a", "b", "copy"} & set(index.similar("c", 100).ids)
    assert not index.duplicates().groups
    found, fresh = (one.search("heron river", 100, "keyword") for one in (index, build(rows[3:])))
    assert (found.ids, found.scores) == (fresh.ids, fresh.scores)


def test_an_id_used_twice_in_a_batch_is_reported_with_both_rows(build, tmp_path):
    rows = [{"id": 7, "text": "beaver dam"}, {"id": 7, "text": "beaver lodge"}]
    index = build(trials.write_jsonl(tmp_path / "beavers.jsonl", rows))
    [skipped] = index.skipped
    assert all(part in str(skipped) for part in ("'7'", "row 1", "row 2", "beavers.jsonl"))
    assert len(index) == 1


@pytest.mark.parametrize("other_count", [0, 30])
def test_a_word_that_the_themes_never_saw_is_found_at_once(build, other_count):
    index = build(["red kite", "blue heron pond", *(f"kite pond number{n}" for n in range(other_count))])
    assert index.add([{"id": "new", "text": "wombat"}]).refitted == (not other_count)
    assert index.search("wombat").ids == index.search("wombat", mode="keyword").ids == ["new"]
