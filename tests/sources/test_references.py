import gzip
from pathlib import Path

import pytest

from ir_engine import Index, find_duplicates
from ir_engine.sources import encoding
from ir_engine.sources.discovery import find_sources
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks

RIS = """TY  - JOUR
ID  - 1
TI  - Tidal mixing in
  shallow estuaries
AU  - Müller, Anna
AU  - Okafor, Ben
AB  - Salinity fell by 5% & stayed low.
PY  - 2019/03/01/
T2  - Coastal Research
VL  - 12
IS  - 3
SP  - 101
EP  - 109
KW  - tides
salinity
DO  - https://doi.org/10.5555/tide_1
DP  - NLM
AN  - 123456
ER  -

"""
BIBTEX = r"""@string{coastal = "Coastal"}
@Article{muller2019,
  Title = {Tidal mixing in {shallow}
     estuaries},
  author = {M{\"u}ller, Anna and Okafor, Ben and others},
  abstract = "Salinity \emph{fell} by 5% \& stayed \texttt{low}.",
  % volume = {11},
  journal = coastal # { Research}, year = 2019, volume = {12}, number = {3}, pages = {101--109},
  keywords = {tides, salinity}, doi = {10.5555/tide\_1}, pmid = {123456},
}
"""
MEDLINE = """
PMID- 123456
OWN - NLM
VI  - 12
IP  - 3
DP  - 2019 Mar 1
TI  - Tidal mixing in shallow
      estuaries
PG  - 101-109
LID - S0001 [pii]
LID - 10.5555/tide_1 [doi]
AB  - Salinity fell by 5% & stayed low.
FAU - Müller, Anna
AU  - Müller A
FAU - Okafor, Ben
AU  - Okafor B
JT  - Coastal Research
MH  - tides
OT  - salinity
"""
EXPECTED_RECORD = {
    "title": "Tidal mixing in shallow estuaries",
    "abstract": "Salinity fell by 5% & stayed low.",
    "authors": ["Müller, Anna", "Okafor, Ben"],
    "year": 2019,
    "journal": "Coastal Research",
    "volume": "12",
    "issue": "3",
    "pages": "101-109",
    "keywords": ["tides", "salinity"],
    "doi": "10.5555/tide_1",
    "pmid": "123456",
}
CONTENT_BY_NAME = {"a.ris": RIS, "a.bib": BIBTEX, "a.nbib": MEDLINE}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_file(name, content):
    """Return the records by id, and the skipped rows."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    results = [task.read() for task in create_tasks(find_sources([name]), ReadOptions(), 1 << 20)]
    batches = [batch for result in results for batch in result.batches]
    records = {key: record for batch in batches for key, record in zip(batch.external_ids, batch.records, strict=True)}
    return records, [skipped for result in results for skipped in result.skipped]


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
@pytest.mark.parametrize(("codec", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
@pytest.mark.parametrize("suffix", ["", ".txt", ".gz"])
def test_every_format_yields_the_same_record(name, codec, newline, suffix):
    data = (CONTENT_BY_NAME[name] * 2).replace("\n", newline).encode(codec)
    records, skipped = read_file(name + suffix, gzip.compress(data) if suffix == ".gz" else data)
    for record in records.values():
        record.pop("citation_key", None)
    assert (records, skipped) == ({f"{name}{suffix}#{row}": EXPECTED_RECORD for row in (1, 2)}, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("header.txt", f"Provider: A library\nContent: text/plain\n\n1.\n{RIS}Link to the full text\n\n2.\n{RIS}"),
        ("concatenated.ris", RIS.rstrip() + " \ufeff" + RIS),
        ("single-space.ris", RIS.replace("  -", " -") * 2),
        ("continuation.ris", RIS.replace("PY  -", "N1  - Tumours were\nER - positive\nPY  -") * 2),
        ("tags-after-end.ris", RIS.replace("ER  -\n", "ER  -\nNL  - Coast Res\n\nLink to the text\n") * 2),
        ("tags-between-entries.ris", RIS.replace("ER  -\n\n", "ER  - \nNL  - Coast Res\n") * 2),
        ("doi-link.ris", RIS.replace("DO  -", "L1  -") * 2),
        ("scopus.txt", "Scopus\nEXPORT DATE: 5 March 2024\n\n" + BIBTEX.replace("muller2019", "van Muller2019") * 2),
        ("no-break-space.txt", RIS.replace(" ", "\xa0") * 2),
        ("en-dash.nbib", MEDLINE.replace("- ", "\u2013 ") * 2),
        ("misnamed.ris", MEDLINE * 2),
        ("double-spaced.nbib", MEDLINE.replace("\n", "\r\r\n") * 2),
        ("unseparated.nbib", MEDLINE.lstrip() * 2),
        ("no-pmid.nbib", MEDLINE.replace("PMID- 123456\n", "") * 2),
        ("commented.bib", f"% @article{{old, title = {{Old}}}}\n{BIBTEX}% me@example (home)\n{BIBTEX}"),
        ("repeated-field.bib", BIBTEX.replace("year = 2019", "year = 2019, year = 2019") * 2),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_export_variations_are_read(name, content):
    records, skipped = read_file(name, content)
    assert skipped == []
    assert [(record["title"], record["doi"]) for record in records.values()] == [
        (EXPECTED_RECORD["title"], EXPECTED_RECORD["doi"])
    ] * 2


@pytest.mark.parametrize(
    ("name", "bad_entry", "cause"),
    [
        ("a.ris", "TY  - JOUR\nTI  - Truncated\n", "ER tag"),
        ("a.ris", "TI  - Untyped\nER  - \n", "TY tag"),
        ("a.ris", "TY  - JOUR\nER  - \n", "no title"),
        ("a.ris", "TY  -\nER  -\n", "no title"),
        ("a.bib", "@article{bad, title = {Unclosed,\n", "not valid BibTeX"),
        ("a.nbib", "\nAn error occurred.\n", "MEDLINE tag"),
    ],
)
def test_a_bad_entry_is_one_skipped_row(name, bad_entry, cause):
    content = CONTENT_BY_NAME[name]
    records, (skipped,) = read_file(name, content + bad_entry + content)
    assert list(records) == [f"{name}#1", f"{name}#3"]
    assert skipped.row == 2
    assert cause in skipped.cause
    assert skipped.cause.endswith(f"line {content.count('\n') + 1 + bad_entry.startswith('\n')}")


@pytest.mark.parametrize(
    ("tags", "expected_pmid"),
    [
        ("DB  - Scopus\nC2  - 77", "77"),
        ("DB  - Ovid MEDLINE(R)\nID  - 77", "77"),
        ("UR  - https://pubmed.ncbi.nlm.nih.gov/77/", "77"),
        ("N1  - PMID: 77", "77"),
        ("C3  - EMBASE 12,PUBMED 77", "77"),
        ("DB  - Embase\nAN  - 77", None),
        ("C2  - 77", None),
        ("N1  - Comment in: Coastal Research; PMID: 77", None),
    ],
)
def test_a_ris_pmid_is_read_only_where_unambiguous(tags, expected_pmid):
    records, _ = read_file("a.ris", f"TY  - JOUR\nTI  - Tides\n{tags}\nER  - \n")
    assert records["a.ris#1"].get("pmid") == expected_pmid


@pytest.mark.parametrize("content", [f"An example follows.\n{RIS}", RIS + "These notes explain the tags.\n" * 50])
def test_prose_that_quotes_an_entry_stays_text(content):
    assert list(read_file("notes.txt", content)[0]) == ["notes.txt"]


EBSCO_NOTICE = (
    "Copyright of Tides is the property of A Press and may not be copied. (Copyright applies to all Abstracts.)"
)


@pytest.mark.parametrize(
    ("tags", "name", "expected"),
    [
        ("ET  - 2", "edition", "2"),
        ("SP  - 43\u201058", "pages", "43-58"),
        ("SP  - xi\nEP  - xiv", "pages", "xi-xiv"),
        ("SP  - No\nEP  - Specified", "pages", None),
        ("UR  - https://example.org/?a=1&copy;     U2  - L1", "url", "https://example.org/?a=1&copy;"),
        (f"AB  - It rose. [ABSTRACT FROM AUTHOR]\nAB  - {EBSCO_NOTICE}", "abstract", "It rose."),
        (
            "AB  - <jats:title>Aim</jats:title><jats:p>CO<inf>2</inf> &amp; <i>pH</i></jats:p>",
            "abstract",
            "Aim CO2 & pH",
        ),
        ("AB  - If a<b and c>d, List<T> has R&notes", "abstract", "If a<b and c>d, List<T> has R&notes"),
    ],
)
def test_ris_values_are_normalized(tags, name, expected):
    records, _ = read_file("a.ris", f"TY  - BOOK\nTI  - Tides\n{tags}\nER  - \n")
    assert records["a.ris#1"].get(name) == expected


def test_an_entry_without_a_ty_tag_is_not_joined_to_the_preceding_entry():
    records, (skipped,) = read_file("a.ris", RIS.rstrip() + "\nTI  - Untyped\nER  - \n")
    assert (list(records), skipped.row) == (["a.ris#1"], 2)


def test_bibtex_escaped_markup_and_vendor_fields_are_read():
    title = r"{\textless}i{\textgreater}Ulva{\textless}/i{\textgreater} at pH \textless{} 7"
    fields = "keywords = {a, b}, author_keywords = {c; d}, Keywords-Plus = {e}, abstractNote = {It grew.}"
    record = read_file("a.bib", f"@article{{k, title = {{{title}}}, {fields}}}")[0]["a.bib#1"]
    assert (record["title"], record["abstract"], record["keywords"]) == ("Ulva at pH < 7", "It grew.", list("abcde"))


def test_a_file_without_entries_is_skipped_unless_it_has_only_macros():
    assert "no RIS, BibTeX or PubMed entry" in read_file("a.ris", "Your session has expired.")[1][0].cause
    assert read_file("macros.bib", '% Journals\n@string{a = "A"}\n') == ({}, [])


def test_size_and_macro_expansion_are_limited(monkeypatch):
    macros = "".join(f"@string{{m{level + 1} = m{level} # m{level}}}\n" for level in range(60))
    assert "expand to over" in read_file("a.bib", macros + BIBTEX)[1][0].cause
    monkeypatch.setattr(encoding, "MAX_BYTES", 100)
    assert "over the limit" in read_file("a.ris", RIS)[1][0].cause


def test_keys_match_across_formats():
    Path("a.ris").write_text(RIS, "utf-8")
    Path("b.bib").write_text("@article{x, title = {Gezeiten}, doi = {10.5555/TIDE_1}}")
    Path("c.nbib").write_text("PMID- 123456\nTI  - [Mixing].\n")
    (group,) = find_duplicates(["a.ris", "b.bib", "c.nbib"]).groups
    assert (group.kept, {copy.id: copy.key for copy in group.copies}) == (
        "a.ris#1",
        {"b.bib#1": "doi", "c.nbib#1": "pmid"},
    )


def test_equal_citation_keys_in_two_files_are_distinct_documents():
    Path("exports").mkdir()
    for name in ("a.ris", "b.ris"):
        Path("exports", name).write_text(RIS, "utf-8")
    index = Index.build("index", "exports", themes=0, phrases=False)
    assert {hit.id for hit in index.search("salinity year:2019")} == {"exports/a.ris#1", "exports/b.ris#1"}


def test_editions_and_entries_without_a_title_are_kept():
    title = "A field guide to the birds of the northern coasts"
    books = [f"@book{{b{edition}, title = {{{title}}}, edition = {edition}}}\n" for edition in (1, 2)]
    Path("a.bib").write_text("".join(books) + "@misc{m1, note = {A letter}}\n@misc{m2, note = {A call}}\n")
    report = find_duplicates("a.bib")
    assert (report.kept, report.variant_count, report.rejected) == (4, 1, [])
