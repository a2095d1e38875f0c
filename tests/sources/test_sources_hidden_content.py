"""Parts of a file that are not indexed: veryHidden sheets and mail attachments."""

from email.message import EmailMessage

from file_fixtures import make_xlsx, read_source, write_files


def make_mail():
    message = EmailMessage()
    message["Subject"] = "Invoice"
    message.set_content("See the attachment.")
    message.add_alternative("<p>See the attachment.</p>", subtype="html")
    return message


def read_attachments(directory, message):
    return read_source(write_files(directory, {"a.eml": message.as_bytes()})).documents[0].fields.get("attachments")


def test_very_hidden_sheet_is_reported_and_not_read(tmp_path, caplog):
    sheets = {name: [["id", "text"], [name, name]] for name in ("Shown", "Folded", "Salaries")}
    workbook = make_xlsx({"Folded": "hidden", "Salaries": "veryHidden"}, **sheets)
    assert read_source(write_files(tmp_path, {"a.xlsx": workbook})).texts == ["Shown", "Folded"]
    assert "a.xlsx: sheet 'Salaries' is not read" in caplog.text


def test_alternative_body_is_not_an_attachment(tmp_path):
    assert read_attachments(tmp_path, make_mail()) is None


def test_attachment_is_identified_by_name_and_content(tmp_path):
    attachments = []
    for content in (b"January", b"February", b"January"):
        message = make_mail()
        message.add_attachment(content, maintype="application", subtype="pdf", filename="bill.pdf")
        attachments += read_attachments(tmp_path, message)
    assert attachments[0] == attachments[2] != attachments[1]
    assert attachments[0].startswith("bill.pdf ")


def test_inline_image_text_file_and_forwarded_mail_are_attachments(tmp_path):
    message = make_mail()
    message.get_payload()[1].add_related(b"pixels", maintype="image", subtype="png")
    message.add_attachment("notes", filename="notes.txt")
    message.add_attachment(make_mail())
    names = [entry.split()[0] for entry in read_attachments(tmp_path, message)]
    assert names == ["image/png", "notes.txt", "message/rfc822"]
