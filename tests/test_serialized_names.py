"""Dataclass fields are serialized under their own names, so renaming one would break scripts or stored indexes."""

import json
import shlex
import struct
from pathlib import Path

import zstandard
from test_docs import papers, write_lines
from typer.testing import CliRunner

from ir_engine.cli.app import app

PINNED_NAMES = json.loads(Path(__file__).with_name("serialized_names.json").read_text())
COMMANDS = [
    "index papers.jsonl notes",
    "search heat --explain --facet topic",
    "retrieve heat",
    "similar p1",
    "compare orbit --id p1",
    "phrases",
    "themes",
    "clusters",
    "categorize topic",
    "senses stock",
    "words orbit",
    "words --content",
    "words --trace 1",
    "tune --themes 4",
    "dedup",
    "delete p1 notes/a.txt",
    "info",
    "check",
]


def collect_keys(value, path=""):
    """Return the dotted path of every key in a JSON value."""
    if isinstance(value, list):
        return {key for item in value for key in collect_keys(item, path)}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in (path + name, *collect_keys(item, f"{path}{name}."))}
    return set()


def read_container(path):
    """Return a file's footer and JSON sections, without the engine's own reader."""
    content = path.read_bytes()
    (footer_size,) = struct.unpack_from("<Q", content, len(content) - 32)
    footer = json.loads(content[-32 - footer_size : -32])
    for name in {"catalog", "origins", "phrases"} & footer["sections"].keys():
        offset, size, *_ = footer["sections"][name]
        footer[name] = json.loads(zstandard.decompress(content[offset : offset + size]))
    return footer


def collect_serialized_names():
    write_lines(Path("papers.jsonl"), [*papers(), {"id": "late", "text": "orbit", "year": "unknown"}, []])
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("heat shield")
    names = {}
    for command in COMMANDS:
        result = CliRunner().invoke(app, [*shlex.split(command), "--json"], catch_exceptions=False)
        names[command] = collect_keys(json.loads(result.stdout))
    for suffix in ("ire", "segment", "model", "vectors"):
        names[suffix] = collect_keys(list(map(read_container, Path("indexes/default").glob(f"*.{suffix}"))))
    return names


def test_serialized_names_are_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = collect_serialized_names()
    missing = {owner: set(keys.split()) - names[owner] for owner, keys in PINNED_NAMES.items()}
    assert missing == {owner: set() for owner in names}
