"""Runs the manual: every python block, and every `$ ir-engine` line of a console block, page by page."""

import json
import os
import random
import re
import shlex
import shutil
import socket
from pathlib import Path

import pytest
import typer.main
from file_fixtures import make_pdf, write_files
from typer.testing import CliRunner

from ir_engine import Index
from ir_engine.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)

TOPICS = {
    "space": "heat shield|orbit|rocket engine|ablation|capsule|solar panel|launch|lunar lander|fuel tank|satellite|"
    "reentry|telescope|crew|booster|thruster|antenna",
    "cooking": "olive oil|garlic|frying pan|onion|tomato sauce|oven|dough|black pepper|butter|heat|recipe|basil|"
    "flour|soup|lemon|stock",
    "sailing": "anchor|main sail|harbour|rudder|trade wind|keel|mast|tide table|crew|deck|compass|hull|rope|buoy|"
    "skipper|stock",
}
SENTENCES = [
    "The {} depends on the {}.",
    "We tested a {} with the {}.",
    "A good {} protects the {}.",
    "They compared each {} and its {}.",
    "Without the {}, the {} fails.",
]


def papers():
    rng = random.Random(0)
    records = []
    for number in range(300):
        topic = list(TOPICS)[number % 3]
        nouns = TOPICS[topic].split("|")
        title = f"The {rng.choice(nouns)} and the {rng.choice(nouns)}"
        text = " ".join(rng.choice(SENTENCES).format(*rng.sample(nouns, 2)) for _ in range(6))
        if number % 60 == 59:
            title, text = records[-3]["title"], records[-3]["text"] + " Reprinted." * (number > 100)
        year = 2015 + number % 10
        fields = {"year": year, "date": f"{year}-{1 + number % 12:02}-15", "author": f"Team {'ABCDE'[number % 5]}"}
        if number in (59, 119):  # Duplicates. The other three copies are variants.
            fields = {name: records[-3][name] for name in fields}
        records.append({"id": f"p{number}", "title": title, "text": text, **fields, "topic": topic})
    return records


def write_lines(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    records = papers()
    write_lines(directory / "papers.jsonl", records)
    (directory / "notes").mkdir()
    for record in records[:12]:
        (directory / "notes" / f"note-{record['id']}.md").write_text(f"# {record['title']}\n\n{record['text']}\n")
    overview, maintenance = records[1]["text"], "Replace the heat shield after each flight."
    page = f'<h1>Capsule</h1><p>{overview}</p><h2 id="maintenance">Maintenance</h2><p>{maintenance}</p>'
    write_files(directory, {"manuals/capsule.pdf": make_pdf(overview, maintenance), "site/capsule.html": page})
    write_lines(directory / "judged/corpus.jsonl", ({"_id": r["id"], "title": "", "text": r["text"]} for r in records))
    write_lines(
        directory / "judged/queries.jsonl", ({"_id": f"q{r['id']}", "text": r["text"][:70]} for r in records[:30])
    )
    judgments = "".join(f"q{record['id']}\t{record['id']}\t1\n" for record in records[:30])
    (directory / "judged/qrels.tsv").write_text("query-id\tcorpus-id\tscore\n" + judgments)
    return directory


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "here"))
    shutil.copytree(Index.build("indexes/papers", "papers.jsonl").path, "indexes/default")
    namespace, addresses = {}, []
    if page.name == "pipelines.md":
        for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
            monkeypatch.delenv(name)  # With these, LangChain would upload traces.

        def refuse_connection(*arguments, **options):
            addresses.append(arguments)
            raise OSError("The examples must not use the network.")

        monkeypatch.setattr(socket, "getaddrinfo", refuse_connection)
        monkeypatch.setattr(socket.socket, "connect", refuse_connection)
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        for line in re.findall(r"^\$ ir-engine (.*)", block, re.MULTILINE):
            result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
    assert addresses == []


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in typer.main.get_command(app).commands if f"ir-engine {name}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = [target for target in re.findall(r"\]\(([^)#]+)", prose) if "://" not in target]
    assert [target for target in targets if not (page.parent / target).exists()] == []
