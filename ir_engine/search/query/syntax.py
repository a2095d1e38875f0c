"""From query text to a syntax tree, with Whoosh's parser configured so that ordinary text is not syntax.

Whoosh's plugins apply parentheses, boosts and operators. Their taggers (lexers) would be tried in turn at every
character and would split `covid-19` or a URL, so a single tagger here reads a whole token at a time.
Only `process` is called, because the cost of Whoosh's `parse` doubles with each chained ANDNOT.
"""

import re
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ir_engine.errors import QueryError

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Whoosh's source has invalid escape sequences.
    from whoosh.qparser import QueryParser, plugins, syntax

MAX_DEPTH = 32
MAX_NODE_COUNT = 2048

_QUOTES = '"“”„«»'
_TOKEN_END = r"(?=[\s()]|$)"
_BOOST = r"\^(?:[0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)"
_PHRASE = rf"[{_QUOTES}](?P<phrase>[^{_QUOTES}]*)[{_QUOTES}](?:~(?P<slop>[0-9]{{0,9}}))?"
# A quote after a digit is an inch mark.
_WORD = rf"(?P<word>(?:[^\s(){_QUOTES}^]+|(?<=\d)[{_QUOTES}]|(?!{_BOOST}{_TOKEN_END})\^)+)"
_TOKEN = re.compile(
    rf"(?:(?P<operator>ANDNOT|ANDMAYBE|AND|OR|NOT)(?=[\s(){_QUOTES}]|$)"
    rf"|(?<![^\s(])(?P<sign>[-+])(?=[\w(*{_QUOTES}])"
    rf"|(?P<bracket>[()])|(?<=\S)(?P<boost>{_BOOST}){_TOKEN_END}"
    rf"|(?P<field_name>\w[\w.-]{{0,200}}:)(?=[^\s:)])|{_PHRASE}|{_WORD}|(?P<other>.))\s*",
    re.DOTALL,
)
_FIELD_VALUE = re.compile(
    rf"(?:(?P<range>[\[{{][^\[\]{{}}]{{0,200}}[\]}}])"
    rf"|(?P<comparison>[<>=]{{1,2}} *[{_QUOTES}'][^{_QUOTES}']*[{_QUOTES}'])"
    rf"|'(?P<quoted>[^']*)'{_TOKEN_END}|{_PHRASE}|{_WORD})\s*"
)
_PLAIN_WORD = re.compile(rf"{_WORD}\s*")


class TextNode(syntax.TextNode):  # type: ignore[misc]
    """A leaf of the syntax tree: an unquoted word if `slop` is 0, otherwise a phrase."""

    def __init__(self, text: str, slop: int = 0, field: Any = None) -> None:
        self.text, self.slop, self.fieldname, self.boost = text, slop, field, 1.0


class GroupNode(list[Any], syntax.GroupNode):  # type: ignore[misc]
    """The operands of `operator`, or adjacent nodes if it is empty. A chain of one operator is a single group.

    It subclasses `list` because Whoosh's filters spend most of their time indexing groups.
    """

    operator = ""
    boost = 1.0
    field = None

    def __bool__(self) -> bool:
        return len(self) > 0

    def empty_copy(self) -> GroupNode:
        return GroupNode()  # Whoosh copies groups before any has an operator or a boost.


# Whoosh identifies an operator by the class of its group. Infix operators are in descending order of precedence.
_PREFIX_GROUPS, _INFIX_GROUPS = (
    {operator: type("GroupNode", (GroupNode,), {"operator": operator}) for operator in operators}
    for operators in (("NOT", "-", "+", ":"), ("AND", "OR", "ANDNOT", "ANDMAYBE"))
)


def _make_field_group(field: Any, operands: list[Any]) -> Any:
    """Return the node of `field:(operands)`."""
    group = _PREFIX_GROUPS[":"](operands)
    group.field = field
    return group


def _make_text_node(match: re.Match[str], field: Any = None) -> TextNode:
    if match.lastgroup in ("phrase", "slop"):
        return TextNode(match["phrase"], max(1, int(match["slop"] or 1)), field)
    return TextNode(match[match.lastgroup or 0], int(match.lastgroup == "quoted"), field)


