"""Encoded data and tables of numbers yield no themes, labels or suggested words."""

import base64
import binascii
import random

import pytest

from ir_engine import Index, NotFoundError

SENTENCES = [
    "The x11 server draws each window on the display and the client sends events to the window manager.",
    "The player decodes the mp3 file and sends the audio to the speaker at max volume.",
    "Patients with covid19 had fever and cough, and the vaccine reduced admissions to the hospital.",
    "Der Zug fährt über die Brücke, und die Fahrgäste schauen aus dem Fenster auf den Fluss.",
]
ENCODERS = {
    "uuencode": lambda data: b"".join(binascii.b2a_uu(data[at : at + 45]) for at in range(0, len(data), 45)).decode(),
    "base64": lambda data: base64.encodebytes(data).decode(),
    "hex": lambda data: data.hex(" "),
    "hex_words": lambda data: data.hex(" ", 4),
    "table": lambda data: " ".join(map(str, data)),
}


@pytest.fixture(scope="module", params=ENCODERS)
def index(request, tmp_path_factory):
    generator = random.Random(0)
    attachments = [ENCODERS[request.param](generator.randbytes(1800)) for _ in range(2)]
    texts = [" ".join(generator.sample(words := SENTENCES[row % 4].split(), len(words) - 2)) for row in range(60)]
    texts += [f"{SENTENCES[row % 4]}\n\n{attachments[row % 2]}" for row in range(12)]
    records = [{"id": str(row), "text": text} for row, text in enumerate(texts)]
    return Index.build(tmp_path_factory.mktemp("encoded") / "index", records, themes=8, phrases=False, language="en")


def test_offered_words_are_from_the_prose(index):
    expected = {word.strip(".,").lower() for sentence in SENTENCES for word in sentence.split()}
    offered = {term for item in [*index.themes(), *index.clusters(4)] for term in item.terms[:3]}
    offered |= {word.text for word in index.content_words(None)}
    offered |= {word for prefix in "abcdef" for word in index.complete(prefix)}
    offered |= set(index.compare(index.get("60"), index.get("62")).shared)
    assert len(offered) > 20
    assert offered <= expected


@pytest.mark.parametrize("word", ["x11", "mp3", "covid19", "max", "brücke"])
def test_real_words_keep_their_themes(index, word):
    assert index.themes(word)
    assert word in {entry.text for entry in index.content_words(None)}


def test_encoded_data_is_still_searchable(index):
    assert "60" in index.search(index.get("60").text.split()[-3], k=20, syntax=False).ids


def test_short_numbers_have_no_theme(tmp_path):
    records = [{"id": str(row), "text": f"{row % 5}. {SENTENCES[row % 4]} Error 404."} for row in range(20)]
    index = Index.build(tmp_path / "index", records, phrases=False)
    assert index.themes("404")
    with pytest.raises(NotFoundError):
        index.themes("3")


def test_corpus_of_codes_has_themes(build):
    index = build([" ".join(f"p{row % 3}x{part}b" for part in range(40)) for row in range(12)])
    assert len(index.themes()) == 3
