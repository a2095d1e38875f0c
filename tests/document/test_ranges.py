"""`Document.get_page` and `Document.get_lines`."""

import itertools

import pytest
from file_fixtures import make_pdf, write_files

from ir_engine import UsageError

MARKDOWN = (
    "---\ntags: [bird]\nyear: 2020\n---\n\n# Kites\n\n  The kite soars\nover hills.\n\n\n```\na\n\n  b\n```\nEnd\n"
)
HTML = """<html><head><title>Birds</title>
<style>p {}</style></head>
<body>
<h1>Birds</h1><p>The kite soars.</p>
<p>The heron
waits in
the pond.</p>
<pre>
first()

  second()
</pre>
<p>The wren sings.</p>
</body></html>
"""


@pytest.fixture
def index_file(build, tmp_path):
    def index_file(name, content, **options):
        write_files(tmp_path, {name: content})
        return build(tmp_path / name, themes=0, phrases=False, **options)

    return index_file


@pytest.mark.parametrize(
    ("name", "content", "first_line"),
    [("a.md", MARKDOWN, 5), ("a.txt", "\n\n  one\r\ntwo\r\n\r\nthree", 1), ("a.py", "def f():\n\n\tpass\n", 1)],
)
def test_every_range_equals_the_lines_of_the_file(index_file, name, content, first_line):
    document, lines = index_file(name, content).get(name), content.splitlines()
    for first, last in itertools.combinations_with_replacement(range(first_line, len(lines) + 1), 2):
        assert document.get_lines(first, last) == "\n".join(lines[first - 1 : last])
    assert document.get_lines(1, 1000).strip() == document.text.strip()
    with pytest.raises(UsageError, match=rf"has lines \d to {len(lines)}, not line {len(lines) + 1}\."):
        document.get_lines(len(lines) + 1, len(lines) + 1)


def test_html_lines_are_those_of_the_markup(index_file):
    document = index_file("a.html", HTML).get("a.html")
    assert document.get_lines(1, 4) == "Birds\n\nThe kite soars."
    assert document.get_lines(5, 5) == document.get_lines(6, 7) == "The heron waits in the pond."
    assert document.get_lines(9, 11) == "first()\n\n  second()"
    assert document.get_lines(13, 99) == "The wren sings."
    with pytest.raises(UsageError, match="has lines 4 to 13, not lines 1 to 3"):
        document.get_lines(1, 3)


@pytest.mark.parametrize("split", [None, "section", "paragraph", "line"])
@pytest.mark.parametrize(("name", "content"), [("a.md", MARKDOWN), ("a.html", HTML)], ids=["markdown", "html"])
def test_the_line_of_a_passage_has_its_start(index_file, name, content, split):
    index = index_file(name, content, split=split)
    passages = index.retrieve("kite hills heron second wren end")
    assert passages
    for passage in passages:
        assert passage.text.splitlines()[0] in index.get(passage.document_id).get_lines(passage.line, passage.line)


def test_pages_keep_their_numbers(index_file):
    pdf = make_pdf("The kite soars.", "", "The heron waits.")
    document = index_file("a.pdf", pdf).get("a.pdf")
    assert [document.get_page(number).strip() for number in (1, 2, 3)] == ["The kite soars.", "", "The heron waits."]
    with pytest.raises(UsageError, match="has pages 1 to 3, not page 4"):
        document.get_page(4)
    with pytest.raises(UsageError, match=r"no line numbers\. It has pages 1 to 3"):
        document.get_lines(1, 2)
    part = index_file("a.pdf", pdf, split="page").get("a.pdf#p3")
    assert part.get_page(3).strip() == "The heron waits."
    with pytest.raises(UsageError, match="has page 3, not page 1"):
        part.get_page(1)


def test_invalid_ranges_are_usage_errors(build, index_file):
    document = index_file("a.txt", "one\ntwo\n").get("a.txt")
    for first, last in [(0, 1), (2, 1), ("1", 2), (1, None)]:
        with pytest.raises(UsageError, match="line must be a whole number"):
            document.get_lines(first, last)
    with pytest.raises(UsageError, match=r"no page numbers\. It has lines 1 to 2"):
        document.get_page(1)
    with pytest.raises(UsageError, match="Get its whole text"):
        build(["one"], themes=0, phrases=False).get("a").get_lines(1, 1)