def _validate_size(nodes: list[Any]) -> None:
    """Raise QueryError if the flat list `nodes` exceeds MAX_NODE_COUNT, or would nest deeper than MAX_DEPTH."""
    if len(nodes) > MAX_NODE_COUNT:
        raise QueryError(
            f"The query has more than {MAX_NODE_COUNT:,} words and operators. Shorten it, or search it as plain words."
        )
    group_depths, depth = [0], 0
    for node in nodes:
        if isinstance(node, syntax.PrefixOperator):
            depth += 1
        elif isinstance(node, plugins.GroupPlugin.OpenBracket):
            depth += 1
            group_depths.append(depth)
        elif not isinstance(node, syntax.InfixOperator):
            if isinstance(node, plugins.GroupPlugin.CloseBracket) and len(group_depths) > 1:
                group_depths.pop()
            depth = group_depths[-1]
        if depth > MAX_DEPTH:
            raise QueryError(f"The query nests more than {MAX_DEPTH} deep. Remove some parentheses or NOTs.")


@cache
def _select_filters(node_types: frozenset[type]) -> list[Callable[[Any, Any], Any]]:
    """Return only the Whoosh filters that `node_types` need, because each filter traverses the whole tree."""
    filters = []
    if plugins.GroupPlugin.OpenBracket in node_types or plugins.GroupPlugin.CloseBracket in node_types:
        filters.append(plugins.GroupPlugin().do_groups)
    if plugins.BoostPlugin.BoostNode in node_types:
        filters.append(plugins.BoostPlugin().do_boost)
    tagger_class = plugins.OperatorsPlugin.OpTagger
    # Prefix operators are right-associative, or `NOT NOT x` would lose its x.
    prefix_tagger = tagger_class("", GroupNode, syntax.PrefixOperator, leftassoc=False)
    taggers = [prefix_tagger] if syntax.PrefixOperator in node_types else []
    taggers += [tagger_class(operator, group) for operator, group in _INFIX_GROUPS.items() if group in node_types]
    if taggers:
        filters.append(plugins.OperatorsPlugin([(tagger, 0) for tagger in taggers], clean=True).do_operators)
    return filters


class SyntaxParser(QueryParser):  # type: ignore[misc]
    """`process(text)` returns a tree of `GroupNode` and `TextNode`. A name is a field if `find_field` returns one."""

    def __init__(self, find_field: Callable[[str], Any]) -> None:
        super().__init__(None, None, plugins=[], group=GroupNode)
        self.find_field = find_field

    def taggers(self) -> list[SyntaxParser]:
        """The parser is its own single tagger: Whoosh calls `match` for each token."""
        return [self]

    def match(self, parser: Any, text: str, offset: int) -> Any:
        match = _TOKEN.match(text, offset)
        assert match
        kind = match.lastgroup or ""
        token = match[kind]
        if kind == "field_name":
            node, match = self._read_field(text, match)
        elif kind in ("operator", "sign"):
            group = _PREFIX_GROUPS.get(token)
            node = syntax.PrefixOperator(token, group) if group else syntax.InfixOperator(token, _INFIX_GROUPS[token])
        elif kind == "bracket":
            node = plugins.GroupPlugin.OpenBracket() if token == "(" else plugins.GroupPlugin.CloseBracket()
        elif kind == "boost":
            node = plugins.BoostPlugin.BoostNode(token, float(token[1:]))
        else:
            node = _make_text_node(match)
        node.startchar, node.endchar = offset, match.end()
        return node

    def _read_field(self, text: str, name_match: re.Match[str]) -> tuple[Any, re.Match[str]]:
        """Return the node that starts with `name:`, and the match that ends it. An unknown name starts a word."""
        field = self.find_field(name_match["field_name"][:-1])
        if field and text[name_match.end()] == "(":
            return syntax.PrefixOperator(":", partial(_make_field_group, field)), name_match
        if field and (value_match := _FIELD_VALUE.match(text, name_match.end())):
            return _make_text_node(value_match, field), value_match
        word_match = _PLAIN_WORD.match(text, name_match.start())
        assert word_match
        return _make_text_node(word_match), word_match

    def filterize(self, nodes: Any, debug: bool = False) -> Any:
        if len(nodes) > MAX_DEPTH:
            _validate_size(nodes)
        node_types = {node.grouptype if type(node) is syntax.InfixOperator else type(node) for node in nodes}
        for apply_filter in _select_filters(frozenset(node_types)):
            nodes = apply_filter(self, nodes)
        return nodes
