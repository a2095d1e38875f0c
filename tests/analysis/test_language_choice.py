"""The language that a build chooses by itself."""

import pytest

from ir_engine import Index

TEXTS = {
    "german": "Die Häuser an der Küste sind alt, und sie werden im Winter nicht mehr bewohnt, weil es zu kalt ist.",
    "french": "Les maisons de la côte sont vieilles et elles ne sont plus habitées en hiver, car il y fait trop froid.",
    "spanish": "Las casas de la costa son viejas y ya no se habitan en el invierno, porque hace mucho frío por allí.",
    "russian": "Дома на берегу уже старые, и зимой в них никто не живёт, потому что там очень холодно для всех нас.",
    "english": "The houses on the coast are old, and nobody lives in them in winter because it is too cold there.",
}


def build_index(directory, texts):
    return Index.build(directory, [{"text": text} for text in texts], language="auto", themes=0, phrases=False)


@pytest.mark.parametrize("language", TEXTS)
def test_the_language_is_detected_and_stored(tmp_path, language):
    build_index(tmp_path / "index", [TEXTS[language]])
    assert Index.open(tmp_path / "index").reader.settings.language == language


@pytest.mark.parametrize(
    "texts",
    [["Die Hard", "La La Land"], ["de = e + o * a; del de, e, o, a"], ["12 34"], [TEXTS["english"], TEXTS["german"]]],
)
def test_english_is_chosen_when_in_doubt(tmp_path, texts):
    assert build_index(tmp_path / "index", texts).reader.settings.language == "english"


def test_later_documents_use_the_stored_language(tmp_path):
    index = build_index(tmp_path / "index", [TEXTS["german"]])
    index.add([{"id": "later", "text": "The Kinder are here"}])
    assert index.search("Kindern").ids == ["later"]


def test_terse_messages_with_placeholders_are_detected(tmp_path):
    stopwords = (
        "ve bir bu için ile veya değil çok daha ama gibi kadar sonra önce hiç bütün şu çünkü ancak yalnız hem zaten"
    )
    texts = [
        f"%s: dosya açılamadı {word} dizin %s okunamıyor, geçersiz seçenek -a atlandı" for word in stopwords.split()
    ]
    assert build_index(tmp_path / "all", texts).reader.settings.language == "turkish"
    assert build_index(tmp_path / "few", texts[:10]).reader.settings.language == "english"


def test_single_letters_are_not_evidence(tmp_path):
    texts = [f"float {letter} = matrix[{letter}] * scale;" for letter in "bcdefghjklmnopqruvwxyz"]
    assert build_index(tmp_path / "index", texts).reader.settings.language == "english"
