"""Encodings whose bytes are all ASCII."""

import pytest

from ir_engine.sources.encoding import decode_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("a +AGE- b ~{ c ~}", "ascii"),
        ("Herons nest in colonies near the lake.", "utf-16-le"),
        ("図書館で本を読みました。", "iso-2022-jp"),
    ],
)
def test_seven_bit_data_is_decoded(text, encoding):
    data = text.encode(encoding)
    assert data.isascii()
    assert decode_text(data) == text
