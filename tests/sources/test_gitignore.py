"""The directory walk selects the same files as Git."""

import os
import random
import shutil
import subprocess

import pytest

from ir_engine.sources.discovery import find_sources

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="Git is the reference.")

DIRECTORY_NAMES = ["a", "b", "ab", "d e"]
FILE_NAMES = ["c", "a.md", "b.md", "A1.txt", "é", "#x", "!x", "[a]", "x-y"]
COMPONENTS = [
    *DIRECTORY_NAMES,
    *FILE_NAMES,
    *["*", "*", "**", "**", "***", "*.md", "a*", "*b*", "?", "??", "*.*t", "*a**", r"\#x", r"\!x", r"\[a]", r"d\ e"],
    *["[ab]", "[!a]*", "[^a-b]", "[b-a]", "[]c]", "[[:upper:]]*", "[[:word:]]", "x[-_]y", "[a", "c\\", r"[\a-\c]"],
]


def generate_pattern(generator):
    body = "/".join(generator.choices(COMPONENTS, k=generator.choice([1, 1, 1, 2, 2, 3])))
    prefix = generator.choice(["", "", "", "!", "!", "/", "!/"])
    return prefix + body + generator.choice(["", "", "", "/", "/", "  ", "\r"])


def generate_tree(generator, directory, depth):
    directory.mkdir()
    for name in generator.sample(FILE_NAMES, 4):
        (directory / name).touch()
    if depth == 3 or generator.random() < 0.3:
        patterns = [generate_pattern(generator) for _ in range(generator.randint(1, 6))]
        (directory / ".gitignore").write_bytes("\n".join(patterns).encode() + b"\n")
    for name in generator.sample(DIRECTORY_NAMES, min(depth, 2)):
        generate_tree(generator, directory / name, depth - 1)


def run_git(directory, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "-c", "core.ignoreCase=false", *arguments]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True).stdout.decode()


def list_git_files(directory):
    paths = run_git(directory, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    return {path for path in paths if not path.endswith(".gitignore")}


def list_walked_files(directory):
    return {file.key.partition("/")[2] for file in find_sources(directory)[0].files}


@pytest.mark.parametrize("seed", range(3))
def test_random_rules_select_the_same_files_as_git(tmp_path, seed):
    generator = random.Random(seed)
    run_git(tmp_path, "init")
    (tmp_path / ".git/info").mkdir(exist_ok=True)
    (tmp_path / ".git/info/exclude").write_text("x-y\n")
    for number in range(60):
        generate_tree(generator, tmp_path / f"tree{number}", 3)
    expected = list_git_files(tmp_path)
    assert 100 < len(expected) < sum(not path.is_dir() for path in tmp_path.glob("tree*/**/[!.]*"))
    assert list_walked_files(tmp_path) == expected


def test_an_allowlist_applies_to_a_subdirectory(tmp_path):
    run_git(tmp_path, "init")
    (tmp_path / ".gitignore").write_text("*\n!*/\n!*.md\n")
    (tmp_path / "docs/deep").mkdir(parents=True)
    for name in ("a.md", "b.txt", "deep/c.md", "deep/d.txt"):
        (tmp_path / "docs" / name).touch()
    assert list_walked_files(tmp_path / "docs") == list_git_files(tmp_path / "docs") == {"a.md", "deep/c.md"}


def test_a_nested_repository_has_only_its_own_rules(tmp_path):
    (tmp_path / ".gitignore").write_text("*.md\n")
    run_git(tmp_path, "init", "inner")
    (tmp_path / "inner/a.md").touch()
    assert list_walked_files(tmp_path) == {"inner/a.md"}
