"""The extracted text of a file, and its conversion to one record, or to one for each part under `--split`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import msgspec

from ir_engine.document.batches import Provenance, ReadResult, RecordBatch, Skipped
from ir_engine.document.field_mapping import FieldOptions, Record
from ir_engine.document.structure import MAX_HEADING_LENGTH, Block, slice_blocks
from ir_engine.sources.field_detection import resolve_mapping
from ir_engine.sources.input_file import InputFile
from ir_engine.sources.profiling import group_by_size
from ir_engine.sources.records import to_plain_json
from ir_engine.sources.text_builder import TextBuilder

_GENERATED_TITLE = re.compile(r"^(untitled|microsoft word|document\d*$|\W*$)|\.[a-z]{2,4}$", re.IGNORECASE)
# A delimiter includes the blank parts after it, so that consecutive delimiters are one match.
_DELIMITER_BY_SPLIT = {
    split: re.compile(rf"(?:{delimiter})(?:\s*(?:{delimiter}))?")
    for split, delimiter in {"page": r"\f", "paragraph": r"\n[ \t]*\n|\f", "line": r"[\n\f]"}.items()
}
# Pages and lines are numbered by counting these characters, so blank ones count. Other parts are numbered 1, 2, 3...
_COUNTED_CHARACTERS = {"page": "\f", "line": "\n\f"}
_NON_SPACE = re.compile(r"\S")
_RECORD_OVERHEAD_BYTES = 64


@dataclass(frozen=True)
class ExtractedText:
    """The content of a file that is one text.

    Attributes:
        text: The text, with a form feed between pages.
        title: The document's title, or "".
        unit: What a location in the text counts: "line" or "page".
        fields: Further fields of each record, such as the sender of a mail.
        has_paragraphs: False if the format has only pages, which then replace sections and paragraphs in `--split`.
        blocks: The structure of `text`, in ascending order of offset.
        problems: The cause of each part that could not be read, such as "page 3 is damaged".
        first_line: The line of the file on which `text` starts, which is after any front matter.
    """

    text: str
    title: str = ""
    unit: str = "line"
    fields: Record = field(default_factory=dict)
    has_paragraphs: bool = True
    blocks: Sequence[Block] = ()
    problems: Sequence[str] = ()
    first_line: int = 1


class _Part(NamedTuple):
    external_id: str
    row: int
    record: Record
    structure: bytes
    size: int
    file_title: str  # Empty unless the text is split.


def clean_metadata_title(title: str) -> str:
    """Return a title from a file's properties, or "" if a program generated it, as with "Untitled"."""
    return "" if _GENERATED_TITLE.search(title.strip()) else title.strip()


def append_content(builder: TextBuilder, content: ExtractedText, label: str = "", keep_anchors: bool = False) -> None:
    """Append the blocks of an embedded text, such as an attachment, with `label` in place of their lines and pages."""
    text = content.text
    for block, next_block in pairwise([Block(0), *content.blocks, Block(len(text))]):
        if (block_text := text[block.start : next_block.start].rstrip().lstrip("\n")).strip():
            builder.add_block(block_text.replace("\f", "\n"), block.kind, label=label)
            builder.blocks[-1] = msgspec.structs.replace(
                builder.blocks[-1], level=block.level, heading=block.heading, anchor=block.anchor * keep_anchors
            )


def split_document(file: InputFile, content: ExtractedText) -> Iterator[ReadResult]:
    """Yield `content` as one record, or as one for each part if `file.options.split` is set."""
    yield from _create_batches(file, _create_parts(file, content, file.provenance.file), content.unit)
    if content.problems:
        yield ReadResult([], [Skipped(file.provenance.file, None, cause) for cause in content.problems])


