"""Mail messages, their attachments, mbox files and Maildirs."""

import gzip
from email.message import EmailMessage

import pytest
from file_fixtures import make_pdf, read_source, write_files

from ir_engine.sources.formats import mbox
from ir_engine.sources.formats.mail import MAX_ATTACHMENT_DEPTH, extract_mail

SEPARATOR = b"From ann@example.org Tue Jan  5 08:00:00 2021\n"


def make_message(body, subject="Note", **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "ann@example.org", subject
    message.set_content(body, **options)
    return message


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("x-unknown", "ascii", "plain words"),
        ("base64", "ascii", "plain words"),
        ("utf-16", "ascii", "plain words"),
        ("us-ascii", "utf-8", "Grüße"),
        ("iso-8859-1", "utf-8", "Grüße"),
        ("iso-8859-1", "cp1252", "œuvre à 5 €"),
        ("utf-8", "cp1252", "Un café et une crème brûlée, s’il vous plaît"),
        ("iso-8859-1", "cp1251", "Завтра утром мы поедем на вокзал встречать гостей"),
        ("gb2312", "gbk", "陶喆的歌"),
        ("iso-2022-jp", "iso-2022-jp", "明日は晴れ"),
    ],
)
def test_body_is_decoded_whatever_its_label(label, encoding, text):
    assert extract_mail(f"Content-Type: text/plain; charset={label}\n\n{text}".encode(encoding)).text == text


def test_malformed_headers_are_decoded():
    content = extract_mail("Subject: Grüße =?x-bad?q?caf=C3=A9?=\nFrom: <@\nDate: soon\n\nbody".encode())
    assert (content.title, content.fields) == ("Grüße café", {"from": "<@"})


def test_each_inline_part_is_read_once():
    message = make_message("before")
    message.add_alternative("<p>before</p>", subtype="html")
    message.add_attachment(b"pixels", maintype="image", subtype="png", disposition="inline")
    message.add_attachment("after", disposition="inline")
    assert extract_mail(bytes(message)).text == "before\n\nafter"


def test_attachments_are_read_and_a_damaged_one_is_reported(tmp_path):
    message = make_message("body")
    files = {"bad.pdf": b"%PDF-1.4", "a.pdf": make_pdf("heron"), "b.csv": b"id,text\n1,otter\n", "c.doc": b"\xd0\xcf"}
    for name, data in files.items():
        message.add_attachment(data, maintype="application", subtype="octet-stream", filename=name)
    message.add_attachment("crème", filename="d.txt", charset="latin-1")
    message.add_attachment(make_message("forwarded", "Older"))
    result = read_source(write_files(tmp_path, {"a.eml": bytes(message)}))
    assert result.texts[0].split() == ["body", "heron", "1", "otter", "crème", "Older", "forwarded"]
    assert len(result.documents[0].fields["attachments"]) == 6
    assert len(result.skipped) == 1 and "attachment 'bad.pdf'" in result.skipped[0] and not result.unreadable


def test_attachment_nesting_is_limited(tmp_path):
    message = make_message("innermost")
    for _ in range(MAX_ATTACHMENT_DEPTH + 1):
        message, inner = make_message("outer"), message
        message.add_attachment(inner)
    result = read_source(write_files(tmp_path, {"a.eml": bytes(message)}))
    assert result.texts[0].count("outer") == MAX_ATTACHMENT_DEPTH + 1 and "innermost" not in result.texts[0]
    assert "nested in more than" in result.skipped[0]


@pytest.mark.parametrize("name", ["a.mbox", "a.mbox.gz", "Inbox", "example.org"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_mbox_has_a_document_for_each_message(tmp_path, name, newline):
    messages = [make_message("heron", cte="base64"), make_message(">From here\nFrom 9:00 on\nwe wait")]
    data = b"".join(SEPARATOR + bytes(message) + b"\n" for message in messages).replace(b"\n", newline)
    write_files(tmp_path, {name: gzip.compress(data) if name.endswith(".gz") else data})
    assert [(document.id, document.text) for document in read_source(tmp_path, name="s").documents] == [
        (f"s/{name}#1", "heron"),
        (f"s/{name}#2", "From here\nFrom 9:00 on\nwe wait"),
    ]


def test_oversized_message_is_skipped_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(mbox, "MAX_BYTES", 500)
    data = b"".join(SEPARATOR + bytes(make_message(body)) for body in ("long\n" * 200, "short"))
    result = read_source(write_files(tmp_path, {"a.mbox": data}))
    assert result.texts == ["short"] and "over the limit" in result.skipped[0]


def test_maildir_messages_are_mail_and_other_files_are_text(tmp_path):
    data = bytes(make_message("heron", cte="base64"))
    write_files(tmp_path, {"cur/17.M1P2.host,S=9": data, "new/18": data, "new/todo": "From 9:00 on\nNote: x"})
    assert read_source(tmp_path).texts == ["heron", "heron", "From 9:00 on\nNote: x"]


def test_a_message_marked_as_deleted_is_not_read(tmp_path):
    messages = [b"X-Mozilla-Status: %s\n" % status + bytes(make_message("Body")) for status in (b"0009", b"0001")]
    path = write_files(tmp_path, {"a.mbox": b"".join(SEPARATOR + message for message in messages)})
    assert [document.id for document in read_source(path).documents] == ["a.mbox#2"]


@pytest.mark.parametrize(
    ("marker", "expected"), [("new/.keep", ["sent"]), (".Sent/maildirfolder", ["sent"]), ("other/.keep", [])]
)
def test_only_maildir_folders_are_exempt_from_the_hidden_rule(tmp_path, marker, expected):
    files = {".Sent/cur/1": bytes(make_message("sent")), ".notmuch/cur/2": bytes(make_message("hidden"))}
    write_files(tmp_path, files | dict.fromkeys(["cur/.keep", ".Sent/new/.keep", marker], ""))
    assert read_source(tmp_path).texts == expected
