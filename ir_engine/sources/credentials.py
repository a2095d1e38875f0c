"""Private keys and credential files, which a directory walk skips."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from ir_engine.document.batches import ReadResult, ReadTask, RecordBatch, Skipped, skip_records
from ir_engine.sources.source import SourceFile

CREDENTIAL_CAUSE = "it is a credential file or holds a private key; name the file itself to read it"
_ROW_CAUSE = "it holds a private key; name the file itself to read this row"

_CONFIG_SUFFIX = r"\.(json|ya?ml|toml|ini|cfg|conf|xml|properties)"
_CREDENTIAL_NAME = re.compile(
    rf"""(
        id_(rsa|dsa|ecdsa|ed25519)(_sk)?
      | .+\.(key|p12|pfx|pkcs12|jks|keystore|keytab|ppk|kdbx|netrc|htpasswd|kubeconfig|tfstate)
      | .+\.tfstate\.\d+ | (terraform|secrets?)(\.auto)?\.tfvars(\.json)?
      | .+\.env | (.+\.)?env\.(local|dev|development|test|staging|prod|production)
      | _?netrc | htpasswd | git-credentials | pgpass(\.conf)? | kubeconfig([-_.][\w-]+)?({_CONFIG_SUFFIX})
      | kubeconfig | (aws[-_])?credentials | (.+[-_.])?(credentials|secrets){_CONFIG_SUFFIX}
      | (.+[-_.])?(service[-_]?account([-_]?key)?|client_secret(_.+)?)\.json | (.+_)?accesskeys\.csv
    )(\.(bak|backup|old|orig)|~)?(\.gz)?""",
    re.VERBOSE | re.IGNORECASE,
)
_TEMPLATE_NAME = re.compile(r"(^|[-_.])(example|sample|template|tmpl|dist)\.(env|json|ya?ml|toml|ini)\b", re.IGNORECASE)
_PUBLIC_HEADER_BYTES = 100
_PUBLIC_HEADER = re.compile(rb"\s*(-----BEGIN [A-Z ]*(PUBLIC KEY|CERTIFICATE)|ssh-(rsa|ed25519) |ecdsa-sha2-)")

# A substring search for these rejects almost all text before a regular expression runs.
_MARKERS = (b"PRIVATE KEY", b"Private-Lines:", b"AGE-SECRET-KEY-1", b"client-key-data")
_JSON_ESCAPE = re.compile(rb'\\++([nrt"/])')
_KEY_HEADER = rb"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_GAP = rb"""[\s"'`,+#>*\\]{0,200}+"""  # Line breaks, and the quoting around them in source code or mail.
_ARMOR_HEADERS = rb"(?:[A-Za-z-]{3,20}: [^\n]{0,200}\n" + _GAP + rb"){0,5}"
# A header needs key material after it: a full line of base64, or a shorter one before the footer.
_KEY_MATERIAL = re.compile(
    b"|".join(
        (
            _KEY_HEADER + _GAP + _ARMOR_HEADERS + rb"(?P<long>[A-Za-z0-9+/=]{40,}+)(?! ?\.\.\.)",
            _KEY_HEADER + _GAP + _ARMOR_HEADERS + rb"(?P<short>(?:[A-Za-z0-9+/=]{8,39}+\s++){1,9})-{4,5} ?END",
            rb"Private-Lines: \d+\s+(?P<putty>[A-Za-z0-9+/=]{8,}+)(?!\.\.\.)",
            rb"AGE-SECRET-KEY-1(?P<age>[A-Z0-9]{58})",
            rb"""client-key-data"?: *["']?(?P<kubernetes>[A-Za-z0-9+/=]{40,}+)(?!\.\.\.)""",
        )
    )
)
_PLACEHOLDER = re.compile(rb"(?i:[x\s]+|your.*|.*(here|redacted))\s*|[A-Z]{1,39}\s*", re.DOTALL)
_LEADING_HEADER = re.compile(rf"\s*({_KEY_HEADER.decode()}|PuTTY-User-Key-File-\d: \S+) *\n")


def has_credential_name(file: SourceFile) -> bool:
    """Return whether the name of `file` marks it as a credential file. Only a `.key` file is opened."""
    name = file.key.rpartition("/")[2]
    if not _CREDENTIAL_NAME.fullmatch(name) or _TEMPLATE_NAME.search(name):
        return False
    if name.lower().endswith(".key"):
        with suppress(OSError), file.path.open("rb") as stream:
            return not _PUBLIC_HEADER.match(stream.read(_PUBLIC_HEADER_BYTES))
    return True


def contains_private_key(encoded: bytes) -> bool:
    """Return whether `encoded`, which is UTF-8 text or JSON, contains a key header followed by key material."""
    if not has_key_marker(encoded):
        return False
    text = _JSON_ESCAPE.sub(lambda match: match[1] if match[1] in b'"/' else b"\n", encoded)
    return any(not _PLACEHOLDER.fullmatch(match[match.lastindex or 0]) for match in _KEY_MATERIAL.finditer(text))


def has_key_marker(encoded: bytes) -> bool:
    """Return whether `encoded` may contain a private key or a part of one."""
    return any(marker in encoded for marker in _MARKERS)


def is_credential_entry(entry: Skipped) -> bool:
    """Return whether `entry` reports a credential file or a row with a private key."""
    return entry.cause in (CREDENTIAL_CAUSE, _ROW_CAUSE)


@dataclass(frozen=True)
class ScreenedTask:
    """Reads `task` without the private keys in walked files. It screens decoded text, so no file is opened twice."""

    task: ReadTask
    named_keys: frozenset[str]  # Files inside a directory source that the user named.

    @property
    def size(self) -> int:
        return self.task.size

    def read(self) -> ReadResult:
        result = self.task.read()
        batches, skipped = [], list(result.skipped)
        for file_key, group in groupby(result.batches, lambda batch: batch.provenance.file):
            file_batches = list(group)
            is_walked = file_key != file_batches[0].provenance.source and file_key not in self.named_keys
            if not is_walked or not any(has_key_marker(b"".join(batch.encoded_records)) for batch in file_batches):
                batches += file_batches
            elif is_key_text(file_batches):
                skipped.append(Skipped(file_key, None, CREDENTIAL_CAUSE))
            else:
                screened = [skip_records(batch, contains_private_key, _ROW_CAUSE, skipped) for batch in file_batches]
                batches += [batch for batch in screened if batch.records]
        return replace(result, batches=batches, skipped=skipped)


def is_key_text(batches: list[RecordBatch]) -> bool:
    """Return whether `batches`, the parts of one file, are a text with a private key. Table rows do not count."""
    text = "\n".join(
        str(record.get("text", "")) for batch in batches if batch.provenance.unit != "row" for record in batch.records
    )
    is_file_start = bool(batches) and batches[0].rows[:1] == [1]
    return (is_file_start and bool(_LEADING_HEADER.match(text))) or contains_private_key(text.encode())
