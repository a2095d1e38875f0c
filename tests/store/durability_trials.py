"""Trials of the store under I/O errors, power cuts, kills, damage and races. Each asserts its own invariants."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ir_engine import Index, IREngineError
from ir_engine.errors import NoIndexError, StoreError
from ir_engine.indexing.merge import MERGE_FACTOR
from ir_engine.store.commit import LOCK_FILE
from ir_engine.store.manifest import MANIFEST_FILE
from tests.store.faulty_disk import Recorder, corrupt_bytes

WORDS = ["otter", "otters", "river", "heron", "pond", "reed", "kite", "the", "of", "crème", "river bank,"]
QUERIES = ["otter", "heron pond reed", "the creme", '"river bank"', "kite -reed", "ott*", "pond year:[3 TO 6]", "north"]
SMALL_MODEL = {"themes": 4, "phrases": False}


def make_record(id, rng):
    title, text = (" ".join(rng.choices(WORDS, k=rng.randrange(max_words))) for max_words in (3, 30))
    shelf, year = rng.choice(["north", "south"]), rng.randrange(10)
    return {"id": str(id), "title": title, "text": text, "shelf": shelf, "year": year}


def make_records(ids, seed=0):
    rng = random.Random(seed)
    return [make_record(id, rng) for id in ids]


def read_records(index):
    return {document.id: document.fields for document in index}


def collect_keyword_hits(index):
    found = (index.search(query, k, "keyword") for query in QUERIES for k in (3, 1000))
    return [(hits.ids, hits.scores, hits.total, hits.facets("shelf")) for hits in found]


def check_against_fresh_build(index, expected, scratch):
    """`index` must hold these records by id, and give the keyword results of an index built from them."""
    assert read_records(index) == expected
    if expected:
        fresh = Index.build(scratch, list(expected.values()), themes=0, phrases=False, replace=True)
        assert collect_keyword_hits(index) == collect_keyword_hits(fresh)


def read_state(directory):
    """Return what a reader finds once every checksum has passed, or None where there is no index."""
    try:
        index = Index.open(directory)
    except NoIndexError:
        return None
    index.check()
    return index.info().generation, read_records(index), collect_keyword_hits(index), index.search("otter pond").ids


def list_unreferenced_files(directory):
    named = {file.name for file in Index.open(directory).reader.manifest.files}
    return {path.name for path in directory.iterdir()} - named - {MANIFEST_FILE, LOCK_FILE, ".gitignore"}


def check_next_writer(directory):
    """A write must succeed without repair, keep the documents and leave no unreferenced file."""
    extra = make_records(["extra"])
    if (directory / MANIFEST_FILE).exists():
        index = Index.open(directory)
        expected = {*read_records(index), "extra"}
        index.add(extra)
    else:
        index, expected = Index.build(directory, extra, **SMALL_MODEL), {"extra"}
    assert set(read_records(index)) == expected
    assert not list_unreferenced_files(directory)


def copy_directory(source, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target) if source.exists() else target


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def build_sample_index(scratch, adds=1):
    """An index of a file, with phrases, themes, further segments and a deleted document."""
    index = Index.build(scratch / "sample", write_jsonl(scratch / "rows.jsonl", make_records(range(60))), themes=4)
    for step in range(adds):
        index.add(make_records([f"added{step}"], step))
    index.delete("7")
    return index.path


WRITES = {
    "first build": lambda directory: Index.build(directory, make_records(range(30)), themes=4),
    "replace": lambda directory: Index.build(directory, make_records(range(30), 1), themes=4, replace=True),
    "add": lambda directory: Index.open(directory).add(make_records([3, "new"], 1)),
    "merge": lambda directory: Index.open(directory).add(make_records(["new"], 1)),
    "update": lambda directory: Index.open(directory).update(
        write_jsonl(directory.parent / "rows.jsonl", make_records(range(50), 1))
    ),
    "delete": lambda directory: Index.open(directory).delete(["3", "added0"]),
    "refit": lambda directory: Index.open(directory).refit(),
}


class Trial:
    """One kind of write, with the states before and after it."""

    def __init__(self, scratch, name):
        self.write, self.directory, self.image = WRITES[name], scratch / "index", scratch / "image"
        adds = MERGE_FACTOR - 2 if name == "merge" else 1
        self.base = scratch / "nothing" if name == "first build" else build_sample_index(scratch, adds)
        self.rng = random.Random(name)
        self.old = read_state(self.base)
        self.clean, _ = self.run()
        self.new = read_state(self.directory)
        assert self.new not in (None, self.old)
        reader = Index.open(self.directory).reader
        assert name != "merge" or len(reader.segments) == 1
        self.clean.check_order({file.name for file in reader.manifest.files} - set(self.clean.before or ()))

    def run(self, fail_at=None, full=False):
        with Recorder(copy_directory(self.base, self.directory), fail_at, full).install() as recorder:
            try:
                self.write(self.directory)
            except StoreError as error:
                assert recorder.failed and str(self.directory) in str(error), error
                return recorder, error
        return recorder, None

    def check_outcome(self, directory, acknowledged):
        found = read_state(directory)
        assert found == self.new or (found == self.old and not acknowledged), "neither the old state nor the new"
        check_next_writer(directory)
        return "new state" if found == self.new else "old state"

    def after_power_cut(self, recorder, done, acknowledged):
        shutil.rmtree(self.image, ignore_errors=True)
        recorder.cut_power(done, self.image, self.rng)
        return self.check_outcome(self.image, acknowledged)

    def run_power_cuts(self, repeats):
        """The power fails after each call, and unsynced files and names are corrupted or lost."""
        last = len(self.clean.calls)
        cuts = [*range(last + 1)] * repeats
        return Counter(self.after_power_cut(self.clean, done, done == last) for done in cuts)

    def run_errors(self):
        """Each call fails in turn and the writer cleans up, with and without a power cut afterwards."""
        outcomes = Counter()
        for fail_at in range(self.clean.attempts):
            recorder, error = self.run(fail_at)
            outcomes[self.check_outcome(self.directory, not error)] += 1
            outcomes[self.after_power_cut(recorder, len(recorder.calls), not error)] += 1
        return outcomes

    def run_full_disk(self):
        """The disk fills halfway through each write in turn. The space must be released."""
        writes = [index for index, call in enumerate(self.clean.calls) if call.kind == "create_file"]
        for fail_at in writes:
            _, error = self.run(fail_at, full=True)
            assert "No space left" in str(error)
            assert not list_unreferenced_files(self.directory) if self.old else not self.directory.exists()
            assert self.check_outcome(self.directory, False) == "old state"
        return Counter({"old state": len(writes)})


def plan_step(step):
    """A writer's endless, seeded history: the records that this step adds, the ids it deletes, or a refit."""
    rng = random.Random(step)
    ids = [str(id) for id in rng.sample(range(60), rng.randint(1, 6))]
    kind = rng.choices(["add", "delete", "refit"], [7, 2, 1])[0]
    return kind, make_records(ids, step) if kind == "add" else ids if kind == "delete" else None


