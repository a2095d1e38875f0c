"""A directory walk skips private keys and credential files, and nothing else."""

import base64
import gzip
import json
import random
from pathlib import Path

import pytest
from file_fixtures import read_source, write_files
from indexing_helpers import KEYWORD_ONLY, downgrade_catalog, encode_jsonl, list_texts

from ir_engine import find_duplicates
from ir_engine.sources import planner

BODY = base64.encodebytes(random.Random(0).randbytes(200)).decode()  # Random bytes, not a key.


def make_pem(label, body=BODY):
    return f"-----BEGIN {label}-----\n{body}-----END {label}-----\n"


KEY = make_pem("PRIVATE KEY")
CREDENTIAL_NAMES = (
    "id_rsa id_ed25519.bak tls.key client.P12 prod.env app.env.local credentials credentials.json netrc _netrc "
    "my-service-account.json client_secret_1.json kubeconfig kubeconfig.yaml terraform.tfstate.backup secrets.yml"
)
CREDENTIALS = dict.fromkeys(CREDENTIAL_NAMES.split(), "password") | {
    "server.pem": make_pem("CERTIFICATE") + make_pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\n\n" + BODY),
    "deploy": make_pem("OPENSSH PRIVATE KEY", "shortbody\n"),
    "backup.asc": make_pem("PGP PRIVATE KEY BLOCK", "Version: 2\n\n" + BODY),
    "putty.txt": f"PuTTY-User-Key-File-3: ssh-rsa\nEncryption: none\nPrivate-Lines: 4\n{BODY}",
    "old.txt.gz": gzip.compress(KEY.encode()),
    "wide.txt": KEY.replace("\n", "\r\n").encode("utf-16"),
    "project-1f.json": json.dumps({"type": "service_account", "private_key": KEY}),
    "settings.py": "KEY = (\n" + "".join(f'    "{line}\\n"\n' for line in KEY.splitlines()) + ")\n",
    "long.log": "started\n" * 20_000 + KEY,
}
DOCUMENTS = dict.fromkeys(["credentials.py", "secrets.md", "example.env", "prod.env.example", "keys.txt"], "words") | {
    "id_rsa.pub": "ssh-rsa AAAA",
    "public.key": make_pem("PUBLIC KEY"),
    "chain.pem": make_pem("CERTIFICATE"),
    "parser.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"\nFOOTER = "-----END PRIVATE KEY-----"\n',
    "manual.md": "Paste it:\n"
    + "".join(make_pem("PRIVATE KEY", f"{body}\n") for body in ("...", "<key>", "YOURKEYHERE", BODY[:50] + "...")),
}


@pytest.mark.parametrize("split", [None, "line"])
@pytest.mark.parametrize("batch_bytes", [100, 1 << 20])
def test_a_walk_skips_exactly_the_credential_files(tmp_path, split, batch_bytes):
    write_files(tmp_path, CREDENTIALS | DOCUMENTS)
    result = read_source(tmp_path, name="s", split=split, batch_bytes=batch_bytes)
    assert {document.origin.file for document in result.documents} == {f"s/{name}" for name in DOCUMENTS}
    assert sorted(entry.partition(":")[0] for entry in result.skipped) == sorted(f"s/{name}" for name in CREDENTIALS)


@pytest.mark.parametrize("batch_bytes", [500, 1 << 20])
def test_a_corpus_loses_only_the_row_with_a_key(tmp_path, batch_bytes):
    write_files(tmp_path, {"rows.jsonl": encode_jsonl(KEY, *["kite"] * 200)})
    result = read_source(tmp_path, name="s", batch_bytes=batch_bytes)
    assert (result.texts, [entry.partition(":")[0] for entry in result.skipped]) == (
        ["kite"] * 200,
        ["s/rows.jsonl, row 1"],
    )


def test_a_named_credential_file_is_read(build, tmp_path):
    write_files(tmp_path / "project", {"a.txt": "kite", "id_rsa": KEY})
    assert list_texts(build(tmp_path / "project/id_rsa", **KEYWORD_ONLY)) == [KEY]
    index = build(tmp_path / "project", **KEYWORD_ONLY)
    assert list_texts(index) == ["kite"]
    index.update(tmp_path / "project/id_rsa")
    assert list_texts(index) == [KEY, "kite"]


def test_indexed_credentials_are_removed_and_unchanged_files_are_not_opened(build, tmp_path, monkeypatch):
    write_files(tmp_path / "project", {"a.txt": "kite", "prod.env": "password", "b.txt": KEY})
    with monkeypatch.context() as patch:
        patch.setattr(planner, "has_credential_name", lambda file: False)
        patch.setattr(planner, "ScreenedTask", lambda task, named_keys: task)
        index = build(tmp_path / "project", **KEYWORD_ONLY)
    downgrade_catalog(index)
    assert index.update(tmp_path / "project").deleted == 2
    assert (list_texts(index), len(index.info().skipped)) == (["kite"], 2)
    opened_paths, open_path = [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *args, **kwargs: opened_paths.append(path) or open_path(path, *args, **kwargs)
    )
    assert index.update(tmp_path / "project").unchanged_files == 3
    assert opened_paths and not [path for path in opened_paths if "project" in path.parts]


def test_a_duplicate_report_shows_no_key(tmp_path):
    write_files(tmp_path, {"a.pem": KEY, "b.pem": KEY, "a.txt": "red kite", "b.txt": "red kite"})
    assert [group.kept for group in find_duplicates(tmp_path, name="s").groups] == ["s/a.txt"]
