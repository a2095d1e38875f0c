"""Word, PowerPoint and OpenDocument files."""

import pytest
from file_fixtures import RELATIONSHIPS_NAMESPACE, WORD_NAMESPACE, make_paragraph_xml, make_zip, write_files

from ir_engine.document.structure import find_block
from ir_engine.sources import encoding
from ir_engine.sources.formats.docx import extract_docx
from ir_engine.sources.formats.odt import extract_opendocument
from ir_engine.sources.formats.pptx import extract_pptx
from ir_engine.sources.records import ExtractionError

STRICT_NAMESPACE = "http://purl.oclc.org/ooxml/wordprocessingml/main"
HARD, SOFT = '<w:br w:type="page"/>', "<w:lastRenderedPageBreak/>"


def make_relationships(*links):
    elements = (
        f'<Relationship Id="{id}" Type="{RELATIONSHIPS_NAMESPACE}/{kind}" Target="{target}"/>'
        for id, kind, target in links
    )
    return f"<Relationships>{''.join(elements)}</Relationships>"


def make_word_file(body, members=None, namespace=WORD_NAMESPACE, **parts):
    declarations = f'xmlns:w="{namespace}" xmlns:r="{RELATIONSHIPS_NAMESPACE}"'
    parts["document"] = f"<w:body>{body}</w:body>"
    xml_members = {f"word/{name}.xml": f"<w:{name} {declarations}>{xml}</w:{name}>" for name, xml in parts.items()}
    return make_zip(xml_members | (members or {}))


def make_paragraph(*items, properties=""):
    runs = "".join(f"<w:r>{item if item.startswith('<') else f'<w:t>{item}</w:t>'}</w:r>" for item in items)
    return f"<w:p><w:pPr>{properties}</w:pPr>{runs}</w:p>"


def make_table(*cells):
    return f"<w:tbl><w:tr>{''.join(f'<w:tc>{make_paragraph(*cell)}</w:tc>' for cell in cells)}</w:tr></w:tbl>"


def get_page(content, word):
    offset = content.text.index(word)
    block = find_block(content.blocks, offset)
    return block.page + content.text.count("\f", block.start, offset)


def list_headings(content):
    return [(block.level, block.heading) for block in content.blocks if block.level]


@pytest.mark.parametrize("namespace", [WORD_NAMESPACE, STRICT_NAMESPACE])
def test_docx_heading_levels_come_from_style_names_and_outline_levels(namespace):
    styles = (
        '<w:style w:styleId="Titre1"><w:name w:val="heading 1"/></w:style>'
        '<w:style w:styleId="Titre2"><w:name w:val="heading 2"/></w:style>'
        '<w:style w:styleId="Annexe"><w:basedOn w:val="Titre2"/></w:style>'
        '<w:style w:styleId="Toc"><w:basedOn w:val="Titre1"/><w:pPr><w:outlineLvl w:val="9"/></w:pPr></w:style>'
        '<w:style w:styleId="Cyclic"><w:basedOn w:val="Cyclic"/></w:style>'
    )
    body = "".join(make_paragraph_xml(style, style=style) for style in ("Titre1", "Annexe", "Toc", "Cyclic"))
    body += make_paragraph("Direct", properties='<w:outlineLvl w:val="2"/>')
    content = extract_docx(make_word_file(body, namespace=namespace, styles=styles))
    assert (content.title, list_headings(content)) == ("Titre1", [(1, "Titre1"), (2, "Annexe"), (3, "Direct")])


def test_docx_subheading_is_not_a_title():
    assert extract_docx(make_word_file(make_paragraph_xml("Scope", style="Heading2"))).title == ""


@pytest.mark.parametrize(
    ("body", "expected_pages"),
    [
        (make_paragraph("oak", HARD) + make_paragraph("elm"), [1, 2]),
        (make_paragraph("oak", HARD) + make_paragraph(SOFT, "elm"), [1, 2]),
        (make_paragraph("oak", HARD, HARD, "elm"), [1, 3]),
        (make_paragraph(HARD, "oak ", SOFT, "elm"), [2, 3]),
        (make_paragraph("oak") + make_paragraph(SOFT, "elm", properties="<w:pageBreakBefore/>"), [1, 2]),
        (make_paragraph("oak", properties="<w:pageBreakBefore/>") + make_paragraph(SOFT, "elm"), [1, 2]),
        (make_paragraph("oak", properties="<w:sectPr/>") + make_paragraph("elm") + "<w:sectPr/>", [1, 2]),
        (
            make_paragraph("oak", properties="<w:sectPr/>")
            + make_paragraph("elm", HARD)
            + '<w:sectPr><w:type w:val="continuous"/></w:sectPr>',
            [1, 1],
        ),
        (make_table(["ash ", SOFT, "elm"], ["oak ", SOFT, "fir"]), [1, 2]),
        (make_paragraph("oak") + make_table([SOFT, "ash"], ["elm"]), [1, 2]),
        (make_paragraph("oak", HARD) + make_table([SOFT, "ash"], [SOFT, "fir"]) + make_paragraph("elm"), [1, 2]),
    ],
    ids=range(11),
)
def test_docx_page_numbers(body, expected_pages):
    content = extract_docx(make_word_file(body))
    assert [get_page(content, word) for word in ("oak", "elm")] == expected_pages


