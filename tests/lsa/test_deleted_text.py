"""No result contains text of a deleted or replaced document, although the model has not been refitted."""

import itertools
import json
import random

import pytest

from ir_engine import Index, NotFoundError
from ir_engine.indexing.writer import IndexWriter
from ir_engine.lsa import live_terms
from ir_engine.lsa.model import get_model
from ir_engine.terms import extraction
from ir_engine.util.serialization import to_json_value

WORDS = ["".join(parts) for parts in itertools.product(["ba", "ko", "ti", "mu", "re", "sa"], repeat=3)]
SECRET_IDS = [f"s{number}" for number in range(12)]
# A unique word, a unique phrase of live words, and an inflection and an accented spelling of live words.
SECRETS = ["zanzibar", "board merger", "harbours", "résumé"]
SECRET_TEXT = "Zanzibar, zanzibar. Board merger, board merger. Harbours, harbours, résumé, résumé. Heat shields. {}"


@pytest.fixture(autouse=True)
def disable_tagger(monkeypatch):
    monkeypatch.setattr(extraction, "load_tagger", lambda language, model: "No tagger.")


def create_records():
    generator = random.Random(0)
    records = [{"id": f"d{number}", "text": ", ".join(generator.choices(WORDS, k=12))} for number in range(200)]
    for record in records[:6]:
        record["text"] += ". Merger, board, harbour, resume. Heat shield. Speed of light. Crème brûlée. 図書."
    return records + [{"id": id, "text": SECRET_TEXT.format(generator.choice(WORDS))} for id in SECRET_IDS]


def collect_model_results(index):
    document = index.get("d0")
    return {
        "phrases": index.phrases(None),
        "themes": [index.themes(), index.themes("board"), index.themes(document)],
        "clusters": [index.clusters(), index.clusters(8), index.clusters(query="board")],
        "word clusters": index.clusters(words=True),
        "atlas": index.atlas(),
        "senses": index.senses("board", 2),
        "compare": index.compare("board", document),
        "hybrid": index.search("board", 50).to_dict(True),
        "theme": index.search("board", 50, "theme").to_dict(True),
        "similar": index.similar("d0", 50),
        "completions": [index.complete(prefix) for prefix in ("zan", "board ", "boa", "harb", "res")],
        "suggestions": [index.suggest(word) for word in ("zanzibr", "harbouurs", "resuem")],
        "wildcards": index.search("harb* resu*").to_dict(True),
        "neighbours": [index.words("board", 500, space) for space in ("ppmi", "random", "lsa")],
        "content words": index.content_words(None),
    }


def find_secrets(results):
    texts = {name: json.dumps(to_json_value(result), ensure_ascii=False).lower() for name, result in results.items()}
    return {(name, secret) for name, text in texts.items() for secret in SECRETS if secret in text}


def delete_secrets(index):
    return index.delete(SECRET_IDS)


def replace_secrets(index):
    return index.add([{"id": id, "text": "redacted"} for id in SECRET_IDS])


@pytest.mark.parametrize("remove_secrets", [delete_secrets, replace_secrets])
@pytest.mark.parametrize("batch_bytes", [1 << 20, 3000])  # With small segments, a merge drops the deletion marks.
def test_removed_text_is_in_no_result(build, monkeypatch, remove_secrets, batch_bytes):
    monkeypatch.setattr(IndexWriter, "batch_bytes", batch_bytes)
    index = build(create_records(), themes=8)
    assert {secret for name, secret in find_secrets(collect_model_results(index)) if name == "themes"} >= {"zanzibar"}
    assert {secret for _, secret in find_secrets(collect_model_results(index))} == set(SECRETS)
    monkeypatch.setattr("ir_engine.indexing.writer.REFIT_UNEXPLAINED_COUNT", 1000)  # A refit would hide a leak.
    assert not remove_secrets(index).refitted
    for reader in (index, Index.open(index.path)):
        assert find_secrets(collect_model_results(reader)) == set()
        members = {word for cluster in reader.clusters(words=True) for word in cluster.members}
        assert {"harbour", "resume", "heat shield", "crème brûlée"} <= members
        assert reader.info().phrases == len(reader.phrases(None))
        comparison = reader.compare("zanzibar", reader.get("d0"))
        assert (comparison.similarity, comparison.linking) == (0, ())
        with pytest.raises(NotFoundError):
            reader.themes("zanzibar")


@pytest.mark.parametrize("themes", [0, 8])
def test_phrases_after_a_deletion_equal_those_of_a_fresh_build(build, monkeypatch, themes):
    monkeypatch.setattr(IndexWriter, "batch_bytes", 5000)
    records = create_records()
    index = build(records, themes=themes)
    assert {"heat shields": 18}.items() <= {phrase.text: phrase.count for phrase in index.phrases(None)}.items()
    index.delete(SECRET_IDS)
    assert not index.delete("d5").refitted
    expected = build([record for record in records if record["id"] in index], themes=0).phrases(None)
    assert {phrase.text for phrase in expected} == {"heat shield", "speed of light", "crème brûlée", "図書"}
    assert index.phrases(None) == expected


def test_a_fit_ignores_the_spellings_of_documents_deleted_before_it(build):
    records = create_records() + [{"id": f"a{number}", "text": "Spéed of light."} for number in range(10)]
    index = build(records, themes=8)
    assert "spéed of light" in repr(index.phrases(None))
    index.delete([f"a{number}" for number in range(10)])
    assert index.add([{"text": word} for word in WORDS[:100]]).refitted
    assert "speed of light" in repr(index.phrases(None))
    assert "spéed" not in repr([index.phrases(None), get_model(index.reader).column_names])


def test_only_segments_with_new_deletions_are_scanned(build, monkeypatch):
    monkeypatch.setattr(IndexWriter, "batch_bytes", 5000)
    scanned = []
    count_segment = live_terms._PhraseCounter.count_segment
    monkeypatch.setattr(
        live_terms._PhraseCounter, "count_segment", lambda *arguments: scanned.append(1) or count_segment(*arguments)
    )
    index = build(create_records(), themes=8)
    index.add([{"text": "heat shield"}])
    collect_model_results(index)
    index.delete("d100")
    assert index.search("board").ids
    assert not scanned
    index.phrases()
    assert len(scanned) == index.info().segments > 3
    scanned.clear()
    index.delete("d101")
    collect_model_results(index)
    assert len(scanned) == 1
