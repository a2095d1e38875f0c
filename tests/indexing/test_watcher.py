"""`Index.sync` and `Watcher`, on real directories and notifications."""

import json
import logging
import os
import random
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from file_fixtures import write_files
from indexing_helpers import KEYWORD_ONLY, encode_jsonl, get_texts, list_texts
from typer.testing import CliRunner

from benchmarks.watch import apply_random_changes, create_tree, generate_text, get_keyword_scores, wait_until
from ir_engine import Index, IndexManager, SourceError, Watcher
from ir_engine.cli.app import app
from ir_engine.indexing import background_refit
from ir_engine.store.commit import lock_for_writing


@pytest.fixture
def notes(tmp_path):
    write_files(tmp_path, {"notes/a.txt": "kite", "notes/birds/b.txt": "heron"})
    return tmp_path / "notes"


@pytest.fixture
def index(build, notes):
    return build(notes, **KEYWORD_ONLY)


@contextmanager
def watch_index(index, **options):
    with Watcher(index.path, **options) as watcher:
        assert watcher.wait_until_synced(60)
        yield


def wait_for_texts(index, *texts):
    wait_until(lambda: list_texts(index) == sorted(texts), 30)


def test_sync_updates_every_source_with_its_stored_options(build, notes, tmp_path):
    write_files(tmp_path, {"rows.jsonl": encode_jsonl("wren")})
    index = build([notes, tmp_path / "rows.jsonl"], exclude="*.log", **KEYWORD_ONLY)
    index.add([{"id": "record", "text": "owl"}])
    write_files(tmp_path, {"rows.jsonl": encode_jsonl("robin"), "notes/c.txt": "crow", "notes/d.log": "noise"})
    (notes / "a.txt").unlink()
    index.sync()
    assert list_texts(index) == ["crow", "heron", "owl", "robin"]
    commit_id = index.commit_id
    assert (index.sync().unchanged_files, index.commit_id) == (3, commit_id)


def test_sync_keeps_a_missing_source_unless_pruned(index, notes, tmp_path):
    write_files(tmp_path, {"other.txt": "wren"})
    index.update(tmp_path / "other.txt")
    shutil.rmtree(notes)
    write_files(tmp_path, {"other.txt": "robin"})
    assert [entry.file for entry in index.sync().skipped] == ["notes"]
    assert list_texts(index) == ["heron", "kite", "robin"]
    assert index.sync(prune=True).deleted == 2
    assert not index.sync().skipped


def test_sync_needs_a_recorded_path(build):
    with pytest.raises(SourceError, match="no file or directory"):
        build(["kite"], **KEYWORD_ONLY).sync()


def test_index_command_without_a_source_syncs(index, notes):
    write_files(notes, {"c.txt": "crow"})
    result = CliRunner().invoke(app, ["index", "-i", str(index.path), "--json"])
    assert json.loads(result.stdout)["added"] == 1
    for arguments in (["--replace"], ["--exclude", "*.txt"], ["-", "--watch"]):
        assert CliRunner().invoke(app, ["index", "-i", str(index.path), *arguments]).exit_code == 2


def test_watch_command_does_not_follow_its_own_log_or_index(notes):
    command = [sys.executable, "-m", "ir_engine", "index", ".", "--watch", "--themes", "0", "--no-phrases"]
    log_path = notes / "log.txt"
    with log_path.open("w") as log, subprocess.Popen(command, cwd=notes, stdout=log, stderr=log) as process:
        try:
            wait_until(lambda: "Watching" in log_path.read_text(), 300)
            index = Index.open(notes / "indexes/default")
            logged_text = get_texts(index)["notes/log.txt"]
            for text in ("crow", "raven"):
                write_files(notes, {"c.txt": text})
                wait_for_texts(index, "kite", "heron", text, logged_text)
        finally:
            process.terminate()
    assert process.returncode
    assert "Traceback" not in log_path.read_text()


def test_a_save_scans_only_its_path(index, notes, caplog, capsys):
    caplog.set_level(logging.INFO, "ir_engine")
    commits = []
    with watch_index(index, on_commit=commits.append):
        write_files(notes, {"a.txt": "crow"})
        wait_until(lambda: commits)
    assert [(changes.replaced, changes.unchanged_files) for changes in commits] == [(1, 0)]
    assert "1 replaced" in caplog.text
    assert not capsys.readouterr().out


def test_a_file_source_survives_saves_by_renaming(build, notes):
    index = build(notes / "a.txt", **KEYWORD_ONLY)
    with watch_index(index):
        for text in ("crow", "raven"):
            (notes / "a.txt").rename(notes / "a.txt~")
            write_files(notes, {"a.tmp": text})
            (notes / "a.tmp").replace(notes / "a.txt")
            wait_for_texts(index, text)


def test_ignore_rules_and_credential_screening_apply(index, notes):
    with watch_index(index):
        write_files(notes, {".gitignore": "birds/\n"})
        wait_for_texts(index, "kite")
        key = "-----BEGIN RSA PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END RSA PRIVATE KEY-----\n"
        write_files(notes, {"birds/c.txt": "crow", ".hidden/d.txt": "dove", "id_rsa": key, "e.txt": "eagle"})
        wait_for_texts(index, "kite", "eagle")
        (notes / ".gitignore").unlink()
        wait_for_texts(index, "kite", "eagle", "heron", "crow")


