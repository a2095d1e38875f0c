"""Filters on the fields `file` and `extension`."""

from file_fixtures import write_files


def test_file_and_extension_filters(build, tmp_path):
    write_files(tmp_path / "notes", {"garden/beans.md": "sow", "garden/beans.txt": "pick", "soybeans.md": "soak"})
    index = build(tmp_path / "notes", themes=0, phrases=False)
    expected = {
        "extension:md": ["garden/beans.md", "soybeans.md"],
        "extension:.TXT": ["garden/beans.txt"],
        "-extension:md": ["garden/beans.txt"],
        "file:beans.md": ["garden/beans.md"],
        "file:garden/beans.txt": ["garden/beans.txt"],
        "file:*.md": ["garden/beans.md", "soybeans.md"],
        "file:garden": ["garden/beans.md", "garden/beans.txt"],
    }
    assert {query: sorted(hit.fields["file"] for hit in index.search(query)) for query in expected} == expected