def test_docx_text_box_follows_its_paragraph_once():
    box = f"<w:txbxContent>{make_paragraph('Caution')}</w:txbxContent>"
    alternatives = f"<AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent>"
    content = extract_docx(make_word_file(make_paragraph("Prime the ", alternatives, "wood")))
    assert content.text == "Prime the wood\n\nCaution"


def test_docx_notes_and_comments_are_on_the_page_of_their_reference():
    references = '<w:footnoteReference w:id="2"/>', '<w:commentReference w:id="2"/>', '<w:endnoteReference w:id="2"/>'
    body = make_paragraph("oak ", references[0], SOFT, "elm", *references[1:]) + make_paragraph(SOFT, "ash")
    kinds = ("footnote", "comment", "endnote")
    parts = {f"{kind}s": f'<w:{kind} w:id="2">{make_paragraph(kind)}</w:{kind}>' for kind in kinds}
    content = extract_docx(make_word_file(body, **parts))
    assert [get_page(content, word) for word in ("footnote", "comment", "ash")] == [1, 2, 3]
    assert (content.blocks[-1].label, content.text.count("note")) == ("endnote", 2)


def test_docx_headers_are_read_once_and_a_damaged_one_is_reported():
    header = make_paragraph("Draft", "<w:ptab/>", "Internal")
    content = extract_docx(make_word_file(make_paragraph("oak"), header1=header, header2=header, footer1="<"))
    assert (content.text, content.blocks[-1].label) == ("oak\n\nDraft\tInternal", "header")
    assert content.problems == ["its part word/footer1.xml is damaged"]


def test_docx_tracked_deletions_are_not_text():
    deleted = f"<w:del><w:r><w:delText>old</w:delText>{HARD}</w:r></w:del><w:moveFrom><w:t>moved</w:t></w:moveFrom>"
    assert extract_docx(make_word_file(make_paragraph(deleted, "<w:ins><w:t>new</w:t></w:ins>"))).text == "new"


def make_chunk_file(chunk, reference_count=1):
    links = make_relationships(("c", "aFChunk", "/word/chunk.dat"))
    members = {"word/_rels/document.xml.rels": links, "word/chunk.dat": chunk}
    return make_word_file(make_paragraph("oak") + '<w:altChunk r:id="c"/>' * reference_count, members)


@pytest.mark.parametrize(
    "chunk",
    [
        "<html><body><p>elm bark</p></body></html>",
        "elm bark",
        "MIME-Version: 1.0\nContent-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n<p>elm=20bark</p>",
        make_word_file(make_paragraph("elm bark")),
    ],
    ids=["html", "text", "mhtml", "docx"],
)
def test_docx_alt_chunk_is_read(chunk):
    assert extract_docx(make_chunk_file(chunk)).text == "oak\n\nelm bark"


def test_docx_rtf_chunk_is_reported():
    content = extract_docx(make_chunk_file(r"{\rtf1 elm}"))
    assert content.text == "oak" and "word/chunk.dat is RTF" in content.problems[0]


