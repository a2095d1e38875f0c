"""The parts of a split file keep its title."""

from file_fixtures import write_files

from ir_engine import find_duplicates

SHARED = "Call getWindSpeed before you launch."
FILES = {
    "a.md": f"# Raptor Handbook\n\nKites hunt.\n\n## Wind\n\n{SHARED}",
    "b.md": f"# Waders of the northern coasts and estuaries\n\nHerons stand.\n\n## Tides\n\n{SHARED}",
}


def test_a_section_has_its_heading_and_the_file_title(build, tmp_path):
    index = build(write_files(tmp_path / "notes", FILES).parent, split="section", themes=0, phrases=False)
    (hit,) = index.search("handbook AND launch")
    assert (hit.title, hit.fields["file_title"]) == ("Wind", "Raptor Handbook")


def test_an_inherited_title_does_not_affect_duplicates(build, tmp_path):
    source = write_files(tmp_path / "notes", FILES).parent
    index = build(source, split="paragraph", phrases=False)
    assert index.search("title:handbook").facets("title") == {"Raptor Handbook": 4}
    for report in (index.duplicates(), find_duplicates(source, split="paragraph")):
        assert [len(group.copies) for group in report.groups] == [1]


def test_each_message_of_a_mailbox_titles_its_parts(build, tmp_path):
    message = "From a@example.org Mon Jan  1 00:00:00 2024\nFrom: a@example.org\nSubject: {}\n\nfirst\n\nsecond\n\n"
    path = write_files(tmp_path, {"a.mbox": message.format("Kites") + message.format("Herons")})
    index = build(path, split="paragraph", themes=0, phrases=False)
    assert sorted(hit.title for hit in index.search("second", mode="keyword")) == ["Herons", "Kites"]
