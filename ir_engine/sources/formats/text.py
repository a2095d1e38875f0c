"""Plain text, Markdown, reStructuredText and source code: the format of every suffix that the registry lacks."""

from ir_engine.sources.documents import ExtractedText, split_document
from ir_engine.sources.embedded_data import create_attachments_field, strip_data_uris
from ir_engine.sources.encoding import HEAD_BYTES, is_binary, read_text, strip_ansi_escapes
from ir_engine.sources.format import Format
from ir_engine.sources.formats.mail import is_maildir_message, read_mail
from ir_engine.sources.formats.mbox import is_mbox, read_mbox
from ir_engine.sources.front_matter import parse_front_matter
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.records import BINARY_CAUSE, ExtractionError
from ir_engine.sources.text_blocks import (
    MAX_SPAN_COUNT,
    create_blocks,
    find_markdown_spans,
    find_plain_spans,
    find_rst_spans,
    find_title,
)

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx", ".qmd", ".rmd")
_MARKUP_SUFFIXES = (*_MARKDOWN_SUFFIXES, ".rst")
_VECTOR_IMAGE_SUFFIXES = (".svg", ".eps", ".ps")
_PATCH_SUFFIXES = (".patch", ".diff")  # git writes these as mbox files.
_CODE_SUFFIXES = frozenset(
    (
        *(".asm", ".bash", ".bat", ".c", ".cc", ".cfg", ".cjs", ".clj", ".cmake", ".conf", ".cpp", ".cs", ".css"),
        *(".cu", ".cxx", ".dart", ".el", ".erl", ".ex", ".exs", ".f90", ".fs", ".go", ".gradle", ".groovy", ".h"),
        *(".hpp", ".hs", ".ini", ".java", ".jl", ".js", ".jsx", ".kt", ".kts", ".less", ".lisp", ".lua", ".m"),
        *(".mjs", ".mk", ".ml", ".nim", ".nix", ".php", ".pl", ".pm", ".proto", ".ps1", ".py", ".pyi", ".pyx"),
        *(".r", ".rb", ".rs", ".scala", ".scss", ".sh", ".sql", ".svelte", ".swift", ".tcl", ".tf", ".toml"),
        *(".ts", ".tsx", ".vb", ".vue", ".xml", ".yaml", ".yml", ".zig", ".zsh", *_PATCH_SUFFIXES),
    )
)


def read_plain_text(file: InputFile) -> Batches:
    """Read a text file. An image or a binary file that a directory walk found yields nothing."""
    if file.suffix in _VECTOR_IMAGE_SUFFIXES and not file.is_named:
        return ()
    # The name of a mailbox or of a Maildir message is arbitrary, so any suffix may be part of it.
    if file.suffix not in _PATCH_SUFFIXES and is_mbox(file):
        return read_mbox(file)
    if file.suffix not in _MARKUP_SUFFIXES and is_maildir_message(file):
        return read_mail(file)
    if is_binary(file.head_text, has_text_suffix=file.suffix in (*_MARKUP_SUFFIXES, ".txt", ".log")):
        if file.is_named:
            raise ExtractionError(BINARY_CAUSE)
        return ()
    is_short = len(file.head) < HEAD_BYTES
    text = strip_ansi_escapes(file.head_text if is_short else read_text(file.stream, file.options.max_document_bytes))
    attachments: list[str] = []
    text = strip_data_uris(text, attachments)
    max_span_count = None if file.options.split == "section" else MAX_SPAN_COUNT
    if file.suffix in _MARKUP_SUFFIXES:
        content = _extract_markup_text(text, file, max_span_count)
    elif file.suffix in _CODE_SUFFIXES or text.startswith("#!"):
        content = ExtractedText(text, blocks=create_blocks(text, default_kind="code"))
    else:
        # Without a suffix, "# " starts a comment as often as a heading, unless the user asks for sections.
        spans = find_plain_spans(text, has_hash_headings=file.suffix == ".txt" or file.options.split == "section")
        content = ExtractedText(text, blocks=create_blocks(text, spans, max_span_count=max_span_count))
    content.fields.update(create_attachments_field(attachments))
    return split_document(file, content)


def _extract_markup_text(text: str, file: InputFile, max_span_count: int | None) -> ExtractedText:
    """Return the content of a Markdown or reST file. Its front matter stays text if it is invalid or the only text."""
    # A section is titled by its heading, so the document's title needs a part of its own to be searchable.
    front_matter = parse_front_matter(text, is_title_prose=file.options.split == "section")
    body_start, first_line = front_matter.end, 1
    if front_matter.fields is not None:
        prose = front_matter.prose.lstrip("\n")
        if (remainder := prose + text[body_start:]).strip() or front_matter.title:
            text, body_start = remainder, len(prose)
            first_line += len(front_matter.prose) - len(prose)
    spans = (find_rst_spans if file.suffix == ".rst" else find_markdown_spans)(text, body_start)
    blocks = create_blocks(text, spans, first_line=first_line, max_span_count=max_span_count)
    title = front_matter.title or find_title(text, blocks)
    return ExtractedText(text, title, fields=front_matter.fields or {}, blocks=blocks, first_line=first_line)


FORMAT = Format((), read_plain_text)  # Every suffix that no other format has.
