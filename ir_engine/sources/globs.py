"""Glob patterns with the syntax and the semantics of `.gitignore`. Like Git, they match bytes."""

import os
import re
import string
from collections.abc import Iterable
from typing import NamedTuple

_TOKEN = re.compile(rb"\*+|\\.|\[[!^]?+\]?+(?:\[:[^\]]*:\]|\\.|[^\]\\])*+\]|.", re.DOTALL)
_CLASS_ITEM = re.compile(rb"\[:([^\]]*):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_NAMED_CLASSES = {
    b"alnum": string.ascii_letters + string.digits,
    b"alpha": string.ascii_letters,
    b"blank": " \t",
    b"cntrl": "".join(map(chr, (*range(32), 127))),
    b"digit": string.digits,
    b"graph": _GRAPHIC,
    b"lower": string.ascii_lowercase,
    b"print": _GRAPHIC + " ",
    b"punct": string.punctuation,
    b"space": " \t\n\r",
    b"upper": string.ascii_uppercase,
    b"xdigit": string.hexdigits,
}
_NO_MATCH = b"(?!)"


class Glob(NamedTuple):
    regex: re.Pattern[bytes]
    is_negated: bool
    is_anchored: bool  # It matches the relative path, not only the last component.
    is_directory_only: bool


def compile_globs(patterns: Iterable[str]) -> list[Glob]:
    """Return the globs in order of precedence: the last pattern first."""
    return [_compile_glob(os.fsencode(pattern)) for pattern in patterns][::-1]


def find_matching_glob(globs: list[Glob], relative_path: str, is_directory: bool) -> Glob | None:
    """Return the first of `globs` that matches the entry itself. A match of a parent directory does not count."""
    path = os.fsencode(relative_path)
    name = path.rpartition(b"/")[2]
    for glob in globs:
        if (is_directory or not glob.is_directory_only) and glob.regex.fullmatch(path if glob.is_anchored else name):
            return glob
    return None


def _compile_glob(pattern: bytes) -> Glob:
    body = pattern.removeprefix(b"!").removesuffix(b"/")
    components: list[list[bytes]] = [[]]
    for token in _TOKEN.findall(body.removeprefix(b"/")):
        components.append([]) if token in (b"/", b"\\/") else components[-1].append(token)
    regex = b""
    for index, tokens in enumerate(components, 1):
        is_last = index == len(components)
        if len(tokens) == 1 and tokens[0].startswith(b"**"):
            any_directories = b"(?:[^/]+/)*"
            regex = regex.removesuffix(any_directories) + (b".+" if is_last else any_directories)
        else:
            regex += _translate_component(tokens) + (b"" if is_last else b"/")
    return Glob(re.compile(regex, re.DOTALL), pattern.startswith(b"!"), b"/" in body, pattern.endswith(b"/"))


def _translate_component(tokens: list[bytes]) -> bytes:
    """Return the regex of one path component. Atomic groups keep several stars from backtracking exponentially."""
    runs = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            runs.append(b"")
        elif token in (b"[", b"\\"):  # An unclosed bracket or a final backslash invalidates the pattern.
            return _NO_MATCH
        elif token.startswith(b"["):
            runs[-1] += _translate_class(token[1:-1])
        else:
            runs[-1] += b"[^/]" if token == b"?" else re.escape(token[-1:])
    middle = b"".join(b"(?>[^/]*?%b)" % run for run in runs[1:-1])
    return runs[0] + middle + (b"[^/]*" + runs[-1] if len(runs) > 1 else b"")


def _translate_class(body: bytes) -> bytes:
    is_negated, members = body.startswith((b"!", b"^")), set[int]()
    for name, low, high in _CLASS_ITEM.findall(body[is_negated:]):
        if low:
            members |= {low[-1], *range(low[-1], (high or low)[-1] + 1)}
        elif name in _NAMED_CLASSES:
            members.update(_NAMED_CLASSES[name].encode())
        else:
            return _NO_MATCH
    members = (set(range(256)) - members if is_negated else members) - {ord("/")}
    return b"[%b]" % b"".join(b"\\x%02x" % member for member in sorted(members)) if members else _NO_MATCH
