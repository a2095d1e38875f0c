"""The names that a document defines: its headings, the terms of its definition lists, and declarations in code."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ir_engine.document.structure import Block

_MAX_NAME_LENGTH = 120  # Characters. A longer heading or term is a sentence.
_NUMBERING = re.compile(r"(?:(?:Chapter|Appendix|Section|Part) \w{1,4}[.:]?|[A-Z]?[\d.]*[\d.]\)?)\s+")
_SIGNATURE = re.compile(
    r"(?:^|[\s*&])(\w+(?:(?:\.|::)\w+)+(?=\(|$)|\w+(?=\())"  # A qualified name, or a function.
    r"|^(?:class|exception|type|struct|enum|property) (\w++)(?=:|$)"
    r"|^\w[\w ]*[ *](\w+_\w+)$"  # A variable after its type.
)
_QUALIFIER = re.compile(r".*(?:\.|::)(?=\w+$)")
# The leading line feed makes `re` much faster than a `^` anchor does. Each branch scans one line a bounded number of
# times. The lookahead after a keyword's name rejects prose ("function to call") and uses ("struct node *next;").
_DECLARATION = re.compile(
    r"""\n(?:
    [ \t]*+(?:(?:export|default|public|private|protected|internal|static|final|abstract|async|unsafe|data|sealed
        |local|typedef|pub(?:\(\w++\))?)\ )*+
        (?:def|class|function\*?|fn|fun|func(?:\ \([^()\n]*+\))?|sub|struct|enum|interface|trait|record|module)
        \ ++(?:\w++\.)?(\w++)(?=\ ?[(<{:]|[\[?!]|\ (?:extends|implements|do)\b|\ *+$)
    | \#\ *+define\ ++(\w++)
    | (?:export\ |pub\ )?(?:const|let|var)\ (\w++)\ ?[:=](?!.*require\()
    | (?:export\ |pub\ )?type\ (\w++)(?=\ ?[=<\[]|\ func\(|\ \S++(?:\ \{)?$)
    | (\w++)(?:\ ?:[^=\n]++|\ ?)(?:=(?!=)|<-)                                       # A top-level assignment.
    | (?!(?:return|else|if|for|while|switch)\b)(?:\w[\w:<>,]*+[\ *&]++){0,5}(?:\w++::)*+(\w++)  # A function in C.
        (?:\([^;\n]*+(?<=[{,])|\ ?\([^;\n]*+\n\{)
    | [ \t]++(?:public|private|protected)\ (?:[\w<>\[\],.?]++\ ){1,4}(\w++)\(          # A method in Java or C#.
    | [ \t]++(?:(?:static|async|get|set)\ )*+(?!(?:if|for|foreach|while|switch|catch|with|function|func|using|lock
        |synchronized|try)\b)(\w++)\ ?\([^()\n]*+\)(?::[^{\n]*+|\ )\{$               # A method in JavaScript.
    )""",
    re.VERBOSE | re.MULTILINE,
)
_RST_DIRECTIVE = re.compile(
    r"\n *+\.\. (?:\w+:)?(?:function|method|class|attribute|data|exception|module|envvar|option|macro|type|member"
    r"|setting|decorator|\w+method):: ++(.+)"
)


class Definition(NamedTuple):
    offset: int  # In characters of the text.
    name: str
    is_heading: bool


def _list_signature_names(signature: str) -> list[str]:
    """Return the name in a signature such as "class os.PathLike()", with and without its qualifier."""
    match = _SIGNATURE.search(signature)
    name = match[match.lastindex or 0] if match else signature.partition("(")[0].strip()
    return list(dict.fromkeys((name, _QUALIFIER.sub("", name))))


def is_source_code(blocks: Sequence[Block]) -> bool:
    """Return whether all `blocks` are code. Code among prose is an example, and defines nothing."""
    return bool(blocks) and all(block.kind == "code" for block in blocks)


def find_definitions(text: str, blocks: Sequence[Block]) -> Iterator[Definition]:
    """Yield the names that a document with these `blocks` defines. Those of source code are in ascending order."""
    for block, following in pairwise([*blocks, Block(len(text))]):
        if block.level and len(block.heading) <= _MAX_NAME_LENGTH:
            numbering = _NUMBERING.match(block.heading)
            yield Definition(block.start, block.heading[numbering.end() if numbering else 0 :], True)
        elif block.kind == "term":
            for name in _list_signature_names(text[block.start : following.start][:_MAX_NAME_LENGTH].strip()):
                yield Definition(block.start, name, False)
    if is_source_code(blocks):
        for match in _DECLARATION.finditer("\n" + text):
            yield Definition(match.start(), match[match.lastindex or 0][:_MAX_NAME_LENGTH], False)
    elif blocks and (text.startswith(".. ") or "\n.. " in text):
        for match in _RST_DIRECTIVE.finditer("\n" + text):
            for name in _list_signature_names(match[1][:_MAX_NAME_LENGTH].strip()):
                yield Definition(match.start(1) - 1, name, False)
