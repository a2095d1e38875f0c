"""Passage boundaries, against the tokenizer."""

import base64
import random

import numpy as np
import pytest

from ir_engine.analysis.passage_splitter import TARGET_TOKENS, split_passages
from ir_engine.analysis.tokenizer import find_token_spans, tokenize_documents
from ir_engine.document.definitions import find_definitions
from ir_engine.document.structure import find_block
from ir_engine.sources.text_blocks import create_blocks, find_markdown_spans

GENERATORS = {
    "prose": lambda rng: rng.choice(
        ["kite ", "the heron. ", "Crème brûlée! ", "C++ ", "😀 ", "wind\n", "x²\f", "(a) "]
    ),
    "cjk": lambda rng: rng.choice(["東京", "は", "。", "한국", "、"]),
    "camel_case": lambda rng: rng.choice(["getHTTPStatus", "parseJson ", "XMLNode_"]),
    "base64": lambda rng: base64.b64encode(rng.randbytes(9)).decode(),
    "no_spaces": lambda rng: rng.choice(["a,", "b-", "c/"]),
    "headings": lambda rng: f"\n# {'title ' * rng.choice([1, 1, 2, 7])}\n",
    "no_tokens": lambda rng: rng.choice(["\n## !!!\n", "\n\n---\n\n", "\n\n...\n\n"]),
}


def generate_text(seed):
    rng = random.Random(seed)
    generators = rng.sample(list(GENERATORS.values()), rng.randint(1, 4))
    runs = ([rng.choice(generators)] * rng.choice([1, 2, 30, 400]) for _ in range(12))
    return "".join(generate(rng) for run in runs for generate in run) + rng.choice(["", "\n# End\n## Fin"])


@pytest.mark.parametrize("seed", range(120))
def test_passages_tile_the_text_and_none_is_a_bare_heading(seed):
    text = generate_text(seed)
    blocks = create_blocks(text, find_markdown_spans(text))
    positions, offsets = split_passages(text, blocks).T
    spans = find_token_spans(text)
    assert len(spans) == len(tokenize_documents([text]).codes)
    assert positions[:1].tolist() == offsets[:1].tolist() == [0] * bool(len(spans))
    assert np.array_equal(spans[:, 0].searchsorted(offsets), positions)
    assert (spans[positions[1:] - 1, 1] <= offsets[1:]).all()
    for position, length in zip(positions, np.diff(positions, append=len(spans)), strict=True):
        assert 0 < length <= 2 * TARGET_TOKENS
        if length <= 50 and len(positions) > 1:  # A longer run of headings counts as text.
            assert not all(find_block(blocks, start).level for start in spans[position : position + length, 0])


@pytest.mark.parametrize("token_count", [201, 1000, 20_000])
def test_the_densest_text_fits_the_output_array(token_count):
    text = ("字" * 49 + "\f\f") * (token_count // 49 + 1)
    positions = split_passages(text, [])[:, 0]
    assert np.diff(positions).min() >= TARGET_TOKENS // 3


@pytest.mark.parametrize(
    ("first_line", "template"),
    [
        ("@cache", "@cache\n@retry(\n    3\n)\ndef run{0}(x):\n{1}\n\n{1}\n\n\n"),
        ("    # Note", "    # Note\n    @property\n    def run{0}(x):\n    {1}\n\n    {1}\n"),
        ("/* Note", "/* Note */\n\nstatic int\nrun{0}(int x)\n{{\n{1}\n\n{1}\n}}\n\n"),
        ("// Note", "// Note\nfunc (s *Server) Run{0}(x int) {{\n{1}\n\n{1}\n}}\n"),
        ("  /**", "  /**\n   * Note\n   */\n  async run{0} (x) {{\n{1}\n\n{1}\n  }}\n\n"),
    ],
    ids=["function", "method", "c", "go", "javascript"],
)
def test_code_is_split_before_a_definition_and_its_preamble(first_line, template):
    rng = random.Random(0)
    text = "".join(template.format(index, "    total += step\n" * rng.randint(2, 15) + "    x") for index in range(80))
    blocks = create_blocks(text, default_kind="code")
    offsets = split_passages(text, blocks, list(find_definitions(text, blocks)))[:, 1]
    assert len(offsets) > 10
    assert all(text.startswith(first_line, offset) for offset in offsets)
