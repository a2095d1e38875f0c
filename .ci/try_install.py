"""Checks that the wheel holds the whole tree, and that each given install indexes, searches and serves.

Usage: try_install.py WHEEL [REQUIREMENT...]
"""

import json
import re
import subprocess
import sys
import tempfile
import urllib.request
import venv
import zipfile
from pathlib import Path


def check_contents(wheel: str) -> None:
    tracked = subprocess.check_output(["git", "ls-files", "ir_engine", "web"], text=True).split()
    expected = {re.sub("^web/", "ir_engine/web/", name) for name in tracked} - {"ir_engine/web.pyi"}
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("ir_engine/")}
    assert shipped == expected, f"The wheel and the tree differ in {sorted(shipped ^ expected)}"


def try_install(requirement: str, directory: Path) -> None:
    venv.create(directory / "venv", with_pip=True)
    subprocess.run([directory / "venv/bin/pip", "install", "-q", requirement], check=True)
    (directory / "notes").mkdir()
    (directory / "notes/kite.md").write_text("# Birds\n\nA red kite over the hill.")
    (directory / "notes/heron.txt").write_text("A blue heron in the pond.")
    command = directory / "venv/bin/ir-engine"
    subprocess.run([command, "index", "notes"], cwd=directory, check=True)
    results = json.loads(subprocess.check_output([command, "search", "kite", "--json"], cwd=directory))
    assert [hit["id"] for hit in results["hits"]] == ["notes/kite.md"], results
    with subprocess.Popen(
        [command, "serve", "--port", "0"], cwd=directory, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(match[0] for line in server.stderr if (match := re.search(r"http://127[\d.:]+", line)))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = opener.open(f"{address}/?q=kite", timeout=120).read().decode()
            assert "Birds" in page
            assert opener.open(address + re.search(r'href="(/static/[^"]+)"', page)[1], timeout=10).read()
            assert json.load(opener.open(f"{address}/api/search?q=kite", timeout=120))["hits"] == results["hits"]
        finally:
            server.terminate()


if __name__ == "__main__":
    check_contents(sys.argv[1])
    for requirement in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            try_install(requirement, Path(scratch))
        print(f"Indexed, searched and served from {requirement}")
