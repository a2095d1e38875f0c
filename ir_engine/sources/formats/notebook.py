"""Jupyter notebooks, in nbformat 2 to 4."""

import json
from dataclasses import replace
from typing import Any

from ir_engine.sources.documents import ExtractedText, append_content
from ir_engine.sources.embedded_data import create_attachments_field, describe_attachment, strip_data_uris
from ir_engine.sources.encoding import decode_text, strip_ansi_escapes
from ir_engine.sources.format import create_document_format
from ir_engine.sources.formats.html import extract_markup
from ir_engine.sources.front_matter import parse_front_matter
from ir_engine.sources.records import ExtractionError
from ir_engine.sources.text_blocks import AnchorGenerator, create_blocks, find_markdown_spans, find_title
from ir_engine.sources.text_builder import TextBuilder

_NBFORMAT3_IMAGE_KEYS = ("png", "jpeg", "svg")


def extract_notebook(data: bytes) -> ExtractedText:
    if not data.strip():
        return ExtractedText("")
    notebook = json.loads(decode_text(data))
    if not isinstance(notebook, dict) or not notebook.keys() & {"cells", "worksheets"}:
        raise ExtractionError('it is not a Jupyter notebook: it has no "cells"')
    cells = [cell for sheet in notebook.get("worksheets") or [notebook] for cell in sheet.get("cells", ())]
    builder, anchors, images, problems = TextBuilder(), AnchorGenerator(), list[str](), list[str]()
    title, fields = "", {}
    for number, cell in enumerate(cells, 1):
        label = f"cell {number}"
        try:
            source = strip_data_uris(_join_lines(cell.get("source") or cell.get("input")), images)
            if number == 1 and (front_matter := parse_front_matter(source)).fields is not None:  # As in Quarto.
                title, fields = front_matter.title, front_matter.fields
                source = front_matter.prose + source[front_matter.end :]
            if cell.get("cell_type") == "code":
                builder.add_block(source.strip("\n"), "code", label=label)
            else:
                if cell.get("cell_type") == "heading":
                    source = f"{'#' * min(cell.get('level', 1), 6)} {source}"
                blocks = create_blocks(source, find_markdown_spans(source, anchors=anchors))
                append_content(builder, ExtractedText(source, blocks=blocks), label, keep_anchors=True)
            for bundle in (cell.get("attachments") or {}).values():
                images += _describe_images(bundle)
            for output in cell.get("outputs") or ():
                text = strip_data_uris(strip_ansi_escapes(_get_output_text(output, images)), images)
                builder.add_block(text.strip("\n"), label=label)
        except AttributeError, TypeError:
            problems.append(f"{label} is damaged")
    content = ExtractedText(builder.build_text(), blocks=builder.blocks, problems=problems)
    title = title or find_title(content.text, content.blocks)
    return replace(content, title=title, fields=fields | create_attachments_field(images))


def _join_lines(value: str | list[str] | None) -> str:
    if not isinstance(value, str):
        lines = value or []
        # nbformat 2 and early nbformat 3 store lines without their line ends.
        value = ("" if any("\n" in line for line in lines) else "\n").join(lines)
    return value.replace("\r\n", "\n")


def _describe_images(bundle: dict[str, Any]) -> list[str]:
    return [
        describe_attachment(media_type, _join_lines(value).encode(errors="replace"))
        for media_type, value in bundle.items()
        if media_type.startswith("image/") or media_type in _NBFORMAT3_IMAGE_KEYS
    ]


def _get_output_text(output: dict[str, Any], images: list[str]) -> str:
    """Return the text of a cell's `output`, or append the description of its image to `images`."""
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    bundle = output.get("data", output)
    if descriptions := _describe_images(bundle):  # Its text is a placeholder, such as "<Figure size 640x480>".
        images += descriptions
        return ""
    text = _join_lines(bundle.get("text/markdown") or bundle.get("text/plain") or bundle.get("text"))
    if "text/html" in bundle and (not text or text.startswith("<")):  # Such as "<IPython.core.display.HTML object>".
        return extract_markup(_join_lines(bundle["text/html"])).text
    return text


FORMAT = create_document_format((".ipynb",), extract_notebook)