def apply_step(index, step):
    kind, argument = plan_step(step)
    getattr(index, kind)(argument)


class History:
    """An index under the planned steps, and the records that it must hold after any number of them."""

    def __init__(self, scratch, seed=0):
        first = make_records(range(40), seed)
        self.index, self.fresh = Index.build(scratch / "index", first, **SMALL_MODEL), scratch / "fresh"
        self.start = 10_000 * seed
        self._states = [{row["id"]: row for row in first}]

    def get_records_after(self, steps):
        while len(self._states) <= steps:
            kind, argument = plan_step(self.start + len(self._states) - 1)
            records = {id: row for id, row in self._states[-1].items() if kind != "delete" or id not in argument}
            self._states.append(
                records | {row["id"]: row for row in argument if kind == "add"} if argument else records
            )
        return self._states[steps]

    @contextmanager
    def start_writer(self, steps):
        """A child process that goes on from there, prints a line for each commit, and ends by being killed."""
        command = [sys.executable, "-m", "tests.store.durability_trials", self.index.path, str(self.start + steps)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as child:
            try:
                assert child.stdout.readline(), "the writer did not start"
                yield child
                assert child.poll() is None, "the writer failed by itself"
            finally:
                child.kill()
                child.wait()
                self.acknowledged = steps + 1 + child.stdout.read().count(b"\n")


def write_until_killed(directory, first):
    index = Index.open(directory)
    for step in itertools.count(first):
        apply_step(index, step)
        print(flush=True)


def run_random_steps(scratch, steps):
    history, outcomes = History(scratch, 1), Counter()
    for done in range(steps):
        apply_step(history.index, history.start + done)
        check_against_fresh_build(history.index, history.get_records_after(done + 1), history.fresh)
        outcomes[plan_step(history.start + done)[0]] += 1
    return outcomes


def run_kills(scratch, count):
    history, rng, outcomes, done = History(scratch), random.Random(0), Counter(), 0
    for _ in range(count):
        with history.start_writer(done):
            time.sleep(rng.uniform(0, 0.3))
        index, done = Index.open(history.index.path), history.acknowledged
        index.check()
        outcomes["with partial files" if list_unreferenced_files(index.path) else "with none"] += 1
        done += read_records(index) != history.get_records_after(
            done
        )  # It may have committed one more without saying so.
        check_against_fresh_build(index, history.get_records_after(done), history.fresh)
    check_next_writer(history.index.path)
    return outcomes


def run_racing_readers(scratch, commits):
    """Two readers open the index again and again until each has seen this many commits."""
    history = History(scratch)
    first = collect_keyword_hits(history.index)

    def read(child):
        seen, generations = [], set()
        while len(generations) < commits and child.poll() is None:
            index = Index.open(history.index.path)
            index.check()
            seen.append(read_records(index))
            assert set(index.search("otter pond").ids) <= set(seen[-1])
            generations.add(index.info().generation)
        return seen

    with history.start_writer(0) as child, ThreadPoolExecutor(2) as threads:
        readers = list(threads.map(read, [child, child]))
    for seen in readers:
        steps = 0
        for records in seen:
            while records != history.get_records_after(steps):
                steps += 1
                assert steps <= history.acknowledged + 1, "a state that was never committed, or an earlier one"
    assert collect_keyword_hits(history.index) == first  # Its files have been deleted.
    return Counter({"committed state": sum(map(len, readers))})


def _refit_and_read(index):
    index.refit()
    return read_records(index), collect_keyword_hits(index)


PROBES = [
    read_records,
    collect_keyword_hits,
    lambda index: [(hit.id, hit.score, hit.snippet.text) for hit in index.search("otter pond")],
    lambda index: index.search("heron", mode="theme").scores,
    lambda index: (index.similar("3").ids, index.suggest("herron"), index.phrases(), index.info().sources),
    lambda index: list(index.duplicates(0.5).pairs()),
    _refit_and_read,  # A writer must not copy damaged data under new checksums.
]


def run_damage(scratch, count):
    base, directory, rng, outcomes = build_sample_index(scratch), scratch / "index", random.Random(0), Counter()
    expected = [probe(Index.open(copy_directory(base, directory))) for probe in PROBES]
    names = [MANIFEST_FILE, *(file.name for file in Index.open(base).reader.manifest.files)]

    def is_refused(probe, answer):
        try:
            found = probe(Index.open(directory))
        except IREngineError as error:
            assert isinstance(error, StoreError) and str(directory) in str(error), error
            return True
        assert found == answer, "damage changed a result"
        return False

    checked = Index.open(base).check()
    for _ in range(count):
        path = copy_directory(base, directory) / rng.choice(names)
        path.unlink() if rng.random() < 0.02 else path.write_bytes(corrupt_bytes(path.read_bytes(), rng))
        is_detected = is_refused(Index.check, checked)
        assert not any(list(map(is_refused, PROBES, expected, strict=False))) or is_detected, "`check` missed damage"
        outcomes["clear error" if is_detected else "unchanged results"] += 1
        Index.build(directory, make_records(range(3)), themes=0, phrases=False, replace=True)  # As the error advises.
        assert not list_unreferenced_files(directory)
    return outcomes


if __name__ == "__main__":
    write_until_killed(sys.argv[1], int(sys.argv[2]))