@pytest.mark.parametrize("leaves_directory", [False, True])
def test_a_source_that_goes_away_is_kept_and_resumed(index, notes, tmp_path, caplog, leaves_directory):
    with watch_index(index):
        detached = notes.rename(tmp_path / "detached")
        if leaves_directory:
            notes.mkdir()
        wait_until(lambda: "its documents are kept" in caplog.text)
        assert list_texts(index) == ["heron", "kite"]
        write_files(detached, {"a.txt": "crow"})
        if leaves_directory:
            notes.rmdir()
        detached.rename(notes)
        wait_for_texts(index, "crow", "heron")
        write_files(notes, {"birds/b.txt": "raven"})
        wait_for_texts(index, "crow", "raven")


def test_a_disk_inside_a_source_is_kept_while_unmounted(index, notes, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == notes / "birds" and (path / "b.txt").exists())
    with watch_index(index):
        detached = (notes / "birds").rename(tmp_path / "detached")
        wait_until(lambda: "not mounted" in caplog.text)
        assert list_texts(index) == ["heron", "kite"]
        write_files(detached, {"b.txt": "raven"})
        detached.rename(notes / "birds")
        wait_for_texts(index, "kite", "raven")


def test_other_writers_are_awaited_and_their_sources_followed(index, notes, tmp_path, caplog, monkeypatch):
    with watch_index(index):
        write_files(tmp_path, {"more/c.txt": "crow"})
        index.update(tmp_path / "more")
        with lock_for_writing(index.path), monkeypatch.context() as patch:
            patch.setattr("ir_engine.store.commit.LOCK_TIMEOUT_SECONDS", 0)
            write_files(tmp_path, {"more/c.txt": "raven", "notes/a.txt": "wren"})
            wait_until(lambda: "Another process" in caplog.text)
        wait_for_texts(index, "heron", "raven", "wren")


def test_a_refused_source_does_not_hold_back_another(build, notes, tmp_path, caplog):
    write_files(tmp_path, {"other.txt": "wren"})
    index = build([notes, tmp_path / "other.txt"], **KEYWORD_ONLY)
    write_files(tmp_path, {"other.txt": "", "notes/a.txt": "crow"})
    with watch_index(index):
        assert list_texts(index) == ["crow", "heron", "wren"]
    assert "without any document" in caplog.text


def test_a_shadowed_record_appears_when_its_id_is_free(build, notes):
    write_files(notes, {f"{text}.jsonl": encode_jsonl({"id": "x", "text": text}) for text in ("crow", "raven")})
    index = build(notes, **KEYWORD_ONLY)
    with watch_index(index):
        (notes / "crow.jsonl").unlink()
        wait_for_texts(index, "heron", "kite", "raven")


def test_sources_are_polled_if_notifications_fail(index, notes, caplog, monkeypatch):
    def fail_to_watch(*paths, **options):
        yield from ()
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("watchfiles.watch", fail_to_watch)
    monkeypatch.setattr("ir_engine.watcher._POLL_INTERVAL_SECONDS", 0)
    with watch_index(index):
        write_files(notes, {"a.txt": "crow"})
        wait_for_texts(index, "crow", "heron")
    assert caplog.text.count("watch limit") == 1


def test_a_refit_does_not_hold_back_commits(build, tmp_path, monkeypatch):
    root, rng = tmp_path / "notes", random.Random(0)
    create_tree(root, 40, rng)
    index = build(root, themes=4, phrases=False)
    started, released, train_model, commits = threading.Event(), threading.Event(), background_refit.train_model, []

    def train_when_released(*arguments):
        started.set()
        assert released.wait(120)
        return train_model(*arguments)

    monkeypatch.setattr(background_refit, "train_model", train_when_released)
    write_files(root, {f"more{number}.txt": "heron " + generate_text(rng) for number in range(20)})
    with watch_index(index, on_commit=commits.append):
        assert started.wait(120)
        write_files(root, {"late.txt": "heron"})
        (root / "more0.txt").unlink()
        wait_until(lambda: "notes/late.txt" in get_texts(index) and "notes/more0.txt" not in index)
        assert not any(changes.refitted for changes in commits)
        released.set()
        wait_until(lambda: commits[-1].refitted, 300)
    index.refresh()
    assert (len(index), index.info().changed) == (60, 2)
    assert index.search("heron", mode="theme").ids[0] == "notes/late.txt"
    assert not (index.path / "refit").exists()


def test_a_write_deletes_the_files_of_a_killed_refit(index):
    write_files(index.path, {"refit/rows.tmp": "kite"})
    index.refit()
    assert not (index.path / "refit").exists()


def test_random_changes_give_the_keyword_scores_of_a_fresh_build(build, tmp_path):
    root, rng = tmp_path / "notes", random.Random(1)
    create_tree(root, 60, rng)
    index = build(root, themes=4, phrases=False, language="english")
    manager = IndexManager(index)
    with watch_index(index):
        apply_random_changes(root, 150, rng)
        expected = get_keyword_scores(build(root, language="english", **KEYWORD_ONLY))
        wait_until(lambda: get_keyword_scores(manager.open_latest()) == expected, interval_seconds=0.2)


def test_new_passages_are_embedded_with_the_given_callable(build, notes):
    embedded_texts = []

    def embed_texts(texts):
        embedded_texts.extend(texts)
        return [[1.0, len(text)] for text in texts]

    index = build(notes, embedding_model=embed_texts, **KEYWORD_ONLY)
    with watch_index(index, embedding_model=embed_texts):
        write_files(notes, {"c.txt": "crow"})
        wait_for_texts(index, "kite", "heron", "crow")
    assert sum("crow" in text for text in embedded_texts) == 1
