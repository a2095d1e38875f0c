"""A copy is removed only if that loses nothing."""

import csv
import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser
from typer.testing import CliRunner

from ir_engine import IREngineError, find_duplicates
from ir_engine.cli.app import app

KEYWORD_ONLY = {"themes": 0, "phrases": False}
TEMPLATE = (
    "The trial enrolled adults with chronic kidney disease at several hospitals and followed them through the winter. "
    "The committee reviewed all adverse events and reported that {} for patients on dialysis, and it recommended "
    "that blood tests be repeated each month, that relatives be told about the risks, and that the results be shared "
    "with every clinic in the region before the next round of recruitment begins in the larger cities of the coast."
)
TEXT = TEMPLATE.format("the drug helps")


def list_copies(records, **options):
    return [copy for group in find_duplicates(records, **options).groups for copy in group.copies]


def run_dedup(*arguments, status=0):
    result = CliRunner().invoke(app, ["dedup", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def write_records(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def read_ids(name):
    return [json.loads(line)["id"] for line in Path(name).read_text().splitlines()]


def make_passage(seed):
    return " ".join(f"{seed}{letter}{other}" for letter in "abcdef" for other in "ghijk")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("padding", ["", " ".join([make_passage("x")] * 9)], ids=["short", "long"])
@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ("the dose is 5 mg", "the dose is 50 mg", "number"),
        ("the dose is 1.5 mg", "the dose is 1,5 mg", "number"),
        ("the dose is five mg", "the dose is six mg", "number"),
        ("5 rose to 7", "7 rose to 5", "number"),
        ("BRCA1 matters", "BRCA2 matters", "number"),
        ("phase II ended", "phase III ended", "number"),
        ("it ends in March", "it ends in April", "number"),
        ("the change is 5", "the change is -5", "sign"),
        ("12 + 7 holds", "12 - 7 holds", "sign"),
        ("a<=b holds", "a<b holds", "sign"),
        ("x == y", "x != y", "sign"),
        ("it costs $5", "it costs €5", "sign"),
        ("it went 👍", "it went 👎", "sign"),
        ("it is safe", "it is not safe", "negation"),
        ("it works", "it doesn't work", "negation"),
        ("it can help", "it cannot help", "negation"),
        ("it is safe", "it is unsafe", "negation"),
        ("it is not cheap but safe", "it is cheap but not safe", "negation"),
        ("es ist sicher", "es ist nicht sicher", "negation"),
        ("if (ready)", "if (!ready)", "negation"),
        ("the dose is 1,000 mg", "the dose is 1000 mg", None),
        ("type 2 diabetes", "type II diabetes", None),
        ("it is not safe", "it isn't safe", None),
        ("p ≤ 0.05 in Ca<sup>2+</sup>", "p <= 0.05 in Ca2+", None),
        ("insulin-resistant mice", "Insulin resistant mice", None),
        ("the drug helps", "the drug really helps", None),
    ],
)
def test_small_edits_that_change_the_statement_make_variants(first, second, kind, padding):
    for texts in ((first, second), (second, first)):
        (copy,) = list_copies([{"text": f"{padding} {TEMPLATE.format(text)} {padding}"} for text in texts])
        assert [conflict.kind for conflict in copy.conflicts][:1] == [kind] * bool(kind)
        assert not (copy.exact and kind)


def test_an_added_passage_is_no_conflict():
    notice = " Copyright 2011 by the publisher."
    assert not list_copies([{"text": TEXT}, {"text": TEXT + notice}])[0].conflicts
    book = f"It is not 1999. {make_passage('a')} {TEXT} {make_passage('b')} Nor is it 2024."
    assert not list_copies([{"text": TEXT}, {"text": book}], method="containment")[0].conflicts


@pytest.mark.parametrize(
    ("name", "first", "second", "is_variant"),
    [
        ("amount", -81.5, -82.5, True),
        ("amount", "7", 7.0, False),
        ("amount", "n/a", 7, False),
        ("amount", None, 7, False),
        ("user_id", 1234567890123456789, 1234567890123456788, True),
        ("date", "2024-01-02", "2024-02-02", True),
        ("date", "2024-01-02", "2 Jan 2024", False),
        ("label", True, False, True),
        ("label", "spam", "not spam", True),
        ("label", "Spam", "spam", False),
        ("severity", "none", "severe", True),
        ("grade", "A+", "A-", True),
        ("country", "Niger", "Nigeria", True),
        ("state", "New York", "New Jersey", True),
        ("invoice", "INV-2024-001", "INV-2024-002", True),
        ("to", "ann@example.com", "bo@example.com", True),
        ("route", "Oslo to Rome", "Rome to Oslo", True),
        ("company", "Acme Corp", "Acme Corporation Ltd", False),
        ("tags", ["a", "b"], ["b", "a"], False),
        ("tags", ["red", "big", "old"], ["red", "big", "new"], True),
        ("user", {"id": 1}, {"id": 2}, True),
        ("Journal", "Curr Opin Lipidol", "Current Opinion in Lipidology", False),
        ("Journal", "Cancer", "Nature", True),
        ("Authors", "Lee, A and Okafor, B", "Okafor, Bo; Lee, Ann", False),
        ("pages", "221-8", "221--228", False),
        ("pages", "221-8", "221-9", True),
        ("attachments", ["a.pdf 01"], ["a.pdf 02"], True),
        ("attachments", None, ["a.pdf 02"], True),
        ("Database", "Scopus", "Embase", False),
        ("meta", {"url": "https://a.example"}, {"url": "https://b.example"}, False),
        ("crawled_at", "2024-01-02", "2024-02-02", False),
        ("timestamp", "2024-01-02T10:00", "2024-02-02T10:00", True),
    ],
)
def test_other_fields_must_agree(name, first, second, is_variant):
    records = [{"text": TEXT, name: value} for value in (first, second)]
    (copy,) = list_copies(records)
    assert [conflict.field.partition(".")[0] for conflict in copy.conflicts] == [name] * is_variant
    assert not list_copies(records, ignore_fields=[name])[0].conflicts


def test_a_crawl_cleans_with_no_option():
    records = [{"text": TEXT, "url": f"https://{n}.example", "timestamp": f"2019-04-2{n}T12:57:54Z"} for n in range(3)]
    assert find_duplicates(records).removed == 2


def test_two_values_cannot_both_agree_with_an_empty_one():
    copies = list_copies([{"text": TEXT, "amount": amount} for amount in (None, 5, 7, 7, 5)])
    assert [copy.duplicate_of for copy in copies] == ["0", None, "2", "0"]


def test_a_short_field_beside_a_long_one_counts_by_itself():
    questions = ["Who led the trial?", "When did it end?", "who led the trial"]
    copies = list_copies([{"context": f"{TEXT} {make_passage('a')}", "question": text} for text in questions])
    assert [[conflict.field for conflict in copy.conflicts] for copy in copies] == [["question"], []]


def test_chats_with_other_system_prompts_are_variants():
    def make_chat(prompt):
        return {"messages": [{"role": "system", "content": prompt}, {"role": "user", "content": TEXT}]}

    copies = list_copies(map(make_chat, ["Answer in French.", "Answer in Greek.", "Answer in French."]))
    assert [bool(copy.conflicts) for copy in copies] == [True, False]


def test_keys_decide_before_the_text():
    records = [
        {"id": "a", "title": "Kidney disease in adults", "DOI": "10.1000/ABC.1", "year": 2020},
        {"id": "b", "title": "Nierenkrankheit", "DOI": "https://doi.org/10.1000/abc.1", "PMID": 17, "year": 2021},
        {"id": "c", "title": "[No title]", "PMID": "17"},
        {"id": "d", "text": TEXT, "DOI": "10.1000/d"},
        {"id": "e", "text": TEXT, "DOI": "10.1000/e"},
        {"id": "f", "title": "Herons", "DOI": "N/A"},
        {"id": "g", "title": "Otters", "DOI": "N/A"},
    ]
    write_records("in.jsonl", records)
    report = find_duplicates("in.jsonl")
    actual = {copy.id: (copy.duplicate_of, copy.key) for group in report.groups for copy in group.copies}
    assert actual == {"b": ("a", "DOI"), "c": ("a", "PMID"), "e": (None, None)}
    assert sum(bin.count for bin in report.compute_histogram()) == 3
    assert "An equal DOI decided 1 duplicate" in run_dedup("in.jsonl", "--report", "report.html")
    assert find_duplicates(records, keys=[]).removed == 0
    assert find_duplicates(records, text_fields="DOI", title_field="").key_counts == {"DOI": 1, "PMID": 1}
    assert [copy.id for copy in list_copies(records[1:], against=records[:1])] == ["b"]


def test_several_keys_must_all_agree():
    records = [{"name": f"row {n}", "sku": n % 2, "shop": n % 3} for n in range(3000)]
    assert find_duplicates(records, keys=["SKU", "shop"]).kept == 6


def test_passages_that_share_a_doi_are_kept_unless_it_is_named():
    records = [
        {"text": make_passage(seed), "doi": f"10.1000/{doi}"} for seed, doi in zip("abcde", "11122", strict=True)
    ]
    assert find_duplicates(records).groups == []
    assert find_duplicates(records, keys="doi").kept == 2


@pytest.mark.parametrize("option", ["keys", "ignore_fields"])
def test_an_unknown_field_is_refused(option):
    with pytest.raises(IREngineError, match=r"'amonut'.*amount"):
        find_duplicates([{"text": TEXT, "amount": 1}], **{option: ["amonut"]})


def test_against_finds_the_record_that_agrees():
    payments = [{"id": f"p{n}", "text": TEXT, "amount": n} for n in range(9)]
    copies = list_copies([payments[7], *[{"text": TEXT, "amount": 99}] * 2], against=payments)
    assert [copy.duplicate_of for copy in copies] == ["p7", None, None]


def test_the_summary_gives_the_option_that_drops_the_variants():
    write_records("in.jsonl", [{"id": n, "text": TEXT, "Paid On": f"2024-0{n}-01", "amount": n} for n in (1, 2, 3)])
    output = run_dedup("in.jsonl", "--clean", "out.jsonl")
    assert read_ids("out.jsonl") == [1, 2, 3]
    assert "2 variants kept" in output
    assert "amount: 1 → 2" in output
    run_dedup("in.jsonl", "--clean", "out.jsonl", *shlex.split(output.partition("pass ")[2].partition(". ")[0]))
    assert read_ids("out.jsonl") == [1]
    run_dedup("in.jsonl", "--clean", "out.jsonl", "--drop-variants", "--removed", "removed.jsonl")
    assert (read_ids("out.jsonl"), read_ids("removed.jsonl")) == ([1], [2, 3])


def test_reports_show_variants_first_and_untruncated():
    note = "word " * 100
    fields = [{f"field{n}": f"{note}{value}" for n in range(12)} for value in (1, 2)]
    records = [{"text": make_passage("a")}] * 3 + [{"text": TEXT, **values} for values in fields]
    report = find_duplicates(records, text_fields="text")
    assert report.to_dict()["groups"][0]["copies"][0]["conflicts"][11]["copy"] == f"{note}2"
    rows = list(csv.DictReader("".join(report.render_chunks(".csv"))[1:].splitlines(keepends=True)))
    assert [row["action"] for row in rows] == ["keep", "keep", "keep", "remove", "remove"]
    assert f"field11: {note}1 → {note}2" in rows[1]["conflicts"]
    pair = LexborHTMLParser("".join(report.render_chunks(".html"))).css_first(".dup-pair")
    assert [node.text() for node in pair.css(".dup-copy dd mark")] == [f"{note}2"] * 12


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ({}, ["a", "d"]),
        ({"b": "keep", "d": "remove"}, ["a", "b"]),
        ({"a": "remove", "c": "keep"}, ["c", "d"]),
        ({"a": "remove", "b": "", "c": ""}, ["b", "d"]),
    ],
)
def test_decisions_override_a_group(actions, expected):
    write_records("in.jsonl", [{"id": id, "text": TEXT, "amount": 1 + (id == "d")} for id in "abcd"])
    run_dedup("in.jsonl", "--report", "report.csv")
    with Path("report.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"action": actions.get(row["id"], row["action"])} for row in csv.DictReader(file)]
    with Path("edited.csv").open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    run_dedup("in.jsonl", "--decisions", "edited.csv", "--clean", "out.jsonl")
    assert read_ids("out.jsonl") == expected
    assert "never written over" in run_dedup(
        "in.jsonl", "--decisions", "edited.csv", "--report", "edited.csv", status=2
    )


def test_decisions_for_a_changed_source_are_refused():
    records = [{"text": text} for text in (TEXT, TEXT, make_passage("a"), make_passage("a"))]
    write_records("in.jsonl", records)
    run_dedup("in.jsonl", "--report", "report.csv")
    write_records("in.jsonl", records[::-1])
    assert "report.csv, line 2" in run_dedup("in.jsonl", "--decisions", "report.csv", "--clean", "out.jsonl", status=1)
    assert not Path("out.jsonl").exists()


def test_only_duplicates_are_collapsed(build):
    index = build([{"id": id, "text": TEXT, "amount": amount} for id, amount in zip("abcd", (1, 1, 2, 2), strict=True)])
    assert [(hit.id, list(hit.copies)) for hit in index.search("trial", fold=True)] == [("a", ["b"]), ("c", ["d"])]


def test_an_updated_index_keeps_the_same_document_as_its_source(build):
    for name in ("a-report.txt", "a/nested.txt", "b-old-copy.txt"):
        Path("notes", name).parent.mkdir(parents=True, exist_ok=True)
        Path("notes", name).write_text(TEXT)
    write_records("notes/papers.jsonl", [{"title": title, "doi": "10.1000/1"} for title in ("Otters", "Herons")])
    index = build("notes", **KEYWORD_ONLY)
    Path("notes/a-report.txt").write_text(TEXT + " Revised.")
    index.update("notes")
    assert index.duplicates().groups == find_duplicates("notes").groups
    assert [group.kept for group in index.duplicates().groups] == ["notes/a-report.txt", "notes/papers.jsonl#1"]


@given(
    st.lists(st.tuples(st.sampled_from(["5 mg", "7 mg", "not 5 mg"]), st.sampled_from([None, 1, 2])), min_size=1),
    st.sampled_from(["first", "longest"]),
    st.sampled_from(["minhash", "simhash", "containment"]),
)
def test_each_removed_record_has_a_kept_one_that_agrees(rows, keep, method):
    report = find_duplicates([{"text": TEMPLATE.format(dose), "n": n} for dose, n in rows], keep=keep, method=method)
    removed = {
        copy.position: int(copy.duplicate_of) for group in report.groups for copy in group.copies if not copy.conflicts
    }
    assert sorted(removed) == report.list_removed()
    assert report.read == report.kept + len(removed)
    for original in set(removed.values()):
        assert original not in removed
        merged_rows = [rows[original], *(rows[copy] for copy in removed if removed[copy] == original)]
        assert len({dose for dose, _ in merged_rows}) == 1
        assert len({n for _, n in merged_rows} - {None}) <= 1
    kept = [row for position, row in enumerate(rows) if position not in removed]
    assert len(set(kept)) == len(kept)
