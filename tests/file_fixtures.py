"""Builders of minimal PDF, Word and Excel files, and helpers that write files and read sources."""

import io
import zipfile
from dataclasses import dataclass, replace

from ir_engine.document.batches import ReadResult
from ir_engine.document.document import Document
from ir_engine.document.structure import NO_STRUCTURE
from ir_engine.sources.discovery import find_sources
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks

WORD_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
SHEET_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONSHIPS_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


@dataclass
class SourceContent:
    documents: list
    skipped: list
    unreadable: list

    @property
    def ids(self):
        return [document.id for document in self.documents]

    @property
    def texts(self):
        return [document.text for document in self.documents]

    def get_column(self, name):
        return [document.extras.get(name) for document in self.documents]


def read_source(source, batch_bytes=1 << 20, name=None, **options):
    """Return the documents of `source`, decoded from their stored form."""
    result = ReadResult()
    for task in create_tasks(find_sources(source, name), ReadOptions(**options), batch_bytes):
        result.extend(task.read())
    documents = []
    for batch in result.batches:
        provenance = replace(batch.provenance, mtime_ns=None, title="")  # Omits what is derived from the file.
        entries = zip(batch.external_ids, batch.rows, batch.records, batch.encoded_records, strict=True)
        for index, (external_id, row, record, encoded_record) in enumerate(entries):
            structure = batch.structures[index] if batch.structures else NO_STRUCTURE
            documents.append(Document.from_stored(external_id, encoded_record, provenance, row, structure))
            assert b"\n" not in encoded_record and "\0" not in external_id and external_id.encode()
            assert documents[-1].fields == record
    return SourceContent(documents, [str(skipped) for skipped in result.skipped], result.unreadable)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


def make_pdf(*pages, encrypted=False):
    page_references = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{page_references}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page in pages:
        content = "BT /F 12 Tf 14 TL 72 720 Td " + " ".join(f"({line}) '" for line in page.splitlines()) + " ET"
        resources = "/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    encryption = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<01><01>]"
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{encryption if encrypted else ''}>>\n%%EOF\n".encode()


def make_zip(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def make_paragraph_xml(*runs, style="Normal"):
    text = "".join(f"<w:r><w:t>{run}</w:t></w:r>" for run in runs)
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{text}</w:p>'


def make_docx(body, prologue=""):
    return make_zip({"word/document.xml": f'{prologue}<w:document xmlns:w="{WORD_NAMESPACE}">{body}</w:document>'})


def _make_sheet_xml(rows):
    def make_cell_xml(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    data = "".join(f'<row r="{n}">{"".join(map(make_cell_xml, row))}</row>' for n, row in enumerate(rows, 1))
    return f'<worksheet xmlns="{SHEET_NAMESPACE}"><sheetData>{data}</sheetData></worksheet>'


def make_xlsx(states=None, /, **sheets):
    def make_relationships_xml(*links):
        elements = "".join(
            f'<Relationship Id="{id}" Type="{RELATIONSHIPS_NAMESPACE}/{kind}" Target="{target}"/>'
            for id, kind, target in links
        )
        return f"<Relationships>{elements}</Relationships>"

    elements = "".join(f'<sheet name="{n}" state="{(states or {}).get(n, "visible")}" r:id="{n}"/>' for n in sheets)
    return make_zip(
        {
            "_rels/.rels": make_relationships_xml(("book", "officeDocument", "xl/workbook.xml")),
            "xl/workbook.xml": f'<workbook xmlns:r="{RELATIONSHIPS_NAMESPACE}"><sheets>{elements}</sheets></workbook>',
            "xl/_rels/workbook.xml.rels": make_relationships_xml(
                *((n, "worksheet", f"worksheets/{n}.xml") for n in sheets)
            ),
            **{f"xl/worksheets/{name}.xml": _make_sheet_xml(rows) for name, rows in sheets.items()},
        }
    )