def split_documents(file: InputFile, contents: Iterable[ExtractedText | str]) -> Iterator[ReadResult]:
    """Like `split_document`, for a file of many texts, each a row. A string is the cause for skipping its row."""
    file_key, skipped = file.provenance.file, list[Skipped]()

    def generate_parts() -> Iterator[_Part]:
        for row, content in enumerate(contents, 1):
            skipped.extend(
                Skipped(file_key, row, cause) for cause in ([content] if isinstance(content, str) else content.problems)
            )
            if not isinstance(content, str):
                yield from (part._replace(row=row) for part in _create_parts(file, content, f"{file_key}#{row}"))

    yield from _create_batches(file, generate_parts(), "row")
    if skipped:
        yield ReadResult([], skipped)


def _create_batches(file: InputFile, all_parts: Iterator[_Part], unit: str) -> Iterator[ReadResult]:
    groups = (group for _, group in groupby(all_parts, attrgetter("file_title")))
    for parts in chain.from_iterable(group_by_size(group, attrgetter("size"), file.batch_bytes) for group in groups):
        external_ids, rows, records, structures, _, _ = map(list, zip(*parts, strict=True))
        field_options = _resolve_schemas(tuple(dict.fromkeys(map(tuple, records))))
        provenance = Provenance(
            file.provenance.source,
            file.provenance.file,
            field_options,
            unit,
            file.provenance.mtime_ns,
            parts[0].file_title,
        )
        encoded_records = list(map(msgspec.json.encode, records))
        yield ReadResult([RecordBatch(provenance, external_ids, rows, records, encoded_records, structures)])


@lru_cache(maxsize=1024)
def _resolve_schemas(schemas: tuple[tuple[str, ...], ...]) -> FieldOptions:
    """Return the field mapping of extracted documents. Files share a few schemas, so each is resolved once."""
    # Block offsets refer to "text", so a field such as "description" must not be recognized as more text.
    resolved = resolve_mapping(FieldOptions(text_fields=("text",)), [dict.fromkeys(keys) for keys in schemas], [])
    return replace(resolved, text_fields=FieldOptions().text_fields)


def _create_parts(file: InputFile, content: ExtractedText, document_id: str) -> Iterator[_Part]:
    """Yield each part that is not blank. Only the first record stores the document's title, unless it has a heading."""
    if not _NON_SPACE.search(content.text):  # Such as a mail that has only a subject.
        content = ExtractedText(content.title, fields=content.fields)
    text, split = content.text, file.options.split or ""
    if split in ("section", "paragraph") and not content.has_paragraphs:
        split = "page"
    row_delimiter, counted = "\f" if content.unit == "page" else "\n", _COUNTED_CHARACTERS.get(split)
    row, previous_start, title = content.first_line, 0, content.title
    file_title = to_plain_json(title[:MAX_HEADING_LENGTH]) if split else ""
    part_number = row if split == "line" else 1 if counted else 0
    for start, end, heading in _find_spans(content, split):
        if _NON_SPACE.search(text, start, end):
            row += text.count(row_delimiter, previous_start, start)
            part_number += sum(text.count(character, previous_start, start) for character in counted) if counted else 1
            record: Record = {"title": heading or title} if heading or title else {}
            record |= {"text": text[start:end], **content.fields}
            external_id = f"{document_id}#p{part_number}" if split else document_id
            structure = msgspec.json.encode(slice_blocks(content.blocks, text, start, end) if split else content.blocks)
            size = end - start + _RECORD_OVERHEAD_BYTES
            yield _Part(external_id, row, to_plain_json(record), structure, size, file_title)
            previous_start, title = start, ""


def _find_spans(content: ExtractedText, split: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start offset, the end offset and the heading of each part."""
    length = len(content.text)
    if split == "section":
        found = ((block.start, block.heading) for block in content.blocks if block.level)
        headings = chain([(0, "")], found, [(length, "")])
        return ((start, end, heading) for (start, heading), (end, _) in pairwise(headings))
    matches = _DELIMITER_BY_SPLIT[split].finditer(content.text) if split else ()
    delimiters = chain([(0, 0)], (match.span() for match in matches), [(length, length)])
    return ((start, end, "") for (_, start), (end, _) in pairwise(delimiters))
