"""Selecting and downloading the spaCy model, and building without it. A loopback server is the channel throughout."""

import asyncio
import hashlib
import io
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import spacy
import zstandard

from ir_engine import IREngineError
from ir_engine.terms import download, tagger

ENGLISH = [f"A red kite, number {number}. It flew off, flew high." for number in range(6)]
GERMAN = [f"Der rote Milan, Nummer {number}. Er flog hoch." for number in range(6)]
TAGS = {"red": "ADJ", "rote": "ADJ", "kite": "NOUN", "milan": "PROPN"}
CHUNK_COUNT = 30


def save_model(directory, language):
    nlp = spacy.blank(language)
    ruler = nlp.add_pipe("attribute_ruler")
    for word, tag in TAGS.items():
        ruler.add([[{"LOWER": word}]], {"POS": tag})
    directory.parent.mkdir(parents=True, exist_ok=True)
    nlp.to_disk(directory)
    return directory


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A .conda package that contains a small model."""
    directory = save_model(tmp_path_factory.mktemp("package") / "model", "en")
    tar_content, zip_content = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tar_content, mode="w") as tar:
        tar.add(directory, f"site-packages/{download.MODEL}/{download.MODEL}-{download.VERSION}")
    with zipfile.ZipFile(zip_content, "w") as package:
        package.writestr("pkg-model.tar.zst", zstandard.compress(tar_content.getvalue()))
        package.writestr("info-model.tar.zst", zstandard.compress(bytes(tarfile.RECORDSIZE)))
    return zip_content.getvalue()


class ChannelHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.request_count += 1
        server.barrier.wait(30)
        if server.is_missing or self.path != f"/channel/noarch/{download.ARCHIVE_NAME}":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(server.content)))
        self.end_headers()
        chunk_size = len(server.content) // CHUNK_COUNT + 1
        with suppress(ConnectionError):
            for index in range(CHUNK_COUNT):
                server.stopped.wait(60 if index == server.stall_index else server.delay_seconds)
                self.wfile.write(server.content[index * chunk_size : (index + 1) * chunk_size])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(archive):
    with ThreadingHTTPServer(("127.0.0.1", 0), ChannelHandler) as server:
        server.content, server.request_count, server.is_missing = archive, 0, False
        server.delay_seconds, server.stall_index = 0, None
        server.barrier, server.stopped = threading.Barrier(1), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.stopped.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def channel(monkeypatch, tmp_path, server, archive):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(download, "CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
    monkeypatch.setattr(download, "SHA256", hashlib.sha256(archive).hexdigest())
    monkeypatch.setattr(download.platformdirs, "user_cache_path", lambda *args, **options: tmp_path / "cache")
    monkeypatch.setattr(tagger, "find_spec", lambda name: None)
    tagger._load_english_tagger.cache_clear()
    yield server
    tagger._load_english_tagger.cache_clear()


def get_patterns(index):
    return {phrase.text: phrase.pattern for phrase in index.phrases()}


def get_tagger_warnings(caplog):
    return [message for message in caplog.messages if "stopwords" in message]


def test_the_model_is_fetched_once_and_then_read_from_the_cache(build, channel):
    assert get_patterns(build(ENGLISH)) == {"red kite": "A N"}
    tagger._load_english_tagger.cache_clear()
    assert get_patterns(build(ENGLISH)) == {"red kite": "A N"}
    assert channel.request_count == 1


def test_an_installed_model_needs_no_download(build, channel, monkeypatch, tmp_path):
    installed = spacy.load(save_model(tmp_path / "model", "en"))
    monkeypatch.setattr(tagger, "find_spec", {download.MODEL: True}.get)
    monkeypatch.setattr(spacy, "load", lambda name, **options: {download.MODEL: installed}[name])
    assert get_patterns(build(ENGLISH)) == {"red kite": "A N"}
    assert channel.request_count == 0


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ({"is_missing": True}, "404"),
        ({"stall_index": 0}, "no data for 1 seconds"),
        ({"stall_index": 5}, "no data for 1.5 seconds"),
        ({"content": b"a login page"}, "checksum"),
    ],
)
def test_a_failed_download_logs_one_warning(build, channel, caplog, monkeypatch, tmp_path, failure, cause):
    vars(channel).update(failure)
    monkeypatch.setattr(download, "FIRST_BYTE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 1.5)
    index = build(ENGLISH)
    assert get_patterns(index) == {"red kite": "untagged", "flew high": "untagged"}
    [warning] = get_tagger_warnings(caplog)
    assert cause in warning and "--spacy-model" in warning and "\n" not in warning
    assert list((tmp_path / "cache").iterdir()) == []
    index.refit()
    assert channel.request_count == 1


def test_a_transfer_may_take_longer_than_the_timeouts(channel, monkeypatch):
    monkeypatch.setattr(download, "FIRST_BYTE_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 2)
    channel.delay_seconds = 5 / CHUNK_COUNT
    assert (download.fetch_model() / "config.cfg").is_file()


def test_a_cache_that_cannot_be_written_does_not_stop_a_build(build, caplog, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert get_patterns(build(ENGLISH))["red kite"] == "untagged"
    assert len(get_tagger_warnings(caplog)) == 1


def test_two_concurrent_downloads_leave_one_complete_model(channel, tmp_path):
    channel.barrier = threading.Barrier(2)
    with ThreadPoolExecutor(2) as threads:
        first, second = [threads.submit(download.fetch_model) for _ in range(2)]
    assert [first.result()] == [second.result()] == list((tmp_path / "cache").iterdir())
    assert tagger.Tagger(first.result()).tag_texts([["red", "kite"], ["flew"]]) == ["AN", "-"]


def test_fetching_works_inside_an_event_loop():
    async def fetch_in_coroutine():
        return download.fetch_model()

    assert (asyncio.run(fetch_in_coroutine()) / "config.cfg").is_file()


@pytest.mark.parametrize("language", ["german", "none"])
def test_english_tags_are_never_applied_to_another_language(build, channel, caplog, language):
    assert get_patterns(build(GERMAN, language=language))["rote milan"] == "untagged"
    assert len(get_tagger_warnings(caplog)) == 1
    assert channel.request_count == 0


def test_a_custom_model_is_also_used_by_a_refit_in_another_working_directory(build, caplog, monkeypatch, tmp_path):
    save_model(tmp_path / "models" / "de", "de")
    monkeypatch.chdir(tmp_path / "models")
    index = build(GERMAN, language="de", spacy_model="de")
    assert get_patterns(index) == {"rote milan": "A N"}
    monkeypatch.chdir(tmp_path)
    tagger._load_custom_tagger.cache_clear()
    index.refit()
    assert get_patterns(index) == {"rote milan": "A N"}
    assert not get_tagger_warnings(caplog)


@pytest.mark.parametrize("texts", [GERMAN, ["zu kurz"]])
@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "cannot be loaded"), ("blank", "parts of speech"), ("english", "language 'en'.*german")],
)
def test_an_unusable_custom_model_is_an_error(build, tmp_path, texts, name, message):
    save_model(tmp_path / "english", "en")
    spacy.blank("de").to_disk(tmp_path / "blank")
    with pytest.raises(IREngineError, match=message):
        build(texts, language="german", spacy_model=tmp_path / name)
    assert not (tmp_path / "index0").exists()