def test_each_read_of_a_member_counts_toward_the_size_limit(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_BYTES", 10_000)
    assert extract_docx(make_chunk_file("elm " * 1000)).text.count("elm") == 1000
    with pytest.raises(ExtractionError, match="over the limit"):
        extract_docx(make_chunk_file("elm " * 1000, reference_count=3))


def make_shape(text, placeholder_type="body"):
    properties = f'<nvSpPr><nvPr><ph type="{placeholder_type}"/></nvPr></nvSpPr>'
    return f"<sp>{properties}<txBody><p><r><t>{text}</t></r></p></txBody></sp>"


def make_presentation(*slides, notes=""):
    """The members are numbered in reverse, as after reordering slides. `notes` belong to the last slide."""
    names = [f"slides/slide{number}.xml" for number in range(len(slides), 0, -1)]
    entries = "".join(f'<sldId id="256" r:id="{name}"/>' for name in names)
    return make_zip(
        {
            "docProps/core.xml": "<core><title>PowerPoint Presentation</title></core>",
            "ppt/presentation.xml": f'<root xmlns:r="{RELATIONSHIPS_NAMESPACE}"><sldIdLst>{entries}</sldIdLst></root>',
            "ppt/_rels/presentation.xml.rels": make_relationships(*((name, "slide", name) for name in names)),
            "ppt/slides/_rels/slide1.xml.rels": make_relationships(("n", "notesSlide", "../notesSlides/n.xml")),
            "ppt/notesSlides/n.xml": f"<notes>{notes}</notes>",
            **{f"ppt/{name}": f"<sld>{slide}</sld>" for name, slide in zip(names, slides, strict=True)},
        }
    )


def test_pptx_slides_have_titles_groups_tables_and_notes():
    table = "<tbl><tr><tc><p><t>ash</t></p></tc><tc><p><t>fir</t><br/><t>cone</t></p></tc></tr></tbl>"
    footer = make_shape("Draft", "ftr")
    first = f"<grpSp>{make_shape('oak')}</grpSp>{make_shape('Trees', 'ctrTitle')}{footer}"
    last = make_shape("Kinds", "title") + table + footer
    content = extract_pptx(make_presentation(first, "", last, notes=make_shape("elm") + make_shape("3", "sldNum")))
    assert content.text == "Trees\n\noak\n\nDraft\f\fKinds\n\nash\tfir cone\n\nelm"
    assert (content.title, list_headings(content)) == ("Trees", [(1, "Trees"), (1, "Kinds")])
    assert [block.label for block in content.blocks] == ["slide 1"] * 3 + ["slide 3"] * 3


def test_a_damaged_slide_is_the_only_one_skipped():
    content = extract_pptx(make_presentation("<", make_shape("elm")))
    assert (content.problems, content.blocks[0].label) == (["slide 1 is damaged"], "slide 2")


def make_opendocument(body, styles="", members=None):
    prefixes = {"o": "office", "t": "text", "s": "style", "d": "drawing", "b": "table", "p": "presentation"}
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for prefix, name in prefixes.items()
    )
    content = f"<o:content {namespaces}><o:automatic-styles>{styles}</o:automatic-styles><o:body>{body}</o:body>"
    return make_zip({"content.xml": f"{content}</o:content>"} | (members or {}))


def test_odt_has_headings_notes_tables_and_pages():
    styles = '<s:style s:name="P1" s:family="paragraph"><s:paragraph-properties s:break-before="page"/></s:style>'
    body = (
        "<t:tracked-changes><t:p>deleted</t:p></t:tracked-changes>"
        '<t:h t:outline-level="1" t:style-name="P1">Trees</t:h>'
        "<t:p>o<t:span>ak</t:span><t:note><t:note-citation>1</t:note-citation><t:p>Quercus</t:p></t:note><t:s/>bark"
        "<o:annotation><creator>editor</creator><t:p>Verify</t:p></o:annotation></t:p>"
        '<t:p t:style-name="P1"/><t:h t:outline-level="2"><t:soft-page-break/>Kinds</t:h>'
        "<b:table><t:soft-page-break/><b:table-row><b:table-cell><t:p>ash</t:p></b:table-cell>"
        "<b:table-cell><t:p>fir</t:p></b:table-cell></b:table-row></b:table>"
    )
    content = extract_opendocument(make_opendocument(body, styles))
    assert content.text == "Trees\n\noak bark\n\nQuercus\n\nVerify\f\fKinds\fash\tfir"
    assert (content.title, list_headings(content)) == ("Trees", [(1, "Trees"), (2, "Kinds")])
    assert [get_page(content, word) for word in ("oak", "Kinds", "fir")] == [1, 3, 4]


def test_damaged_metadata_does_not_fail_an_odt():
    members = {"META-INF/manifest.xml": "<manifest:manifest/>", "meta.xml": "<"}
    assert extract_opendocument(make_opendocument("<t:p>oak</t:p>", members=members)).text == "oak"


def test_an_encrypted_odt_is_reported():
    members = {"META-INF/manifest.xml": "<manifest><file-entry><encryption-data/></file-entry></manifest>"}
    with pytest.raises(ExtractionError, match="encrypted"):
        extract_opendocument(make_opendocument("", members=members))


@pytest.mark.parametrize("extract", [extract_docx, extract_pptx, extract_opendocument])
def test_an_archive_of_another_format_is_rejected(extract):
    with pytest.raises(ExtractionError, match="it is not a"):
        extract(make_zip({"notes.txt": "oak"}))


def test_a_hit_names_its_slide_or_page(tmp_path, build):
    frame = '<d:frame p:class="{}"><d:text-box><t:p>{}</t:p></d:text-box></d:frame>'.format
    slides = f"<d:page>{frame('outline', 'ash')}{frame('title', 'Trees')}</d:page><d:page>{frame('notes', 'fir')}"
    files = {
        "s/a.pptx": make_presentation("", "", make_shape("oak")),
        "s/b.odp": make_opendocument(f"{slides}</d:page>"),
        "s/c.odt": make_opendocument("<t:p><t:soft-page-break/>elm</t:p>"),
    }
    write_files(tmp_path, files)
    index = build(tmp_path / "s", themes=0, phrases=False)
    assert [index.search(word)[0].snippet.location for word in ("oak", "elm")] == ["slide 3", "page 2"]
    document = index.get(index.search("fir")[0].id)
    assert (document.title, document.format_location(document.text.index("fir"))) == ("Trees", "slide 2")
