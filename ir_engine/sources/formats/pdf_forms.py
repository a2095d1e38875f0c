"""The values of a PDF's form fields and its text boxes, which are annotations and not part of the text layer."""

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any

from ir_engine.sources.formats.pdf_page import Line, TextLayer

_CHECK_MARK = "\u2612"
_PASSWORD_FLAG = 1 << 13
_MAX_LABEL_DISTANCE = 200.0  # In points, from a field's left edge.
_WORD_END = re.compile(r"\S*")


def insert_form_values(page: Any, layer: TextLayer, values: list[str]) -> list[Line]:
    """Add each value to `layer.edits` beside the label on its line. Return those without a label as lines.

    Every value is also appended to `values`.
    """
    unlabelled_lines = []
    for value, rect in _read_annotations(page):
        values.append(value)
        box = layer.to_box(rect.left, max(rect.top, rect.bottom), rect.right, min(rect.top, rect.bottom))
        centre_y = (rect.top + rect.bottom) / 2
        index = layer.find_character(rect.left, centre_y, 2 * _MAX_LABEL_DISTANCE, abs(rect.top - rect.bottom) / 2)
        if index is None or layer.text[index].isspace():
            unlabelled_lines.append(Line(value, box.top, box.bottom))
        elif layer.get_box(index).left > box.left and not layer.text[max(index - 1, 0) : index].strip():
            layer.edits[index] = f"{value} {layer.get_character(index)}"
        else:
            index = next(_WORD_END.finditer(layer.text, index)).end() - 1
            layer.edits[index] = f"{layer.get_character(index)} {value}"
    return unlabelled_lines


def _read_annotations(page: Any) -> Iterator[tuple[str, Any]]:
    """Yield the text and the rectangle of each visible form field and text box that is not empty."""
    from pypdfium2 import raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            subtype = raw.FPDFAnnot_GetSubtype(annotation)
            if subtype == raw.FPDF_ANNOT_WIDGET and page.formenv:
                value = _read_field_value(page.formenv, annotation)
            elif subtype in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT):
                value = _read_plain_value(annotation, is_widget=subtype == raw.FPDF_ANNOT_WIDGET)
            else:
                continue
            is_hidden = raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW)
            rect = raw.FS_RECTF()
            if value.strip() and not is_hidden and raw.FPDFAnnot_GetRect(annotation, rect):
                yield " ".join(value.split()), rect
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _read_plain_value(annotation: Any, is_widget: bool) -> str:
    """Return the text of a text box, or of a text field in a file that lost its AcroForm dictionary in a merge."""
    from pypdfium2 import raw

    if not is_widget:
        return _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    flags = ctypes.c_float()
    raw.FPDFAnnot_GetNumberValue(annotation, b"Ff", flags)
    if int(flags.value) & _PASSWORD_FLAG or _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"FT") == "Btn":
        return ""
    return _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"V")


def _read_field_value(form: Any, widget: Any) -> str:
    from pypdfium2 import raw

    match raw.FPDFAnnot_GetFormFieldType(form, widget):
        case raw.FPDF_FORMFIELD_TEXTFIELD if not raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD_FLAG:
            return _read_string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
        case raw.FPDF_FORMFIELD_COMBOBOX | raw.FPDF_FORMFIELD_LISTBOX:
            labels = [
                _read_string(raw.FPDFAnnot_GetOptionLabel, form, widget, index)
                for index in range(raw.FPDFAnnot_GetOptionCount(form, widget))
                if raw.FPDFAnnot_IsOptionSelected(form, widget, index)
            ]
            return ", ".join(labels) or _read_string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
        case raw.FPDF_FORMFIELD_CHECKBOX | raw.FPDF_FORMFIELD_RADIOBUTTON if raw.FPDFAnnot_IsChecked(form, widget):
            return f"{_CHECK_MARK} {_read_string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)}"
        case _:
            return ""


def _read_string(getter: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium function whose last parameters are a UTF-16 buffer and its size in bytes."""
    byte_count = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2))()
    getter(*arguments, buffer, byte_count)
    return bytes(buffer).decode("utf-16-le", "ignore").replace("\0", "")
