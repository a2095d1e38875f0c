"""The `include`, `exclude`, `encoding` and `ocr` options of deduplication."""

import json
import subprocess
import sys

import pytest
from file_fixtures import write_files

from ir_engine import UsageError, find_duplicates

KITE = "a red kite circles above the valley in the morning"
HERON = "the grey heron waits in the shallows for a fish"
TEMPLATES = {
    "a.csv": ("id,text\r\n", '{id},"{text}"\r\n', ""),
    "a.jsonl": ("", '{{"id": {id}, "text": "{text}"}}\n', ""),
    "a.json": ("[", '{{"id": {id}, "text": "{text}"}},', '{"id": 9, "text": "last"}]'),
    "a.ris": ("", "TY  - JOUR\nTI  - {text}\nER  - \n", ""),
    "a.txt": ("", "{text}\n", ""),
}


def run_dedup(directory, *arguments):
    command = [sys.executable, "-m", "ir_engine", "dedup", *arguments]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "маяк"), ("shift_jis", "表"), ("utf-16-be", "上"), ("cp037", "café")]
)
def test_clean_copy_keeps_the_requested_encoding(tmp_path, name, encoding, word):
    header, record, footer = TEMPLATES[name]
    first, copy, other = (record.format(id=id, text=f"{text} {word}") for id, text in enumerate([KITE, KITE, HERON]))
    write_files(tmp_path, {name: (header + first + copy + other + footer).encode(encoding)})
    report = find_duplicates(tmp_path / name, encoding=encoding, split="line" if name == "a.txt" else None)
    assert word in report.read_entries([0])[0].body
    report.write_clean(tmp_path / f"clean-{name}")
    assert (tmp_path / f"clean-{name}").read_bytes() == (header + first + other + footer).encode(encoding)


def test_files_in_different_encodings_are_not_joined(tmp_path):
    line = json.dumps({"text": f"{KITE} café"}, ensure_ascii=False) + "\n"
    write_files(tmp_path, {"in/a.jsonl": line.encode(), "in/b.jsonl": line.replace("red", "big").encode("cp1252")})
    with pytest.raises(UsageError, match=r"b\.jsonl is not UTF-8"):
        find_duplicates(tmp_path / "in", encoding="cp1252").write_clean(tmp_path / "clean.jsonl")


def test_excluded_files_are_copied_without_comparison(tmp_path):
    write_files(tmp_path / "in", dict.fromkeys(["a.md", "b.md", "c.txt", "drafts/d.md"], KITE))
    report = find_duplicates(tmp_path / "in", include="*.md", exclude=["drafts/"])
    assert (report.read, report.removed) == (2, 1)
    assert report.write_clean(tmp_path / "out").copied_unread == ("in/c.txt", "in/drafts/d.md")
    assert sorted(path.name for path in (tmp_path / "out").rglob("*.*")) == ["a.md", "c.txt", "d.md"]


def test_command_lists_the_excluded_files_that_a_joined_output_lacks(tmp_path):
    line = json.dumps({"text": KITE}) + "\n"
    write_files(tmp_path / "in", {"a.jsonl": line, "b.jsonl": line, "c.jsonl": line, "notes.md": HERON})
    options = ["--include", "*.jsonl", "--exclude", "c.*", "--encoding", "cp1252", "--ocr"]
    output = run_dedup(tmp_path, "in", *options, "--clean", "clean.jsonl")
    assert (tmp_path / "clean.jsonl").read_text() == line
    assert "Not copied: in/c.jsonl" in output and "Not copied: in/notes.md" in output
